"""nuclei.csv."""

import numpy as np
import pyarrow as pa

from nucleiflow.export.text import all_bytes, format_rows, join
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.tables import as_text

HEADER = (",".join(COLUMNS) + "\n").encode()

# The catalogue puts text last.
_NUMBERS = [column for column in COLUMNS.values() if column.kind != "string"]
_TEXTS = list(COLUMNS)[len(_NUMBERS) :]


def csv_rows(table: pa.Table) -> pa.Buffer:
    values = np.array([table[column.name].to_numpy() for column in _NUMBERS], np.float64)
    prefixes = [""] + [","] * (len(_NUMBERS) - 1)
    numbers = format_rows(values, [column.decimals for column in _NUMBERS], prefixes)
    return all_bytes(join(numbers, *(_cells(table[name]) for name in _TEXTS), b"\n"))


def _cells(column: pa.ChunkedArray) -> pa.Array:
    """Each text after a comma."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    cells = [f",{_quoted(text)}".encode() for text in coded.dictionary.to_pylist()]
    return pa.array(cells, pa.large_binary()).take(coded.indices)


def _quoted(text: str | None) -> str:
    return '"' + as_text(text).replace('"', '""') + '"' if text else ""
