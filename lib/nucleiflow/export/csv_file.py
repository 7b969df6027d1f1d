"""nuclei.csv and regions.csv."""

import csv
import io
from typing import Any

import pyarrow as pa

from nucleiflow.core.tables import as_text
from nucleiflow.export.text import all_bytes, format_columns, join
from nucleiflow.features.catalogue import COLUMNS, NUMERIC

HEADER = (",".join(COLUMNS) + "\n").encode()

_TEXTS = list(COLUMNS)[len(NUMERIC) :]  # The catalogue puts text last.


def csv_rows(table: pa.Table) -> pa.Buffer:
    numbers = format_columns(table, NUMERIC, [""] + [","] * (len(NUMERIC) - 1))
    return all_bytes(join(numbers, *(_cells(table[name]) for name in _TEXTS), b"\n"))


def csv_text(rows: list[dict[str, Any]]) -> str:
    """A small table whose rows all have the same keys."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for cells in (rows[0], *(row.values() for row in rows)):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _cells(column: pa.ChunkedArray) -> pa.Array:
    """Each text after a comma."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    cells = [f",{_quoted(text)}".encode() for text in coded.dictionary.to_pylist()]
    return pa.array(cells, pa.large_binary()).take(coded.indices)


def _quoted(text: str | None) -> str:
    return '"' + as_text(text).replace('"', '""') + '"' if text else ""
