"""`nucleiflow drift`"""

import re
from datetime import datetime
from pathlib import Path

import click
import numpy as np

from nucleiflow.core.tables import column_key, parse_number, read_table
from nucleiflow.drift import MIN_SERIES, find_changes
from nucleiflow.errors import InputError

Cells = dict[int, str]  # by line

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@click.command()
@click.argument("path", metavar="TABLE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("column")
@click.option("--label", metavar="COLUMN", help="The column that names each row.  [default: the first]")
@click.option("--order-by", metavar="COLUMN", help="Sort by this column of numbers or ISO dates first.")
def command(path: Path, column: str, label: str | None, order_by: str | None) -> None:
    """Find lasting changes of level in a COLUMN of a CSV, TSV or xlsx TABLE.

    Rows are read from the top down. Of a cohort.csv, the pooled slides are read in order of arrival.
    """
    table = read_table(path, [column])
    rows = table.rows
    if {"slide", "arrived", "pooled"} <= set(table.columns):
        rows = {line: row for line, row in rows.items() if row["pooled"].casefold() == "true"}
        order_by = order_by or "arrived"
    column, label = (_named(path, table.columns, name) for name in (column, label or table.columns[0]))
    cells = {line: row[column] for line, row in rows.items() if row[column].casefold() not in _MISSING}
    values, lines = _numbers(path, column, cells), list(cells)
    if len(lines) < MIN_SERIES:
        raise InputError(f"{path} has {len(lines)} values of {column}. Finding a change takes {MIN_SERIES}.")
    if order_by:
        order_by = _named(path, table.columns, order_by)
        lines.sort(key=_moments(path, order_by, {line: rows[line][order_by] for line in lines}).__getitem__)

    changes = find_changes(np.array([values[line] for line in lines]))
    for change in changes:
        line = lines[change.began]
        name = rows[line][label] if label != column else ""
        place = f"{name} (line {line})" if name else f"line {line}"
        click.echo(
            f"{change.describe(column)} at {place}; clear after {change.noticed - change.began + 1} values, "
            f"at autoregressive order {change.order}."
        )
    if not changes:
        click.echo(f"No change in the {len(lines):,} values of {column}.")


def _named(path: Path, columns: list[str], name: str) -> str:
    for column in columns:
        if column_key(column) == column_key(name):
            return column
    raise InputError(f"{path} has no column named {name!r}. Choose from: {', '.join(columns)}.")


def _numbers(path: Path, column: str, cells: Cells) -> dict[int, float]:
    """1,234 is a decimal only in a column with other decimal commas, and there 1.234 is not one."""
    has_decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells.values())
    numbers = {}
    for line, cell in cells.items():
        number = parse_number(cell)
        if number is None or (_THOUSANDS.fullmatch(cell) and ("," in cell) != has_decimal_commas):
            raise InputError(
                f"{path}, line {line}: {column} is {cell!r}. "
                "Write it with a decimal point and no unit or thousands separator, or leave it empty."
            )
        numbers[line] = number
    return numbers


def _moments(path: Path, column: str, cells: Cells) -> dict[int, float]:
    if all(parse_number(cell) is not None for cell in cells.values()):
        return _numbers(path, column, cells)
    moments = {}
    for line, cell in cells.items():
        try:
            moments[line] = datetime.fromisoformat(cell).timestamp()
        except ValueError as error:
            raise InputError(
                f"{path}, line {line}: {column} is {cell!r}. Use numbers, or dates such as 2025-01-31."
            ) from error
    return moments
