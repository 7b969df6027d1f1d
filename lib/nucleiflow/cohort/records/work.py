"""A slide's working folder: what each stage has made, in a folder named by its content key."""

import os
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from nucleiflow import __version__
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import Output, Published, Timing, is_whole
from nucleiflow.cohort.records.registry import Record, Setback
from nucleiflow.cohort.records.stages import READ_TILES, STAGES, Fingerprint
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.core.checksums import digest, file_sha256
from nucleiflow.stores import CHECKPOINTS

CONTENTS, FACTS, SUMMARY = "contents.json", "facts.json", "summary.json"
_FAILURE = "failure.json"
_NUCLEI_FILES = "nuclei.parquet", "rois.nfroi", "appearance.arrow"


class Facts(Stored):
    """What the inspect stage tells the workflow, which loads no numerical library."""

    sha256: str
    tissue_mm2: float
    fitted: dict[str, Any]


class Contents(Stored):
    """A stage's folder is complete if it has this list, and every file on it."""

    files: dict[str, Output]
    timing: Timing
    versions: dict[str, str]

    @classmethod
    def of(cls, folder: Path) -> "Contents | None":
        """None unless `folder` is complete."""
        contents = cls.read(folder / CONTENTS)
        return contents if contents and is_whole(folder, contents.files) else None


class Failure(Stored, Setback):
    is_final: bool
    """This run will not try again."""
    refused_as: str | None = None
    """Set if it will recur until the slide, the settings or the program changes."""


class Activity(Stored):
    """What a job is doing to the slide. It is left behind if the job is killed."""

    text: str = ""
    tries: int = 0


class StandIn(NamedTuple):
    """Published `results` whose table, masks and appearances (the `files`) serve in place of checkpoints."""

    results: Path
    files: dict[str, Output]

    def is_unaltered(self) -> bool:
        return all(file_sha256(self.results / name) == file.sha256 for name, file in self.files.items())


class Work:
    def __init__(self, folder: OutputFolder, record: Record, fingerprint: Fingerprint) -> None:
        """The paths in `folder` for the slide of `record`, when it is analysed under `fingerprint`."""
        self._folder, self._record, self._fingerprint = folder, record, fingerprint
        self.root = folder.work / record.work_id
        self.failure, self.activity = self.root / _FAILURE, self.root / "activity.json"
        self.keys = {
            stage: digest([value, record.inputs, record.name if stage in ("merge", "report") else None])
            for stage, value in fingerprint.hashes.items()
        }
        self.folders = {stage: self.root / stage / key for stage, key in self.keys.items()}
        self._checkpoints = self.folders["segment"] / CHECKPOINTS
        self.refusal_key = digest([self.keys, __version__])
        self.tiles = folder.scratch / f"nucleiflow-{digest([str(self.root), self.keys['tile']])}"
        """Where the tiles lie unless `run.scratch` is set."""

    def last_activity(self) -> Activity:
        return Activity.read(self.activity) or Activity()

    def tissue_mm2(self, otherwise: float | None) -> float | None:
        """As inspected, or `otherwise`."""
        facts = Facts.read(self.folders["inspect"] / FACTS)
        return facts.tissue_mm2 if facts else otherwise

    def reads(self, stage: str) -> list[str]:
        """The stages whose folders `stage` may read, in order."""
        needed = {
            name for need in STAGES[stage].needs if need in self.keys for name in (need, *self.reads(need))
        }
        return [name for name in self.keys if name in needed]

    def contents(self, stage: str) -> Contents | None:
        """None unless `stage` is complete. Segmentation stays so without checkpoints that have a stand-in."""
        contents = Contents.read(self.folders[stage] / CONTENTS)
        if contents and stage == "segment" and self.stand_in():
            contents.files.pop(CHECKPOINTS, None)
        return contents if contents and is_whole(self.folders[stage], contents.files) else None

    def stand_in(self) -> StandIn | None:
        """None while the slide has its checkpoints."""
        return None if self._checkpoints.exists() else self._published_nuclei()

    def forget_damaged_nuclei(self) -> bool:
        """Makes segmentation outstanding if its stand-in fails its checksums, and says whether it did."""
        stand_in = self.stand_in() if self.contents("segment") else None
        if is_damaged := bool(stand_in and not stand_in.is_unaltered()):
            remove(self.folders["segment"])
        return is_damaged

    def tidy(self, keeps_stages: bool) -> None:
        """Once its nuclei are published, only the small files of the stages stay, if it `keeps_stages`."""
        if self._published_nuclei():
            kept = {path for stage, path in self.folders.items() if stage != "report" and keeps_stages}
            remove(*(path for path in self.root.glob("*/*/") if path not in kept))
            self._checkpoints.unlink(missing_ok=True)

    def outstanding(self, forced: Collection[str] = ()) -> list[str]:
        """The stages that must run before the slide can be published, in order. Those `forced` always do."""
        stale: list[str] = []
        for stage in self.folders:
            if stage in forced or set(STAGES[stage].needs) & set(stale) or not self.contents(stage):
                stale.append(stage)
        if "tile" not in stale and READ_TILES & set(stale) and not Contents.of(self.tiles):
            stale.insert(0, "tile")  # Making the tiles again changes nothing that was made from them.
        return stale

    def _published_nuclei(self) -> StandIn | None:
        """A kill while new results are being published can leave the earlier ones only in superseded/."""
        folder, record = self._folder, self._record
        for name in filter(None, (record.name, record.former_name)):
            for results in [folder.slides / name, *sorted((folder.superseded / name).glob("*"))[-1:]]:
                published = Published.of(results)
                if published and published.has_nuclei_of(record, self._fingerprint):
                    files = {name: file for name, file in published.outputs.items() if name in _NUCLEI_FILES}
                    if is_whole(results, files):
                        return StandIn(results, files)
        return None


def setback_of(folder: OutputFolder, record: Record) -> Setback | None:
    """Why `record` was not admitted, or else its last failure in `folder`."""
    return record.held or Failure.read(folder.work / record.work_id / _FAILURE)


def flush_to_disk(path: Path) -> None:
    """Else a power cut could publish the name of `path` without its content."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def describe_files(folder: Path, is_published: bool, threads: int) -> dict[str, Output]:
    """The files in `folder`, but no list of them. If it `is_published`, `threads` hash and flush them."""

    def describe(path: Path) -> Output:
        if is_published:
            flush_to_disk(path)
        return Output(size=path.stat().st_size, sha256=file_sha256(path) if is_published else "")

    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(CONTENTS))
    with ThreadPoolExecutor(threads + 1) as pool:  # One is mostly waiting for the disk.
        described = zip(files, pool.map(describe, files), strict=True)
        return {path.relative_to(folder).as_posix(): output for path, output in described}


def remove(*folders: Path) -> None:
    """Removes working `folders`. What a kill or another user's rights leave of one is not complete."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
