"""made_with/: copies of the user's small files, so that the results and the slides are enough to rerun."""

import shutil
from pathlib import Path

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Origin
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.records.work import flush_to_disk
from nucleiflow.core.checksums import file_sha256
from nucleiflow.core.files import written_whole
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import named_files

STUDY = "study"


def keep_files_of_slide(
    folder: OutputFolder, slide: Origin, settings: Settings, fingerprint: Fingerprint, staging: Path
) -> dict[str, str]:
    """Copies a slide's annotations, and the models and weights that the settings name. Slides share copies.

    Args:
        folder: The output folder.
        slide, settings, fingerprint: The slide, and what it was analysed with.
        staging: A folder of this slide's own, since other jobs may be copying the same file.

    Returns:
        The SHA-256 of each copy, by its path in `folder`.
    """
    files = {
        path: fingerprint.files[key] for key, path in named_files(settings).items() if key != "study.cores"
    }
    if slide.annotations and slide.annotations_sha256:
        files[slide.annotations] = slide.annotations_sha256
    for path, sha256 in files.items():
        if not copy_of(folder, path, sha256):
            partial = shutil.copyfile(path, staging / "copy.partial")
            if file_sha256(partial) != sha256:
                raise InputError(f"{path} changed during the run. The next run takes it.")
            flush_to_disk(partial)
            (place := _place(folder, path, sha256)).parent.mkdir(parents=True, exist_ok=True)
            partial.replace(place)
    return {_place(folder, *file).relative_to(folder.root).as_posix(): file[1] for file in files.items()}


def copy_of(folder: OutputFolder, original: Path, sha256: str) -> Path | None:
    """The copy in `folder` of the `original` with that `sha256`, unless it is missing or altered."""
    place = _place(folder, original, sha256)
    return place if place.is_file() and file_sha256(place) == sha256 else None


def keep_cores(folder: OutputFolder, cores: Path | None) -> dict[str, str]:
    """As `keep_files_of_slide`, for the table of `cores`. It names patients, so no earlier one stays."""
    shelf, copies = folder.made_with / STUDY, []
    if cores and cores.is_file():
        copies.append(shelf / cores.name)
        with written_whole(copies[0]) as partial:
            shutil.copyfile(cores, partial)
    for path in set(shelf.glob("*")).difference(copies):
        path.unlink()
    return {path.relative_to(folder.root).as_posix(): file_sha256(path) for path in copies}


def _place(folder: OutputFolder, original: Path, sha256: str) -> Path:
    return folder.made_with / sha256[:16] / original.name
