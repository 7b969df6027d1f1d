"""Finds the points within a disc. A kernel can use this, where SciPy's trees would list every pair first."""

from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import subkernel

BIN_UM = 16.0


class Index(NamedTuple):
    """Points in the raster order of square bins, whose corner is at (0, 0)."""

    x_um: np.ndarray  # float64
    y_um: np.ndarray
    starts: np.ndarray  # int32 (bins + 1,), into the points
    columns: int  # of bins

    @property
    def points_um(self) -> np.ndarray:
        return np.column_stack([self.x_um, self.y_um])


def index_of(points_um: np.ndarray) -> tuple[Index, np.ndarray]:
    """The index of (n, 2) `points_um`, each an x and a y, and the order that it puts them in."""
    column, row = (points_um.clip(0) // BIN_UM).astype(np.int64).T
    columns, rows = int(column.max(initial=0)) + 1, int(row.max(initial=0)) + 1
    bins = row * columns + column
    order = np.argsort(bins, kind="stable")
    starts = np.zeros(rows * columns + 1, np.int32)
    np.add.at(starts, bins + 1, np.int32(1))
    return Index(points_um[order, 0], points_um[order, 1], starts.cumsum(out=starts), columns), order


@subkernel
def near(
    index: Index,
    x_um: float,
    y_um: float,
    radius_um: float,
    first: int,
    found: np.ndarray,
    squared: np.ndarray,
) -> int:
    """Lists the points within a disc, its rim included.

    Args:
        index: The points.
        x_um, y_um, radius_um: The disc.
        first: Points before this one are passed over.
        found: int64 (points + 1,), to hold their indices.
        squared: float64 (points + 1,), to hold the squares of their distances.

    Returns:
        How many there are.
    """
    xs, ys, starts, columns = index
    rows, count = (len(starts) - 1) // columns, 0
    left = min(max(int((x_um - radius_um) / BIN_UM), 0), columns)
    right = min(max(int((x_um + radius_um) / BIN_UM), 0) + 1, columns)
    top, bottom = max(int((y_um - radius_um) / BIN_UM), 0), max(int((y_um + radius_um) / BIN_UM), 0) + 1
    for row in range(top, min(bottom, rows)):
        for j in range(max(starts[row * columns + left], first), starts[row * columns + right]):
            square = (xs[j] - x_um) ** 2 + (ys[j] - y_um) ** 2
            found[count], squared[count] = j, square  # Written in any case, which spares a branch.
            count += square <= radius_um**2
    return count
