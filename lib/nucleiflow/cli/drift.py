"""`nucleiflow drift`"""

import re
from collections import defaultdict
from datetime import UTC
from pathlib import Path

import click
import numpy as np

from nucleiflow.core.dates import DatesError, is_date, parse_dates
from nucleiflow.core.tables import Table, column_key, find_column, parse_number, read_table
from nucleiflow.drift import ARRIVED, MIN_SERIES, TimeOrder, find_changes, stain_type_of
from nucleiflow.drift.order import MISSING
from nucleiflow.errors import InputError

Cells = dict[int, str]  # by line

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@click.command()
@click.argument("path", metavar="TABLE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("column")
@click.option("--label", metavar="COLUMN", help="The column that names each row.  [default: the first]")
@click.option("--order-by", metavar="COLUMN", help="Sort by this column of numbers or dates first.")
def command(path: Path, column: str, label: str | None, order_by: str | None) -> None:
    """Find lasting changes of level in a COLUMN of a CSV, TSV or xlsx TABLE.

    Rows are read from the top down. Of a cohort.csv, the pooled slides are read in the report's time order,
    and each type of stain by itself.
    """
    table = read_table(path, [column])
    rows, is_cohort = table.rows, {"slide", ARRIVED, "pooled"} <= set(table.columns)
    column, label = (_named(path, table.columns, name) for name in (column, label or table.columns[0]))
    order_by = order_by and _named(path, table.columns, order_by)
    cells = {
        line: cell for line, cell in _filled(table, column).items() if not is_cohort or _is_pooled(rows[line])
    }
    values = _numbers(path, column, cells)
    if len(values) < MIN_SERIES:
        raise InputError(f"{path} has {len(values)} values of {column}. Finding a change takes {MIN_SERIES}.")

    by_stain = defaultdict[str, dict[int, float]](dict)
    for line, value in values.items():
        by_stain[stain_type_of(rows[line]) if is_cohort else ""][line] = value
    for stain, own in sorted(by_stain.items()):
        if len(by_stain) > 1:
            click.echo(f"Slides of stain_type {stain}:")
        if len(own) < MIN_SERIES:
            click.echo(f"There are {len(own)} values of {column}. Finding a change takes {MIN_SERIES}.")
        else:
            _print_changes(path, table, own, column, label, order_by, stain)


def _print_changes(
    path: Path,
    table: Table,
    values: dict[int, float],
    column: str,
    label: str,
    order_by: str | None,
    stain: str,
) -> None:
    """For these `values`, by line. `stain` is empty unless the table is a cohort's."""
    rows = table.rows
    if stain and (not order_by or all(map(is_date, _filled(table, order_by).values()))):
        order = _cohort_orders(path, table, order_by)[stain]
        for note in order.notes:
            click.echo(note)
        if not order.can_show_change:
            return
        times = {row["line"]: float(batch) for row, batch in zip(order.rows, order.batches, strict=True)}
    elif order_by:
        times = _moments(path, order_by, {line: rows[line][order_by] for line in values})
    else:
        times = {line: line for line in values}
    lines = sorted(times, key=times.__getitem__)
    series = np.array([values.get(line, np.nan) for line in lines])
    batches = np.unique([times[line] for line in lines], return_inverse=True)[1]
    if not batches.any():
        click.echo(f"No time order, so drift was not looked for: every row has the same {order_by}.")
        return

    changes = find_changes(series, batches)
    for change in changes:
        line = lines[change.began]
        name = rows[line][label] if label != column else ""
        place = f"{name} (line {line})" if name else f"line {line}"
        if others := np.count_nonzero(batches == batches[change.began]) - 1:
            place = f"the batch of {place} and {others:,} more"
        evidence = np.isfinite(series[change.began : change.noticed + 1]).sum()
        click.echo(
            f"{change.describe(column)} at {place}; clear after {evidence} values, "
            f"at autoregressive order {change.order}."
        )
    if not changes:
        click.echo(f"No change in the {np.isfinite(series).sum():,} values of {column}.")


def _filled(table: Table, column: str) -> Cells:
    return {line: row[column] for line, row in table.rows.items() if row[column].casefold() not in MISSING}


def _is_pooled(row: dict[str, str]) -> bool:
    return row["pooled"].casefold() == "true"


def _cohort_orders(path: Path, table: Table, order_by: str | None) -> dict[str, TimeOrder]:
    """The orders that the report has, unless `order_by` names another column of dates."""
    from nucleiflow.cohort.records.folder import OutputFolder
    from nucleiflow.cohort.records.registry import Registry
    from nucleiflow.cohort.records.table import FIRST_COLUMNS, LAST_COLUMNS

    columns = [column for column in table.columns if column not in (*FIRST_COLUMNS, *LAST_COLUMNS)]
    if order_by:
        _moments(path, order_by, _filled(table, order_by))  # A column that was asked for gets no stand-in.
    elif registry := Registry.read(OutputFolder(path.parent).registry):
        named = registry.settings.get("report", {}).get("date_column")
        order_by = named and (find_column(named, columns) or named)
    rows = [row | {"line": line, "pooled": _is_pooled(row)} for line, row in table.rows.items()]
    try:
        return TimeOrder.by_stain(rows, columns, order_by)
    except DatesError as error:
        raise InputError(f"{path}: {ARRIVED} {error}. Use the table as the run wrote it.") from error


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
    try:
        moments = parse_dates(cells)
    except DatesError as error:
        cell = (
            f", line {error.key}: {column} is {cells[error.key]!r}, which"
            if error.key in cells
            else f": {column}"
        )
        raise InputError(f"{path}{cell} {error}. Use numbers, or dates such as 2025-01-31.") from error
    return {line: one.replace(tzinfo=one.tzinfo or UTC).timestamp() for line, one in moments.items()}
