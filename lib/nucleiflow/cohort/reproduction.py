"""Reruns a cohort from its provenance files, and says what differs."""

import csv
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.made_with import STUDY, copy_of
from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance
from nucleiflow.cohort.records.recovery import known_records
from nucleiflow.cohort.records.registry import Record, Registry
from nucleiflow.core.checksums import digest
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import flattened, named_files

_HOLDS_TIMINGS = "report.html"
_OF_COHORT = ("report", "study", "neighbourhoods")


def recorded(folder: OutputFolder) -> list[Provenance]:
    """The provenance of every slide that has results in `folder`."""
    records = {name: Provenance.of(folder.slides / name) for name in folder.published()}
    if damaged := [name for name, provenance in records.items() if provenance is None]:
        raise InputError(f"{folder.slides / damaged[0] / PROVENANCE} is missing or damaged.")
    if not records:
        raise InputError(f"{folder.root} has no finished slides.")
    return [provenance for provenance in records.values() if provenance]


def rerun(
    originals: Sequence[Provenance],
    old: OutputFolder,
    new: OutputFolder,
    moved_to: Path | None,
    run_args: Sequence[str],
) -> None:
    """One run for each set of settings, since archived slides keep those they were analysed with.

    Args:
        originals: The slides to analyse again.
        old, new: The folder that they are from, and the one to write.
        moved_to: Where the slides' files may be found now.
        run_args: For `nucleiflow run`.
    """
    if new.root.resolve() == old.root.resolve() or (new.is_in_use() and not _requests(new).exists()):
        raise InputError(f"{new.root} already holds results. Choose a new folder.")
    new.check_safe_for([])
    known = {record.name: record for record in known_records(old)}
    of_cohort, by_settings = _cohort_settings(old), defaultdict(list)
    registry = Registry.read(old.registry)
    for provenance in originals:
        chosen = _slide_settings(provenance, old, moved_to) | of_cohort
        if registry and provenance.is_current(provenance.slide, registry.fingerprint):
            # An H&E slide stays current when these change, and must not be set apart from the others.
            chosen |= flattened({"dab": registry.settings.get("dab")})
        by_settings[yaml.safe_dump(chosen)].append(provenance)
    _requests(new).mkdir(parents=True, exist_ok=True)
    for settings, group in by_settings.items():
        config, sheet = (_requests(new) / f"{digest(settings)}.{kind}" for kind in ("yaml", "csv"))
        config.write_text(settings, encoding="utf-8")
        _write_sheet(sheet, [_sheet_row(one, old, moved_to, known.get(one.slide.name)) for one in group])
        command = [sys.executable, "-m", "nucleiflow", "run", sheet, "--out", new.root, "--config", config]
        subprocess.run([*map(str, command), *run_args])


def differences(original: Provenance, new: OutputFolder) -> list[str]:
    """The data files in `new` that differ from the `original`, and possible causes. Empty if none does."""
    again = Provenance.of(new.slides / original.slide.name)
    if again is None:
        return ["it could not be analysed again"]
    names = sorted((original.outputs.keys() | again.outputs.keys()) - {_HOLDS_TIMINGS})
    differing = [name for name in names if original.outputs.get(name) != again.outputs.get(name)]
    if not differing and original.sha256 == again.sha256:
        return []
    return [
        f"files that differ: {', '.join(differing) or 'none'}",
        *_changes(_facts(original), _facts(again)),
    ]


def _requests(folder: OutputFolder) -> Path:
    return folder.state / "reproduce"


def _slide_settings(provenance: Provenance, old: OutputFolder, moved_to: Path | None) -> dict[str, Any]:
    """By dotted key, and without those of the first run's machine or of the cohort."""
    sections = {key: value for key, value in provenance.settings.items() if key not in ("run", *_OF_COHORT)}
    settings = dict(flattened(sections))
    for key, path in named_files(Settings.model_validate(sections)).items():
        settings[key] = str(copy_of(old, path, provenance.recipe.files.get(key, "")) or _find(path, moved_to))
    return settings


def _cohort_settings(old: OutputFolder) -> dict[str, Any]:
    """Those of the last run, since they change without any slide being published again."""
    registry = Registry.read(old.registry)
    settings = dict(
        flattened(
            {key: value for key, value in registry.settings.items() if key in _OF_COHORT} if registry else {}
        )
    )
    if cores := settings.get("study.cores"):
        copy = old.made_with / STUDY / Path(cores).name
        settings["study.cores"] = str(copy) if copy.is_file() else cores
    return settings


def _sheet_row(
    provenance: Provenance, old: OutputFolder, moved_to: Path | None, record: Record | None
) -> dict[str, Any]:
    slide, drawn = provenance.slide, provenance.slide.annotations
    return {
        "path": _find(slide.path, moved_to, record.path if record else None),
        "slide": slide.name,
        "mpp": slide.sheet_mpp,
        "annotations": drawn
        and (copy_of(old, drawn, slide.annotations_sha256 or "") or _find(drawn, moved_to)),
        **(record.columns if record else {}),
    }


def _find(path: Path, moved_to: Path | None, last_seen: Path | None = None) -> Path:
    """Under `moved_to`, the longest ending of the recorded path that exists."""
    endings = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    moved = [moved_to.absolute() / ending for ending in endings] if moved_to else []
    return next((place for place in [*moved, path, last_seen] if place and place.exists()), path)


def _write_sheet(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)


def _facts(provenance: Provenance) -> dict[str, Any]:
    return {
        "nuclei": provenance.summary["nuclei"],
        "the slide's checksum": provenance.sha256,
        "the annotations' checksum": provenance.slide.annotations_sha256,
        **provenance.recipe.files,
        **{f"the version of {stage}": version for stage, version in provenance.algorithms.items()},
        **provenance.versions,
    }


def _changes(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for key in before | after:
        if before.get(key) != after.get(key):
            yield f"{key}: was {before.get(key)}, is {after.get(key)}"
