"""Excel workbooks as lines of text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from nucleiflow.core.user_files import read_bytes
from nucleiflow.errors import InputError

MAX_UNPACKED_MB = 100
MAX_CELLS = 5_000_000  # Gaps count too: one far-off cell makes a tiny file a vast table.


@dataclass
class Worksheet:
    """One tab of a workbook."""

    title: str
    lines: list[tuple[int, list[str]]] = field(default_factory=list)
    """Each row's number, and its cells as Excel shows them. Empty rows are left out."""
    uncalculated: dict[str, int] = field(default_factory=dict)
    """The row of each formula that has no saved value, by its address, such as B2."""


def read_worksheets(path: Path) -> Iterator[Worksheet]:
    """The worksheets of the xlsx file at `path`, each read only when it is asked for."""
    from openpyxl import load_workbook

    content = read_bytes(path)
    with _explained(path):
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MB * 1e6:
                raise _too_large(path, f"unpacks to over {MAX_UNPACKED_MB} MB")
            index = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("/workbook.xml"))
        # Scripts cannot calculate. They save 0 or nothing for a formula, and ask Excel to do it.
        awaits_excel = bool(re.search(rb'fullCalcOnLoad="(1|true)"', index))
        # openpyxl gives a cell's value or its formula, never both.
        values, formulas = (
            load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        if len(values.sheetnames) < len(re.findall(rb"<(?:\w+:)?sheet ", index)):
            raise ValueError("openpyxl has passed over a missing worksheet")
    for saved, typed in zip(values.worksheets, formulas.worksheets, strict=True):
        with _explained(path):
            worksheet = _worksheet(path, saved, typed, awaits_excel)
        yield worksheet


def _worksheet(path: Path, saved: Any, typed: Any, awaits_excel: bool) -> Worksheet:
    worksheet, count = Worksheet(saved.title), 0
    merged, above = _merged_downwards(saved), dict[int, tuple[int, str]]()
    saved.reset_dimensions()  # Some programs record a wrong size.
    typed.reset_dimensions()
    for number, (cells, sources) in enumerate(zip(saved.rows, typed.rows, strict=True), 1):
        count += len(cells) or 1
        if count > MAX_CELLS:
            raise _too_large(path, f"spans over {MAX_CELLS:,} cells")
        if any(shown := [_shown(cell) for cell in cells]):
            above = {column: merge for column, merge in above.items() if merge[0] >= number}
            for column, last_row in merged.get(number, ()):
                above[column] = last_row, shown[column] if column < len(shown) else ""
            for column, (_, text) in above.items():
                shown[column : column + 1] = [*[""] * (column - len(shown)), text]
            worksheet.lines.append((number, shown))
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and _lacks_value(cell, awaits_excel):
                worksheet.uncalculated[cell.coordinate] = number
    return worksheet


def _merged_downwards(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By their first row, the column and last row of cells that span rows. Only the first holds the value."""
    from openpyxl.utils import range_boundaries

    merged: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as source:  # Read-only worksheets do not tell.
        for span in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read()):
            column, first_row, _, last_row = range_boundaries(span.decode())
            merged.setdefault(first_row, []).append((column - 1, last_row))
    return merged


def _lacks_value(cell: Any, awaits_excel: bool) -> bool:
    if awaits_excel:
        return cell.value in (None, 0)
    return cell.value is None and cell.data_type != "str"  # A formula may well give empty text.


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


def _too_large(path: Path, how: str) -> InputError:
    return InputError(f"{path} {how}. Copy the table alone to a new workbook, or save it as CSV.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which are not read.
            yield
    except InputError:
        raise
    except Exception as error:  # Zip, zlib, XML and openpyxl each fail in ways of their own.
        raise InputError(
            f"{path} is damaged, protected by a password or not an Excel workbook. "
            "Save it again as xlsx or CSV."
        ) from error
