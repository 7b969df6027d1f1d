"""Which columns of the sample sheet the cohort's page shows, and how they divide the slides."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nucleiflow.core.tables import find_column
from nucleiflow.report.privacy import is_identifying

Groups = dict[str, np.ndarray]
"""The slides' indices, by their value in a column."""

_MAX_GROUPS, _MAX_GROUPINGS = 12, 4
_EMPTY = "(empty)"


def groupings(
    rows: Sequence[Mapping[str, Any]], sheet_columns: Sequence[str], group_by: str | None
) -> dict[str, Groups]:
    """The ways to compare the slides.

    Args:
        rows: The pooled slides.
        sheet_columns: Each is offered if it makes a few groups and identifies nobody.
        group_by: The column that the user asked for. It comes first, whatever it holds.

    Returns:
        The groups of each column. If there is none, one group of all slides under an empty name.
    """
    first = find_column(group_by, sheet_columns) if group_by else None
    values = {column: [row.get(column) or _EMPTY for row in rows] for column in sheet_columns}
    offered = [column for column in sheet_columns if column == first or _divides(column, values[column])]
    offered.sort(key=lambda column: column != first)
    found = {column: _groups(values[column]) for column in offered[:_MAX_GROUPINGS]}
    return found or {"": {"All slides": np.arange(len(rows))}}


def _divides(column: str, values: list[str]) -> bool:
    counts = Counter(values)
    singles_out = any(count == 1 for value, count in counts.items() if value != _EMPTY)
    return 1 < len(counts) <= _MAX_GROUPS and not singles_out and not is_identifying(column, counts)


def _groups(values: list[str]) -> Groups:
    counts, cells = Counter(values), np.array(values, object)
    commonest = sorted(value for value, _ in counts.most_common(_MAX_GROUPS))
    groups = {value: np.flatnonzero(cells == value) for value in commonest}
    if len(counts) > _MAX_GROUPS:
        groups["(others)"] = np.setdiff1d(np.arange(len(values)), np.concatenate([*groups.values()]))
    return groups
