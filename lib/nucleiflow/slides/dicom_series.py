"""Which of a folder's DICOM files belong to one slide."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from nucleiflow.core.files import state_of

DICOM_SUFFIXES = (".dcm", ".dicom")

_SERIES_UID = re.compile(rb"\x20\x00\x0e\x00(?:UI|.\x00).\x00([\d.]+)", re.DOTALL)  # DICOM tag (0020,000E)
_HEADER_BYTES = 1 << 16
_MANY_SERIES = 16
_REMEMBERED_S = 60  # A file that is overwritten in place leaves its folder's dates as they were.


def group_series(entries: Iterable[Path]) -> list[list[Path]]:
    """The DICOM files among a folder's `entries`, grouped by the slide that they belong to."""
    return _grouped(*_read_series(entries))


def series_of(file: Path) -> list[Path]:
    """The files of the slide that the DICOM `file` belongs to, sorted."""
    return _listing(file).series.get(file, [file]).copy()


def has_other_series(file: Path) -> bool:
    """Whether the folder of the DICOM `file` holds more than one DICOM slide."""
    return _listing(file).count > 1


def visible(folder: Path) -> list[Path]:
    """The entries of `folder` that are not hidden, sorted."""
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]  # noqa: PTH208


class _Listing:
    """The series of a folder, and the means to tell cheaply that one of them has changed since."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._states = folder, {folder: _state(folder)}
        entries = visible(folder)
        self._states |= {entry: _state(entry) for entry in entries}
        series, self._unreadable = _read_series(entries)
        groups = _grouped(series, self._unreadable)
        self.count, self.series = len(groups), {file: files for files in groups for file in files}
        self.expiry = time.monotonic() + _REMEMBERED_S

    def holds_for(self, file: Path) -> bool:
        # An unreadable file may be a part of this series that was still being copied.
        watched = [self._folder, *self.series.get(file, [file]), *self._unreadable]
        return all(_state(path) == self._states.get(path) for path in watched)


# Reading a folder's headers again for each of its slides would take quadratic time.
_remembered: dict[Path, _Listing] = {}


def _listing(file: Path) -> _Listing:
    known, now = _remembered.get(file.parent), time.monotonic()
    if known and now < known.expiry and known.holds_for(file):
        return known
    for folder, old in _remembered.copy().items():
        if now >= old.expiry or folder == file.parent:
            _remembered.pop(folder, None)
    listing = _Listing(file.parent)
    if listing.count >= _MANY_SERIES:
        _remembered[file.parent] = listing
    return listing


def _state(path: Path) -> tuple[int, ...] | None:
    try:
        return state_of(path)
    except OSError:
        return None


def _read_series(entries: Iterable[Path]) -> tuple[list[list[Path]], list[Path]]:
    """The files of each series, and those that are named as DICOM but state no series."""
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
    return [*series.values()], unreadable


def _grouped(series: list[list[Path]], unreadable: list[Path]) -> list[list[Path]]:
    if len(series) == 1:
        return [sorted(series[0] + unreadable)]
    return [*series, *([file] for file in unreadable)]


def _header(path: Path) -> bytes:
    if not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)
