"""manifest.json, and checking an output folder against its recorded checksums."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.page_note import PAGE
from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance, seal_of
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.core.checksums import file_sha256


class Manifest(Stored):
    """Exists while the cohort's own files are complete."""

    files: dict[str, str]
    """The SHA-256 of each."""
    slides: list[str]
    """Those that were done."""
    drift: Sequence[str] = ()


def faults_in_cohort(folder: OutputFolder) -> Iterator[str]:
    """A line for each of the cohort's files and folders in `folder` that is altered or missing."""
    manifest = Manifest.read(folder.manifest)
    if manifest is None:
        yield f"{folder.manifest}: missing or damaged, or the last run has not ended"
        return
    yield from _faults_in_files(folder.root, manifest.files)
    yield from (
        f"{folder.slides / name}: missing" for name in manifest.slides if not (folder.slides / name).exists()
    )


def faults_in_slide(results: Path) -> Iterator[str]:
    """A line for each file in a slide's folder of `results` that is altered or missing."""
    path = results / PROVENANCE
    provenance = Provenance.read(path)
    if provenance is None or provenance.seal != seal_of(json.loads(path.read_bytes())):
        yield f"{path}: {'altered' if path.exists() else 'missing'}"
    elif provenance.slide.name != results.name:
        yield f"{results}: holds the results of {provenance.slide.name}"
    if provenance:
        yield from _faults_in_files(results, {name: file.sha256 for name, file in provenance.outputs.items()})
        yield from _faults_in_files(results.parent.parent, provenance.kept)
    if provenance and provenance.page:
        if not (results / PAGE).is_file():
            yield f"{results / PAGE}: missing"
        elif not provenance.page.is_unaltered(results):
            yield f"{results / PAGE}: altered"


def _faults_in_files(folder: Path, sha256_by_name: Mapping[str, str]) -> Iterator[str]:
    for name, sha256 in sha256_by_name.items():
        path = folder / name
        if not path.is_file():
            yield f"{path}: missing"
        elif file_sha256(path) != sha256:
            yield f"{path}: altered"
