"""Tables as people and spreadsheets save them, and text that is safe to put in one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from nucleiflow.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_TEXT_MB = 50

_SEPARATORS = ",;\t|"
_END = "end"  # A line of our own, which an unclosed quote would swallow with the rows before it.
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)

Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: dict[int, dict[str, str]]
    """By line number, without the empty ones. Each cell is text, as typed."""


def as_text(cell: str) -> str:
    """Marks what a spreadsheet would run as a formula with a leading apostrophe."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula and len(cell) > 1 else cell


def parse_number(cell: str) -> float | None:
    """Takes a decimal point or comma. None for anything else."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell.strip()) else None


def column_key(name: str) -> str:
    """`Slide Name` and `slide_name` are one column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(_read_bytes(path), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_table(path: Path, required: Collection[str]) -> Table:
    """Reads CSV, TSV or xlsx. The header is the first row that has one of the `required` names."""
    wanted = {column_key(name) for name in required}
    readings = _worksheets(path) if path.suffix.lower() == ".xlsx" else _splittings(path)
    headed = [from_header for lines in readings if (from_header := _from_header(lines, wanted))]
    if not headed:
        raise InputError(f"{path} has no column named {next(iter(required))!r}. Add it to the header row.")
    fitting = [lines for lines in headed if not _first_overlong(lines)]
    if not fitting:
        raise InputError(
            f"{path}, line {_first_overlong(headed[0])} has more cells than the header. "
            "Put quotes around values that hold the separator."
        )
    (_, header), *body = fitting[0]
    if repeated := [name for name, count in Counter(map(column_key, header)).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    rows = {}
    for number, cells in body:
        if any(cells) and cells != header:
            padded = cells + [""] * len(header)
            rows[number] = {name: cell for name, cell in zip(header, padded, strict=False) if name}
    return Table([name for name in header if name], rows)


def _first_overlong(lines: Lines) -> int | None:
    return next((number for number, cells in lines if any(cells[len(lines[0][1]) :])), None)


def _from_header(lines: Lines, wanted: set[str]) -> Lines:
    for index, (_, cells) in enumerate(lines):
        if wanted.intersection(map(column_key, cells)):
            return lines[index:]
    return []


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_TEXT_MB * 1e6:
            raise InputError(f"{path} is over the limit of {MAX_TEXT_MB} MB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _splittings(path: Path) -> Iterator[Lines]:
    """The file split at each separator in turn. Only the right one leaves a column's name whole."""
    text = f"{read_text(path)}\n{_END}"
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        lines: Lines = []
        try:
            lines.extend((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Save it again as CSV.") from error
        if lines.pop()[1] != [_END]:
            raise InputError(
                f"{path}, line {lines[-1][0] + 1 if lines else 1} opens a quote that never closes."
            )
        yield lines


def _worksheets(path: Path) -> Iterator[Lines]:
    from openpyxl import load_workbook

    try:
        workbook = load_workbook(io.BytesIO(_read_bytes(path)), read_only=True, data_only=True)
    except (BadZipFile, KeyError, OSError) as error:
        raise InputError(f"{path} is not an Excel workbook. Save it again as xlsx or CSV.") from error
    for worksheet in workbook:
        worksheet.reset_dimensions()  # Some programs record a wrong size.
        yield [(number, [_shown(cell) for cell in row]) for number, row in enumerate(worksheet.rows, 1)]


def _shown(cell: Any) -> str:
    """A worksheet's cell as Excel shows it: 7 in the format 000 is 007."""
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).upper()
        case datetime() as value:
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case int(value) if set(cell.number_format) == {"0"}:
            return str(value).zfill(len(cell.number_format))
    return str(cell.value).strip()
