"""Find and measure every nucleus in H&E and H-DAB images."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nucleiflow import roi
    from nucleiflow.api.measure import measure
    from nucleiflow.api.segment import segment
    from nucleiflow.workflow.notebook import analyse

__all__ = ["SNAKEFILE", "analyse", "measure", "roi", "segment"]
__version__ = "0.2.0"

_PACKAGE = Path(__file__).parent
_WORKFLOW = _PACKAGE / "snakemake_files" if (_PACKAGE / "snakemake_files").is_dir() else _PACKAGE.parents[1]
SNAKEFILE = str(_WORKFLOW / "Snakefile")
"""For Snakemake's `module` and `include`. It lies in the package if that is a wheel, else in the checkout."""

_HOMES = {
    "analyse": "nucleiflow.workflow.notebook",
    "measure": "nucleiflow.api.measure",
    "segment": "nucleiflow.api.segment",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line and Snakemake start without numba.
    if name == "roi":
        return import_module("nucleiflow.roi")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'nucleiflow' has no attribute {name!r}")
