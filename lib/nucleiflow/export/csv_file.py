"""nuclei.csv."""

import pyarrow as pa

from nucleiflow.core.tables import as_text, quoted
from nucleiflow.export.text import all_bytes, format_columns, join
from nucleiflow.features.catalogue import COLUMNS, NUMERIC

HEADER = (",".join(COLUMNS) + "\n").encode()

_TEXTS = list(COLUMNS)[len(NUMERIC) :]  # The catalogue puts text last.


def csv_rows(table: pa.Table) -> pa.Buffer:
    numbers = format_columns(table, NUMERIC, [""] + [","] * (len(NUMERIC) - 1))
    return all_bytes(join(numbers, *(_cells(table[name]) for name in _TEXTS), b"\n"))


def _cells(column: pa.ChunkedArray) -> pa.Array:
    """Each text after a comma."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    cells = [f",{quoted(as_text(text)) if text else ''}".encode() for text in coded.dictionary.to_pylist()]
    return pa.array(cells, pa.large_binary()).take(coded.indices)
