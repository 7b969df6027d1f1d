"""Tables of points: our own in level-0 pixels, and those that QuPath's points tool saves."""

import math
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from nucleiflow.core.tables import as_typed, column_key, parse_number, read_table, writable
from nucleiflow.errors import InputError

# For each meaning, the first of these headings that a table has is used.
_X = ("x_px", "x")
_TYPE = ("type", "cell_type", "class", "classification", "name")
_OWNER = ("image", "slide")
_CONTROLS = re.compile(r"[\x01-\x1f\x7f-\x9f]")


class TablePoint(NamedTuple):
    """One row."""

    line: int
    owner: str  # its image or slide; empty if the table does not say
    x_px: float
    y_px: float
    type_name: str  # empty for a point without one
    colour: str  # as QuPath packs it into one integer, or empty


class PointTable(NamedTuple):
    points: list[TablePoint]
    is_qupaths: bool
    """Its columns are x and y, which count from the slide's bounds, and not x_px and y_px."""


def read_point_table(path: Path) -> PointTable:
    """The points in the CSV, TSV or workbook at `path`. Raises InputError if a row is not one."""
    table = read_table(path, _X, lambda heading: "x" in column_key(heading).split("_"))
    headings = {column_key(heading): heading for heading in table.columns}
    x, kind, owner, colour = (
        next((headings[key] for key in keys if key in headings), "")
        for keys in (_X, _TYPE, _OWNER, ["color"])
    )
    y_key = column_key(x).replace("x", "y", 1)
    if y_key not in headings:
        raise InputError(f"{path} has no column named {y_key!r}. Add it to the header row.")
    points = [
        TablePoint(
            line,
            as_typed(row.get(owner, "")),
            _coordinate(path, line, x, row),
            _coordinate(path, line, headings[y_key], row),
            tidy_name(as_typed(row.get(kind, ""))),
            row.get(colour, ""),
        )
        for line, row in table.rows.items()
    ]
    return PointTable(points, is_qupaths=y_key == "y")


def tidy_name(name: str) -> str:
    """A type's `name` on one line, with single spaces, and with nothing that a terminal would obey."""
    return " ".join(_CONTROLS.sub(" ", writable(unicodedata.normalize("NFC", name))).split())


def _coordinate(path: Path, line: int, heading: str, row: dict[str, str]) -> float:
    value = parse_number(row[heading])
    if value is None or not math.isfinite(value):
        raise InputError(f"{path}, line {line}: {heading} is {row[heading]!r}. Give a number of pixels.")
    return value
