"""Which columns of the sample sheet the pages show as groups, and how they divide slides or patients."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nucleiflow.core.spelling import folded, spellings
from nucleiflow.core.tables import column_key, find_column
from nucleiflow.report.ordering import in_order
from nucleiflow.report.privacy import is_identifying

Groups = dict[str, np.ndarray]
"""The indices of slides or patients, by their value in a column."""

SEVERAL = "(differs between slides)"
_EMPTY = "(empty)"
_MAX_GROUPS, _MAX_GROUPINGS = 12, 4
_PLAINLY_A_GROUP = re.compile("(.*_)?(group|arm)")


def grouping_columns(
    rows: Sequence[Mapping[str, Any]], columns: Sequence[str], asked: Sequence[str]
) -> list[str]:
    """The columns to group by.

    Args:
        rows: Slides or patients.
        columns: Each is offered if it makes a few groups and identifies nobody.
        asked: Names from the settings. Those columns come first, whatever they hold.
    """
    columns = [column for column in columns if any(row.get(column) for row in rows)]
    first = list(dict.fromkeys(filter(None, (find_column(name, columns) for name in asked))))
    others = [column for column in columns if column not in first and _divides(column, _cells(rows, column))]
    others.sort(key=lambda column: not _PLAINLY_A_GROUP.fullmatch(column_key(column)))
    return first + others[: max(_MAX_GROUPINGS - len(first), 0)]


def groups_of(rows: Sequence[Mapping[str, Any]], column: str) -> Groups:
    """The commonest groups of `rows` by `column`, and the rest as one. With no column, one group of all."""
    if not column:
        return {"All": np.arange(len(rows))}
    values = _cells(rows, column)
    counts, cells = Counter(values), np.array(values, object)
    commonest = {value for value, _ in counts.most_common(_MAX_GROUPS)}
    named = in_order(commonest - {_EMPTY, SEVERAL}) + sorted(commonest & {_EMPTY, SEVERAL})
    groups = {value: np.flatnonzero(cells == value) for value in named}
    if len(counts) > _MAX_GROUPS:
        groups["(others)"] = np.setdiff1d(np.arange(len(values)), np.concatenate([*groups.values()]))
    return groups


def _cells(rows: Sequence[Mapping[str, Any]], column: str) -> list[str]:
    cells = [row.get(column) or _EMPTY for row in rows]
    usual = spellings(cells)
    return [usual[folded(cell)] for cell in cells]


def _divides(column: str, values: list[str]) -> bool:
    counts = Counter(values)
    named = [count for value, count in counts.items() if value not in (_EMPTY, SEVERAL)]
    is_shared = len(counts) > 1 and 1 not in named
    is_group = is_shared or bool(_PLAINLY_A_GROUP.fullmatch(column_key(column)))
    return bool(named) and is_group and len(counts) <= _MAX_GROUPS and not is_identifying(column, counts)
