"""Nuclei as one CSV file, whose flags R reads as logical."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from nucleiflow.export.csv_file import csv_header, csv_rows
from nucleiflow.export.joined import Joined
from nucleiflow.features.catalogue import ANY_COLUMN, Column


def write_csv(path: Path, nuclei: Joined) -> None:
    """Writes the `nuclei` to `path`."""
    columns = [_column(field, field.name in nuclei.sheet) for field in nuclei.schema]
    with path.open("wb") as file:
        file.write(csv_header(columns))
        for table in nuclei.batches():
            cells = [_cells(table[column.name], column) for column in columns]
            file.write(csv_rows(columns, pa.table(cells, names=table.column_names)))


def _column(field: pa.Field, is_from_sheet: bool) -> Column:
    if is_from_sheet or field.type in (pa.string(), pa.bool_()):
        return Column(field.name, "", "", 0, "string")
    return ANY_COLUMN.get(field.name) or Column(field.name, "", "", 0 if field.type == pa.int64() else 3)


def _cells(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    if values.type == pa.bool_():
        return pc.if_else(values, "TRUE", "FALSE")
    return values.cast(pa.string()) if column.kind == "string" else values
