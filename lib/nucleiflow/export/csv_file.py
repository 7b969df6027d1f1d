"""nuclei.csv."""

from collections.abc import Sequence
from itertools import groupby

import pyarrow as pa

from nucleiflow.core.tables import as_text, csv_line, quoted
from nucleiflow.export.text import all_bytes, format_columns, join
from nucleiflow.features.catalogue import Column


def csv_header(columns: Sequence[Column]) -> bytes:
    """The first line of a file with these `columns`."""
    return csv_line(column.name for column in columns).encode()


def csv_rows(columns: Sequence[Column], table: pa.Table) -> pa.Buffer:
    """A line for each row of `table`, with its `columns` in order. Text is always quoted, unless empty."""
    pieces: list[pa.Array] = []
    for is_text, neighbours in groupby(columns, lambda column: column.kind == "string"):
        run = list(neighbours)
        commas = ["," if pieces else ""] + [","] * (len(run) - 1)
        if is_text:
            pieces += [_cells(table[column.name], comma) for column, comma in zip(run, commas, strict=True)]
        else:
            pieces.append(format_columns(table, run, commas))
    return all_bytes(join(*pieces, b"\n"))


def _cells(texts: pa.ChunkedArray, prefix: str) -> pa.Array:
    coded = texts.combine_chunks().dictionary_encode(null_encoding="encode")
    cells = [prefix + (quoted(as_text(text)) if text else "") for text in coded.dictionary.to_pylist()]
    return pa.array([cell.encode() for cell in cells], pa.large_binary()).take(coded.indices)
