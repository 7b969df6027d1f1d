"""From the files, folders and sample sheets that a user names to a list of slides."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nucleiflow.cohort.inputs.sheet import Entry, full_path, read_sheet
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.core.tables import TABLE_SUFFIXES
from nucleiflow.errors import InputError, cannot_read
from nucleiflow.slides.formats import find_slides, is_slide, slide_stem, slides_within, whole_slide


class Request(NamedTuple):
    entries: list[Entry]
    empty: list[Path]
    """The inputs of which no slide exists, as when a disk is not mounted."""


def discover(inputs: Sequence[Path], out: OutputFolder) -> Request:
    """Finds the slides of `inputs`, but none among the results in `out`.

    Raises InputError for a wrong call. What is wrong with one slide is left to that slide's row.
    """
    out.check_safe_for(inputs)
    try:
        by_input = {path: list(map(_printable, _entries(path, out))) for path in map(full_path, inputs)}
    except OSError as error:
        raise InputError(cannot_read(error)) from error
    found = [entry for entries in by_input.values() for entry in entries]
    in_sheets = {entry.path for entry in found if entry.sheet}
    # A file that was given twice is one slide, unless a sheet gives it two names.
    wanted = (entry for entry in found if entry.sheet or entry.path not in in_sheets)
    entries = list({(entry.path, entry.is_named and entry.identity): entry for entry in wanted}.values())
    names = Counter(entry.identity for entry in entries if entry.is_named)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"Two sheets name a slide {repeated[0]!r}. Give each slide its own name.")
    empty = [path for path, own in by_input.items() if not any(os.path.exists(one.path) for one in own)]  # noqa: PTH110
    if len(empty) == len(by_input) and not (out.registry.exists() or out.table.exists() or out.published()):
        missing = f": there is no {entries[0].path}" if entries else ""
        raise InputError(f"Found no slides in {', '.join(map(str, inputs))}{missing}.")
    return Request(entries, empty)


def _entries(path: Path, out: OutputFolder) -> Iterator[Entry]:
    if path.is_dir() and not is_slide(path):
        yield from _in_folder(path, out)
    elif path.suffix.lower() in TABLE_SUFFIXES:
        yield from (replace(entry, path=whole_slide(entry.path), sheet=path) for entry in read_sheet(path))
    elif path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"Cannot read {path} as a sample sheet. Save it as xlsx or CSV.")
    elif path.exists() or slide_stem(path) != path.name:
        slide = whole_slide(path)
        yield from (Entry(one, one.name) for one in (slide, *slides_within(path)))
    else:
        raise InputError(f"There is no file or folder {path}.")


def _in_folder(folder: Path, out: OutputFolder) -> Iterator[Entry]:
    @cache
    def holds_outputs(path: Path) -> bool:
        """Of any run: pictures and tiles among the results are not slides."""
        if path == folder:
            return False
        is_named_so = path.name in ("slides", "superseded", "made_with")
        return (is_named_so and OutputFolder(path.parent).is_in_use()) or holds_outputs(path.parent)

    for slide in find_slides(folder, skip=[out.root.resolve()]):
        if not holds_outputs(slide):
            yield Entry(slide, slide.relative_to(folder).as_posix())


def _printable(entry: Entry) -> Entry:
    """No table can hold a file name that is not UTF-8."""
    path, identity = (os.fsencode(text).decode(errors="replace") for text in (entry.path, entry.identity))
    if path == str(entry.path):
        return entry
    problem = f"The name of {path} is not valid UTF-8. Rename the file."
    return replace(entry, path=Path(path), identity=identity, problem=problem)
