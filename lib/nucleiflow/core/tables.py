"""Tables as people and spreadsheets save them, and CSV that is safe to open in one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nucleiflow.core.user_files import decode, read_bytes
from nucleiflow.core.workbooks import Worksheet, read_worksheets
from nucleiflow.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

_SEPARATORS = ",;\t|"
_TITLE_LINES = 5  # How far down a misspelt header is looked for.
_END = "end"  # Added as a last line. If it does not come back alone, a quote was left open.
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r'[,"\x00-\x08\n-\x1f\x7f-\x9f\u2028\u2029]')
# Readers cut a cell short at NUL, and UTF-8 has no bytes for half a surrogate pair.
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")

Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """A user's table. `columns` are its headings, as typed."""

    columns: list[str]
    rows: dict[int, dict[str, str]]
    """By line number, without the empty ones. Each cell is text, as typed."""
    encoding: str | None = None
    """What a text file was read as. None for a workbook."""


class _Reading(NamedTuple):
    """One way to see a file: a worksheet, or its text split at one separator."""

    lines: Lines
    encoding: str | None = None
    worksheet: Worksheet | None = None


def writable(text: str) -> str:
    """`text` with U+FFFD in place of each character that a file of text cannot hold."""
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def as_text(cell: str) -> str:
    """`cell` made `writable`, and with a leading apostrophe if a spreadsheet would run it as a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return writable(f"'{cell}" if is_formula and len(cell) > 1 else cell)


def as_typed(cell: str) -> str:
    """A `cell` without the apostrophe that `as_text` gave it."""
    return cell[1:] if cell and as_text(cell[1:]) == cell else cell


def quoted(cell: str) -> str:
    """`cell` within CSV's quotes."""
    return '"' + cell.replace('"', '""') + '"'


def csv_line(row: Iterable[Any]) -> str:
    """One `row` as `csv_text` writes it, with its line end."""
    return (",".join(map(_csv_cell, row)) or '""') + "\n"  # Readers skip a line that has nothing on it.


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """CSV in which no cell can split a row or run as a formula.

    Args:
        rows: The header, then the rest. None is an empty cell, and text goes through `as_text`.
    """
    return "".join(map(csv_line, rows))


def _csv_cell(value: Any) -> str:
    """Before Python 3.13, the csv module leaves a carriage return unquoted unless lines end with one."""
    if isinstance(value, bool):
        return str(value).upper()  # R reads `True` as text.
    if isinstance(value, int | float):
        return str(value)
    text = "" if value is None else as_text(str(value))
    return quoted(text) if _NEEDS_QUOTES.search(text) else text


def parse_number(cell: str) -> float | None:
    """The number in `cell`, which may have a decimal point or comma. None for anything else."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell.strip()) else None


def column_key(name: str) -> str:
    """A heading's `name` in the form that is compared: `Slide Name` and `slide_name` are one column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_column(name: str, sheet_columns: Iterable[str]) -> str | None:
    """The one of `sheet_columns` that a setting's `name` means. A sheet's `status` is `sheet_status` here."""
    by_key = {column_key(column): column for column in sheet_columns}
    return by_key.get(column_key(name)) or by_key.get(column_key(f"sheet_{name}"))


def read_table(
    path: Path, required: Collection[str], is_near_miss: Callable[[str], bool] = lambda heading: False
) -> Table:
    """Reads CSV, TSV or xlsx.

    Args:
        path: A workbook if it ends in .xlsx, else text.
        required: The names of one column. The header is the first row that has any of them.
        is_near_miss: Whether a heading was probably meant as that column, so that the error can name it.

    Raises:
        InputError: If the file cannot be read, or could be read in more than one way.
    """
    wanted, name = {column_key(name) for name in required}, next(iter(required))
    headless: list[str] = []
    overlong = None
    for reading in _readings(path):
        if not (lines := _from_header(reading.lines, wanted)):
            headless += [cell for _, cells in reading.lines[:_TITLE_LINES] for cell in cells]
        elif line := _first_overlong(lines):
            overlong = overlong or line
        else:
            return _table(path, reading._replace(lines=lines))
    if overlong:
        raise InputError(
            f"{path}, line {overlong} has more cells than the header. "
            "Give each column a heading, and put quotes around values that hold the separator."
        )
    close = next(filter(is_near_miss, headless), None)
    remedy = f"If {close!r} is that column, rename it." if close else "Add it to the header row."
    raise InputError(f"{path} has no column named {name!r}. {remedy}")


def _table(path: Path, reading: _Reading) -> Table:
    (header_line, header), *body = reading.lines
    if repeated := [name for name, count in Counter(map(column_key, header)).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    if (worksheet := reading.worksheet) and (
        addresses := [address for address, line in worksheet.uncalculated.items() if line >= header_line]
    ):
        raise InputError(
            f"{path}, cell {addresses[0]} of {worksheet.title!r} is a formula with no saved value. "
            "Open the workbook in Excel or LibreOffice, recalculate and save it, or type the value in."
        )
    rows = {}
    for number, cells in body:
        if any(cells) and cells != header:
            padded = cells + [""] * len(header)
            rows[number] = {name: cell for name, cell in zip(header, padded, strict=False) if name}
    return Table([name for name in header if name], rows, reading.encoding)


def _first_overlong(lines: Lines) -> int | None:
    return next((number for number, cells in lines if any(cells[len(lines[0][1]) :])), None)


def _from_header(lines: Lines, wanted: set[str]) -> Lines:
    for index, (_, cells) in enumerate(lines):
        if wanted.intersection(map(column_key, cells)):
            return lines[index:]
    return []


def _readings(path: Path) -> Iterator[_Reading]:
    if path.suffix.lower() == ".xlsx":
        return (_Reading(worksheet.lines, worksheet=worksheet) for worksheet in read_worksheets(path))
    text, encoding = decode(read_bytes(path))
    return (_Reading(lines, encoding) for lines in _splittings(path, text))


def _splittings(path: Path, text: str) -> Iterator[Lines]:
    """The text split at each separator in turn. Only the right one leaves a column's name whole."""
    text = f"{text}\n{_END}"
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
