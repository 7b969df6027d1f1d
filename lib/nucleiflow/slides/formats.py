"""Which files and folders are slides, and which files make up one slide."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
SCANNER_SUFFIXES = (".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".svslide", ".czi", ".vms", ".vmu", ".avs")
DICOM_SUFFIXES = (".dcm", ".dicom")
SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES + SCANNER_SUFFIXES + DICOM_SUFFIXES

_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*SUFFIXES, '.zarr')))})$", re.IGNORECASE)
_ZARR_MARKERS = {"zarr.json", ".zgroup", ".zattrs"}
_SERIES_UID = re.compile(rb"\x20\x00\x0e\x00(?:UI|.\x00).\x00([\d.]+)", re.DOTALL)  # DICOM tag (0020,000E)
_DICOM_HEADER_BYTES = 1 << 16


def is_slide(path: Path) -> bool:
    """Whether `path` is named like a slide, or is a folder that holds one OME-Zarr or DICOM slide."""
    if path.is_dir():
        return is_zarr(path) or _is_one_dicom_slide(_visible(path))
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
    return path.parent if is_slide(path.parent) else slide_files(path)[0]


def slide_files(path: Path) -> list[Path]:
    """All the files that hold the pixels and metadata of the slide at `path`, sorted."""
    if is_zarr(path):
        return sorted(
            file
            for file in path.rglob("*")
            if file.is_file() and (not file.name.startswith(".") or file.name.startswith(".z"))
        )
    if path.is_dir():
        return [file for files in _dicom_series(_visible(path)) for file in files]
    if path.suffix.lower() in DICOM_SUFFIXES:
        return next((files for files in _dicom_series(_visible(path.parent)) if path in files), [path])
    parts = [_visible(part) if part.is_dir() else [part] for part in _companions(path) if part.exists()]
    return sorted({path}.union(*parts))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links can lead in circles
        return
    seen.add(folder.resolve())
    entries = _visible(folder)
    if is_zarr(folder) or _is_one_dicom_slide(entries):
        yield folder
        return
    dicom = _dicom_series(entries)
    parts = {part for entry in entries for part in _companions(entry)}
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


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]  # noqa: PTH208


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


def _is_one_dicom_slide(entries: list[Path]) -> bool:
    series = _dicom_series(entries)
    # Pictures beside a series are previews. A folder or a scanner's file may be another slide,
    # and a pipe that is named like one needs a row of its own.
    return len(series) == 1 and not any(
        entry.is_dir()
        or entry.suffix.lower() in TIFF_SUFFIXES + SCANNER_SUFFIXES
        or (entry.suffix.lower() in SUFFIXES and is_special(entry))
        for entry in entries
    )


def _dicom_series(entries: list[Path]) -> list[list[Path]]:
    """The DICOM files among a folder's entries, grouped by the slide that they belong to."""
    series: dict[bytes, list[Path]] = {}
    unreadable = []
    for entry in entries:
        named_dicom = entry.suffix.lower() in DICOM_SUFFIXES
        # Archives export files with no extension, or named by a UID.
        if (named_dicom or not any(map(str.isalpha, entry.suffix))) and entry.is_file():
            header = _header(entry)
            uids = _SERIES_UID.findall(header) if header[128:132] == b"DICM" else []
            # The last UID is the file's own. Earlier ones refer to other series.
            if uids and entry.name.upper() != "DICOMDIR":
                series.setdefault(uids[-1], []).append(entry)
            elif named_dicom:
                unreadable.append(entry)
    if len(series) == 1:
        return [sorted(files + unreadable) for files in series.values()]
    return [*series.values(), *([file] for file in unreadable)]


def _header(path: Path) -> bytes:
    if not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(_DICOM_HEADER_BYTES)
