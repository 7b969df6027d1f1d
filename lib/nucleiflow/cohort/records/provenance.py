"""provenance.json: what a slide's results were made from, and their checksums."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nucleiflow import __version__
from nucleiflow.cohort.checksums import digest, file_sha256
from nucleiflow.cohort.records.registry import Source
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.cohort.state import Timing
from nucleiflow.workflow.stages import Recipe

PROVENANCE = "provenance.json"
MPP_FROM_SETTING = "setting"

_LIBRARIES = (
    "dask", "imagecodecs", "isal", "llvmlite", "numba", "numpy", "onnxruntime", "opencv-python-headless",
    "openslide-bin", "openslide-python", "pillow", "pyarrow", "scikit-image", "scikit-learn", "scipy",
    "shapely", "simplejpeg", "snakemake", "tifffile", "zarr",
)  # fmt: skip


class Output(BaseModel):
    size: int
    sha256: str


class Published(Stored):
    """The part of the record that every run reads."""

    slide: Source
    sha256: str
    """Of the slide."""
    recipe: Recipe
    summary: dict[str, Any]
    outputs: dict[str, Output]

    @classmethod
    def whole(cls, results: Path) -> "Published | None":
        """None unless the folder has every output, at its recorded size."""
        published = cls.read(results / PROVENANCE)
        try:
            # Plain strings: pathlib would take most of the time of a run with nothing to do.
            is_whole = published and all(
                os.stat(f"{results}/{name}").st_size == output.size  # noqa: PTH116
                for name, output in published.outputs.items()
            )
        except OSError:
            return None
        return published if is_whole else None

    def is_current(self, source: Source, recipe: Recipe, stage: str = "report") -> bool:
        has_other_mpp = self.summary["mpp_source"] == MPP_FROM_SETTING and self.recipe.mpp != recipe.mpp
        is_same_recipe = self.recipe.hashes[stage] == recipe.hashes[stage]
        return is_same_recipe and self.slide.inputs == source.inputs and not has_other_mpp


class Provenance(Published):
    finished: str
    settings: dict[str, Any]
    versions: dict[str, str]
    algorithms: dict[str, int]
    fitted: dict[str, Any]
    timings: dict[str, Timing]
    seal: str = ""
    """A hash of the rest of this record."""

    def expected_seal(self) -> str:
        return digest(self.model_dump(mode="json", exclude={"seal"}))


def describe_outputs(results: Path, threads: int = 1) -> dict[str, Output]:
    files = sorted(path for path in results.rglob("*") if path.is_file() and path != results / PROVENANCE)
    with ThreadPoolExecutor(threads) as pool:
        return {
            path.relative_to(results).as_posix(): Output(size=path.stat().st_size, sha256=sha256)
            for path, sha256 in zip(files, pool.map(file_sha256, files), strict=True)
        }


@cache
def versions() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    installed = {
        name: metadata.version(name) for name in _LIBRARIES if any(metadata.distributions(name=name))
    }
    return {
        "nucleiflow": __version__,
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
        **installed,
    }
