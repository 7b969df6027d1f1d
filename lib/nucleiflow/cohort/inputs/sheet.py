"""Sample sheets: one row for each slide."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from nucleiflow.cohort.inputs.headings import HEADINGS, MEANINGS, likely_meaning
from nucleiflow.core.tables import Table, column_key, parse_number, read_table
from nucleiflow.errors import InputError

_NO_VALUE = ("", "na", "n/a", "nan", "none", "null", "-")


@dataclass(frozen=True)
class Entry:
    """One slide, as the user gave it."""

    path: Path
    identity: str
    """Its name in the sheet, else its path within the input folder."""
    is_named: bool = False
    mpp: float | None = None
    annotations: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    """Why it cannot be analysed as it was given."""
    sheet: Path | None = None


def read_sheet(sheet: Path) -> list[Entry]:
    """An entry for each row of `sheet`. What is wrong with one row alone becomes that entry's `problem`.

    Raises:
        InputError: If the sheet cannot be read, has a heading that is nearly ours, or lists a slide twice.
    """
    table = read_table(sheet, HEADINGS["path"], lambda heading: likely_meaning(heading) == "path")
    if table.encoding and not table.encoding.startswith("utf"):
        print(
            f"{sheet} is not UTF-8, so it was read as {table.encoding.capitalize()}. "
            "If its accents or letters come out wrong, save it as CSV UTF-8.",
            file=sys.stderr,
        )
    headings = _headings(sheet, table)
    entries = []
    first_lines: dict[str | Path, int] = {}
    for line, row in table.rows.items():
        cells = {role: row[heading] if heading else "" for role, heading in headings.items()}
        columns = {column: cell for column, cell in row.items() if column not in headings.values()}
        entry = _entry(sheet, line, cells, columns)
        key = entry.identity if entry.is_named else entry.path
        if first_lines.setdefault(key, line) != line:
            raise InputError(
                f"{sheet}, lines {first_lines[key]} and {line} are both for {key}. "
                "Remove one, or give each its own name in a `slide` column."
            )
        entries.append(entry)
    return entries


def _headings(sheet: Path, table: Table) -> dict[str, str | None]:
    """What the sheet calls each of our columns."""
    by_key = {column_key(column): column for column in table.columns}
    headings = {
        role: next((by_key[name] for name in names if name in by_key), None)
        for role, names in HEADINGS.items()
    }
    for column in table.columns:
        role = likely_meaning(column, [row[column] for row in table.rows.values()])
        if role and not headings[role] and column not in headings.values():
            raise InputError(
                f"{sheet} has a column {column!r}, which would be ignored. If it is {MEANINGS[role]}, "
                f"rename it to {role!r}. If it is your own, add an empty column named {role!r}."
            )
    return headings


def _entry(sheet: Path, line: int, cells: dict[str, str], columns: dict[str, str]) -> Entry:
    folder = sheet.parent
    if not cells["path"] or "\0" in cells["path"] + cells["annotations"]:
        fault = "a NUL character in a path. Type it again" if cells["path"] else "no path. Fill it in"
        problem = f"{sheet.name}, line {line} has {fault}, or remove the line."
        return Entry(sheet, cells["slide"] or f"line {line}", True, columns=columns, problem=problem)
    path = _locate(folder, cells["path"])
    within = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
    mpp = parse_number(cells["mpp"])
    is_bad_mpp = cells["mpp"].lower() not in _NO_VALUE and not (mpp and 0 < mpp < float("inf"))
    has_annotations = cells["annotations"].lower() not in _NO_VALUE
    return Entry(
        path,
        identity=cells["slide"] or within,
        is_named=bool(cells["slide"]),
        mpp=None if is_bad_mpp else mpp,
        annotations=_locate(folder, cells["annotations"]) if has_annotations else None,
        columns=columns,
        problem=f"{sheet.name}, line {line}: mpp is {cells['mpp']!r}. Give a number, such as 0.25."
        if is_bad_mpp
        else None,
    )


def _locate(folder: Path, cell: str) -> Path:
    """Relative paths start at the sheet, and may have Windows' backslashes."""
    return full_path(folder / Path(cell.replace("\\", "/")))


def full_path(path: Path) -> Path:
    """Resolves the folder of `path` but not its name, so that a link to a slide keeps its own name."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
