"""`nucleiflow drift`"""

from datetime import datetime
from pathlib import Path

import click
import numpy as np

from nucleiflow.drift import MIN_SERIES, find_changes
from nucleiflow.errors import InputError
from nucleiflow.tables import Table, column_key, parse_number, read_table

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@click.command()
@click.argument("path", metavar="TABLE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("column")
@click.option("--label", metavar="COLUMN", help="The column that names each row.  [default: the first]")
@click.option("--order-by", metavar="COLUMN", help="Sort by this column of numbers or ISO dates first.")
def command(path: Path, column: str, label: str | None, order_by: str | None) -> None:
    """Find lasting changes of level in a COLUMN of a CSV, TSV or xlsx TABLE, read from the top down."""
    table = read_table(path, [column])
    column, label = _named(path, table, column), _named(path, table, label or table.columns[0])
    lines = [line for line, row in table.rows.items() if row[column].casefold() not in _MISSING]
    if order_by:
        lines = _sorted(path, table, lines, _named(path, table, order_by))
    values = np.array([_number(path, table, line, column) for line in lines])
    if len(values) < MIN_SERIES:
        raise InputError(f"{path} has {len(values)} values of {column}. Finding a change takes {MIN_SERIES}.")

    changes = find_changes(values)
    for change in changes:
        line = lines[change.began]
        place = f"line {line}" if label == column else f"{table.rows[line][label]} (line {line})"
        click.echo(
            f"{change.describe(column)} at {place}; clear after {change.noticed - change.began + 1} values, "
            f"at autoregressive order {change.order}."
        )
    if not changes:
        click.echo(f"No change in the {len(values):,} values of {column}.")


def _named(path: Path, table: Table, name: str) -> str:
    for column in table.columns:
        if column_key(column) == column_key(name):
            return column
    raise InputError(f"{path} has no column named {name!r}. Choose from: {', '.join(table.columns)}.")


def _number(path: Path, table: Table, line: int, column: str) -> float:
    cell = table.rows[line][column]
    if (number := parse_number(cell)) is None:
        raise InputError(
            f"{path}, line {line}: {column} is {cell!r}. Make it a plain number, or leave it empty."
        )
    return number


def _sorted(path: Path, table: Table, lines: list[int], column: str) -> list[int]:
    def moment(line: int) -> float:
        cell = table.rows[line][column]
        try:
            return (
                datetime.fromisoformat(cell).timestamp()
                if "-" in cell[1:]
                else _number(path, table, line, column)
            )
        except ValueError as error:
            raise InputError(
                f"{path}, line {line}: {column} is {cell!r}. Write a number, or a date as 2025-01-31."
            ) from error

    return sorted(lines, key=moment)
