"""The stages of a slide, and the hashes of the settings and versions that each depends on."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

import nucleiflow
from nucleiflow.core.checksums import digest, file_sha256
from nucleiflow.core.files import state_of
from nucleiflow.settings import Settings
from nucleiflow.settings.dab import DabSettings
from nucleiflow.settings.effects import changed_settings
from nucleiflow.settings.loading import named_files


class Stage(NamedTuple):
    version: int
    """Raise it with any change that alters what the stage writes. A golden test checks that."""
    needs: tuple[str, ...] = ()


# Each is the function of that name in the module of that name in `nucleiflow.steps`.
STAGES = {
    "inspect": Stage(version=4),
    "tile": Stage(version=3, needs=("inspect",)),
    "classify": Stage(version=3, needs=("tile",)),
    "segment": Stage(version=3, needs=("tile",)),
    "merge": Stage(version=4, needs=("classify", "segment")),
    "report": Stage(version=3, needs=("merge",)),
}
EVERY_STAGE = (*STAGES, "publish")
READ_TILES = frozenset({"classify", "segment"})

# For each kind of member that is learned: the setting that names its file, and the shipped one.
_LEARNED = {
    "network": ("segmentation.network_weights", "network.onnx"),
    "dictionary": ("segmentation.dictionary_atoms", "dictionary.npz"),
}
_HDAB_WEIGHTS = "network_hdab.onnx"
_MEMBERS_FOLDER = Path(nucleiflow.__file__).parent / "segmentation" / "members"


@cache
def _shipped_sha256(path: Path, _state: tuple[int, ...]) -> str:
    """A job asks before and after every stage of every slide."""
    return file_sha256(path)


class Fingerprint(BaseModel):
    """Everything but the slide that decides its results."""

    hashes: dict[str, str]
    """For each stage that is in use, in order."""
    settings_hash: str
    """Of what can change a slide's numbers. Slides that share it can be compared."""
    files: dict[str, str]
    """The SHA-256 of the weights and of each file that a setting names."""
    without_dab: "Fingerprint | None" = None
    """For slides that have no DAB, if a `dab` setting is not at its default."""

    @classmethod
    def of(cls, settings: Settings) -> "Fingerprint":
        """For `settings`, with today's algorithms and the files as they are now."""
        kinds = {member.kind for member in settings.recipe.members}
        shipped = {key: _MEMBERS_FOLDER / name for kind, (key, name) in _LEARNED.items() if kind in kinds}
        if "network" in kinds and settings.stain_type != "he":
            shipped[_HDAB_WEIGHTS] = _MEMBERS_FOLDER / _HDAB_WEIGHTS
        files = {key: _shipped_sha256(path, state_of(path)) for key, path in shipped.items()}
        files |= {key: file_sha256(path) for key, path in named_files(settings).items()}
        return cls.recorded(settings, files, {name: stage.version for name, stage in STAGES.items()})

    @classmethod
    def recorded(
        cls, settings: Settings, files: dict[str, str], versions: Mapping[str, int]
    ) -> "Fingerprint":
        """For `settings`, given the checksums of their `files` and each stage's number in `versions`."""
        changes = [
            (key, files.get(key, value), affects) for key, value, affects in changed_settings(settings)
        ]
        weights = [files.get(key) for key, _ in _LEARNED.values()]
        weights += [files[_HDAB_WEIGHTS]] if _HDAB_WEIGHTS in files else []
        hashes: dict[str, str] = {}
        for name, stage in STAGES.items():
            if name != "classify" or settings.tissue_classes.model:
                own = {key: value for key, value, affects in changes if affects.stage == name}
                upstream = [hashes[need] for need in stage.needs if need in hashes] or weights
                hashes[name] = digest([versions[name], own, upstream])
        numbers = {
            key: value for key, value, affects in changes if affects.numbers and affects.stage in hashes
        }
        algorithms = [versions[name] for name in hashes if name != "report"]
        fingerprint = cls(hashes=hashes, settings_hash=digest([numbers, weights, algorithms]), files=files)
        if settings.dab != DabSettings():
            plain = settings.model_copy(update={"dab": DabSettings()})
            fingerprint.without_dab = cls.recorded(plain, files, versions)
        return fingerprint
