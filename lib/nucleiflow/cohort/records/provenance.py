"""provenance.json: what a slide's results were made from, and their checksums."""

import json
import os
import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from nucleiflow import __version__
from nucleiflow.cohort.records.page_note import PublishedPage
from nucleiflow.cohort.records.registry import Origin
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.core.checksums import digest
from nucleiflow.settings import Settings

PROVENANCE = "provenance.json"

_LIBRARIES = (
    "dask", "imagecodecs", "isal", "llvmlite", "numba", "numpy", "onnxruntime", "opencv-python-headless",
    "openslide-bin", "openslide-python", "pillow", "pyarrow", "pylibczirw", "scikit-image",
    "scikit-learn", "scipy", "shapely", "simplejpeg", "snakemake", "tifffile", "zarr",
)  # fmt: skip


class Output(BaseModel):
    size: int
    sha256: str


class Timing(BaseModel):
    wall_s: float
    cpu_s: float


class _FirstRecipe(BaseModel):
    """Format 1 hashed its settings in another way, so the fingerprint is made again from them."""

    files: dict[str, str]
    mpp: float | None


class Published(Stored):
    """The part of the record that every run reads."""

    slide: Origin
    sha256: str
    """Of the slide."""
    recipe: Fingerprint | _FirstRecipe = Field(union_mode="left_to_right")
    summary: dict[str, Any]
    outputs: dict[str, Output]
    page: PublishedPage | None = None
    """Earlier releases have it among the outputs, and their pages get no note."""
    run: str = ""

    @classmethod
    def of(cls, results: Path) -> Self | None:
        """From a slide's folder of `results`, in today's terms. None if it is absent or damaged."""
        published = cls.read(results / PROVENANCE)
        if published and isinstance(first := published.recipe, _FirstRecipe):
            rest = json.loads((results / PROVENANCE).read_bytes())
            published.recipe = _fingerprint(json.dumps([rest["settings"], first.files, rest["algorithms"]]))
            published.slide.content_key, published.slide.setting_mpp = published.sha256, first.mpp
        return published

    @property
    def fingerprint(self) -> Fingerprint:
        assert isinstance(self.recipe, Fingerprint)
        return self.relevant_part(self.recipe)

    @property
    def has_dab(self) -> bool:
        return self.summary.get("stain_type") == "hdab"

    def relevant_part(self, fingerprint: Fingerprint) -> Fingerprint:
        """`fingerprint` without the settings of another stain than this slide's."""
        return fingerprint if self.has_dab else fingerprint.without_dab or fingerprint

    @property
    def used_mpp_setting(self) -> bool:
        return self.summary["mpp_source"] == "setting"

    def is_whole_in(self, results: Path) -> bool:
        """Whether a slide's folder of `results` has the page and every output, at their recorded sizes."""
        return is_whole(results, self.outputs) and (not self.page or self.page.is_in(results))

    def is_current(self, slide: Origin, fingerprint: Fingerprint) -> bool:
        """Whether these are the results that `slide` would get under `fingerprint`."""
        is_same_slide = (self.slide.name, self.slide.inputs) == (slide.name, slide.inputs)
        return is_same_slide and self.fingerprint.hashes == self.relevant_part(fingerprint).hashes

    def has_nuclei_of(self, slide: Origin, fingerprint: Fingerprint) -> bool:
        """Whether these results hold the nuclei that segmenting `slide` under `fingerprint` would find."""
        is_same_method = self.fingerprint.hashes["segment"] == fingerprint.hashes["segment"]
        return is_same_method and self.slide.inputs == slide.inputs


class Provenance(Published):
    finished: str
    settings: dict[str, Any]
    versions: dict[str, str]
    algorithms: dict[str, int]
    fitted: dict[str, Any]
    timings: dict[str, Timing]
    kept: dict[str, str] = Field({})
    """The SHA-256 of the copy of each of the user's small files, by its path in the output folder."""
    seal: str = ""


def seal_of(record: Mapping[str, Any]) -> str:
    """The hash of all but the seal of a `record`, as JSON holds it."""
    return digest({key: value for key, value in record.items() if key != "seal"})


def is_whole(folder: Path, outputs: Mapping[str, Output]) -> bool:
    """Whether `folder` has all these `outputs`, at their recorded sizes."""
    try:
        # Plain strings: pathlib would take most of the time of a run with nothing to do.
        return all(os.stat(f"{folder}/{name}").st_size == file.size for name, file in outputs.items())  # noqa: PTH116
    except OSError:
        return False


@cache
def versions() -> dict[str, str]:
    """Of nucleiflow, Python, the CPU and the libraries in this process."""
    from llvmlite.binding import get_host_cpu_name

    found = {name: metadata.version(name) for name in _LIBRARIES if any(metadata.distributions(name=name))}
    cpu = f"{platform.machine()} {get_host_cpu_name()}"
    return {"nucleiflow": __version__, "python": platform.python_version(), "cpu": cpu, **found}


@cache
def _fingerprint(recorded: str) -> Fingerprint:
    settings, files, algorithms = json.loads(recorded)
    return Fingerprint.recorded(Settings.model_validate(settings), files, algorithms)
