"""Which files and folders are slides, and which files make up one slide."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from nucleiflow.slides.conversions import UNREAD
from nucleiflow.slides.dicom_series import DICOM_SUFFIXES, group_series, has_other_series, series_of, visible

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jp2", ".j2k", ".jpf", ".jpx", ".bmp")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
SCANNER_SUFFIXES = (".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".svslide", ".czi", ".vms", ".vmu", ".avs")
SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES + SCANNER_SUFFIXES + DICOM_SUFFIXES + tuple(UNREAD)

_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*SUFFIXES, '.zarr')))})$", re.IGNORECASE)
_ZARR_MARKERS = {"zarr.json", ".zgroup", ".zattrs"}


def is_slide(path: Path) -> bool:
    """Whether `path` is named like a slide, or is a folder that holds one OME-Zarr or DICOM slide."""
    if path.is_dir():
        return is_zarr(path) or _is_one_dicom_slide(visible(path))
    return path.suffix.lower() in SUFFIXES


def is_zarr(path: Path) -> bool:
    """Whether `path` is a Zarr folder, by its name or its files."""
    return path.is_dir() and (
        path.suffix.lower() == ".zarr" or any((path / m).exists() for m in _ZARR_MARKERS)
    )


def is_special(path: Path) -> bool:
    """Whether `path` is a pipe, socket or device. Opening one may block for ever."""
    return path.exists() and not path.is_file() and not path.is_dir()


def find_slides(folder: Path, skip: Collection[Path] = ()) -> Iterator[Path]:
    """Every slide in `folder` and below it, leaving out the folders in `skip`. No pipe is opened."""
    return _walk(folder, {path.resolve() for path in skip})


def slide_stem(path: Path) -> str:
    """The name of the slide at `path`, without its extension."""
    return _ENDING.sub("", path.name) or path.name


def whole_slide(path: Path) -> Path:
    """`path` itself, or for a DICOM file its slide: the folder, or the first file if that is shared."""
    if path.suffix.lower() not in DICOM_SUFFIXES or not path.is_file():
        return path
    is_folder = is_zarr(path.parent) or (not has_other_series(path) and is_slide(path.parent))
    return path.parent if is_folder else series_of(path)[0]


def slides_within(slide: Path) -> list[Path]:
    """The other slides, such as pictures, in a `slide` that is a folder of DICOM files."""
    if not slide.is_dir() or is_zarr(slide):
        return []
    others = (entry for entry in visible(slide) if entry.suffix.lower() not in DICOM_SUFFIXES)
    return [entry for entry in others if entry.suffix.lower() in SUFFIXES]


def slide_files(path: Path) -> list[Path]:
    """All the files that hold the pixels and metadata of the slide at `path`, sorted."""
    if is_zarr(path):
        return sorted(
            file
            for file in path.rglob("*")
            if file.is_file() and (not file.name.startswith(".") or file.name.startswith(".z"))
        )
    if path.is_dir():
        return [file for files in group_series(visible(path)) for file in files]
    if path.suffix.lower() in DICOM_SUFFIXES:
        return series_of(path)
    parts = [visible(part) if part.is_dir() else [part] for part in _companions(path) if part.exists()]
    return sorted({path}.union(*parts))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links can lead in circles
        return
    seen.add(folder.resolve())
    entries = visible(folder)
    if is_zarr(folder) or _is_one_dicom_slide(entries):
        yield folder
        yield from slides_within(folder)
        return
    dicom = group_series(entries)
    parts = {part for entry in entries for part in (*_companions(entry), *_unread_companions(entry))}
    parts.update(file for files in dicom for file in files)
    yield from (files[0] for files in dicom)
    for entry in entries:
        if entry in parts:
            continue
        if entry.is_dir():
            if os.access(entry, os.R_OK | os.X_OK):
                yield from _walk(entry, seen)
            elif entry.name != "lost+found":
                yield entry  # It may hold slides, so it gets a failed row.
        elif entry.suffix.lower() in SUFFIXES:
            yield entry


def _companions(path: Path) -> list[Path]:
    """What belongs to a slide besides the file that names it."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return [path.with_suffix("")]
    if suffix in (".vms", ".vmu") and path.is_file():
        index = path.read_text(errors="replace")
        names = re.findall(r"^(?:\w+File|MacroImage)[^=\n]*=\s*([^/\n]+?)\s*$", index, re.MULTILINE)
        return [path.parent / name for name in names]
    return []


def _unread_companions(path: Path) -> list[Path]:
    """The folder of a slide that cannot be read. It is no slide, and not worth a checksum."""
    names = {".vsi": f"_{path.stem}_", ".oif": f"{path.name}.files"}
    return [path.parent / name] if (name := names.get(path.suffix.lower())) else []


def _is_one_dicom_slide(entries: list[Path]) -> bool:
    series = group_series(entries)
    # Pictures and unread formats are listed as well as the folder, and do not change its identity.
    # A pipe that is named like a slide needs a row of its own.
    return len(series) == 1 and not any(
        entry.is_dir()
        or entry.suffix.lower() in TIFF_SUFFIXES + SCANNER_SUFFIXES
        or (entry.suffix.lower() in SUFFIXES and is_special(entry))
        for entry in entries
    )
