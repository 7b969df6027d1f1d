"""Find and measure every nucleus in H&E images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nucleiflow import roi
    from nucleiflow.api.measure import measure
    from nucleiflow.api.segment import segment

__all__ = ["measure", "roi", "segment"]
__version__ = "0.1.0.dev0"

_HOMES = {"measure": "nucleiflow.api.measure", "segment": "nucleiflow.api.segment"}


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line and Snakemake start without numba.
    if name == "roi":
        return import_module("nucleiflow.roi")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'nucleiflow' has no attribute {name!r}")
