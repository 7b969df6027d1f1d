"""The stages of a slide, and which settings and versions each depends on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import nucleiflow
from nucleiflow.cohort.checksums import digest, file_sha256
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import flattened, named_files


@dataclass(frozen=True)
class Stage:
    version: int
    """Raise it with any change that alters what the stage writes."""
    needs: tuple[str, ...] = ()


# Each is the function of that name in the module of that name in `nucleiflow.steps`.
STAGES = {
    "inspect": Stage(version=1),
    "tile": Stage(version=1, needs=("inspect",)),
    "classify": Stage(version=1, needs=("tile",)),
    "segment": Stage(version=1, needs=("tile",)),
    "merge": Stage(version=1, needs=("classify", "segment")),
    "report": Stage(version=1, needs=("merge",)),
}

# The first stage that a setting or group affects. Those not listed affect every stage.
_FIRST_AFFECTED = {
    "tile_px": "segment",
    "tissue_classes": "classify",
    "outputs": "merge",
    "roi": "merge",
    "slide.keep_tiles": "merge",
    "mpp": None,  # It counts only for the slides that used it.
    "report": None,  # The cohort's page is written on every run.
    "run": None,
}

# For each kind of member that is learned: the setting that names its file, and the shipped one.
_LEARNED = {
    "network": ("segmentation.network_weights", "network.onnx"),
    "dictionary": ("segmentation.dictionary_atoms", "dictionary.npz"),
}
_MEMBERS_FOLDER = Path(nucleiflow.__file__).parent / "segmentation" / "members"


class Recipe(BaseModel):
    """Everything but the slide that decides its results, as one hash for each stage."""

    hashes: dict[str, str]
    files: dict[str, str]
    """The SHA-256 of the weights and of each file that a setting names."""
    mpp: float | None
    classifies: bool

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
        files = {key: file_sha256(path) for key, path in _files_used(settings).items()}
        values: dict[str | None, dict[str, Any]] = {}
        for key, value in (_values_used(settings) | files).items():
            values.setdefault(_first_affected(key), {})[key] = value
        classifies = settings.tissue_classes.model is not None
        hashes: dict[str, str] = {}
        for name, stage in STAGES.items():
            is_used = classifies or name != "classify"
            upstream = [hashes[need] for need in stage.needs]
            hashes[name] = digest([stage.version, values.get(name), upstream]) if is_used else ""
        return cls(hashes=hashes, files=files, mpp=settings.mpp, classifies=classifies)

    @property
    def settings_hash(self) -> str:
        """Slides with the same hash can be compared."""
        return self.hashes["merge"]

    def keys(self, slide_inputs: Any) -> dict[str, str]:
        """For one slide: a stage's state is good for as long as its key stays the same."""
        return {name: digest([value, slide_inputs]) for name, value in self.hashes.items() if value}


def _first_affected(key: str) -> str | None:
    return _FIRST_AFFECTED.get(key, _FIRST_AFFECTED.get(key.partition(".")[0], "inspect"))


def _values_used(settings: Settings) -> dict[str, Any]:
    """Without the recipe of the method that was not chosen."""
    unused = "classical" if settings.method == "hybrid" else "hybrid"
    return dict(flattened(settings.model_dump(mode="json", exclude={"segmentation": {unused}})))


def _files_used(settings: Settings) -> dict[str, Path]:
    kinds = {member.kind for member in settings.recipe.members}
    shipped = {key: _MEMBERS_FOLDER / name for kind, (key, name) in _LEARNED.items() if kind in kinds}
    return shipped | named_files(settings)
