"""Checks an output folder against its recorded checksums."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from nucleiflow.cohort.checksums import file_sha256
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance
from nucleiflow.workflow.closing import Manifest


def faults_in_cohort(folder: OutputFolder) -> Iterator[str]:
    manifest = Manifest.read(folder.manifest)
    if manifest is None:
        yield f"{folder.manifest}: missing or damaged, or the last run has not ended"
        return
    yield from _faults_in_files(folder.root, manifest.files)
    for slide in manifest.slides:
        if not folder.results(slide).exists():
            yield f"{folder.results(slide)}: missing"


def faults_in_slide(results: Path) -> Iterator[str]:
    provenance = Provenance.read(results / PROVENANCE)
    if provenance is None or provenance.seal != provenance.expected_seal():
        yield f"{results / PROVENANCE}: {'altered' if (results / PROVENANCE).exists() else 'missing'}"
    elif provenance.slide.name != results.name:
        yield f"{results}: holds the results of {provenance.slide.name}"
    if provenance:
        yield from _faults_in_files(results, {name: file.sha256 for name, file in provenance.outputs.items()})


def _faults_in_files(folder: Path, sha256_by_name: Mapping[str, str]) -> Iterator[str]:
    for name, sha256 in sha256_by_name.items():
        path = folder / name
        if not path.is_file():
            yield f"{path}: missing"
        elif file_sha256(path) != sha256:
            yield f"{path}: altered"
