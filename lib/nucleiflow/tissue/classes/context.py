"""Lends each square the evidence of like squares round it."""

import numpy as np

from nucleiflow.core.kernel import kernel

REACH_SQUARES = 4
_UNLIKE = (
    6.0  # the squared distance for each axis at which a neighbour counts for nothing; 2 is usual in a class
)


def with_context(projected: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A bilateral filter. Classes that are easily confused get a wide view, and a distinct thin layer stays.

    Args:
        projected: (rows, columns, axes): each square's place on a network's axes.
        wanted: The mask of the squares that take part. The others come back as 0.
    """
    pooled = np.zeros(projected.shape, np.float32)
    _bilateral(np.ascontiguousarray(projected, np.float32), np.ascontiguousarray(wanted), _UNLIKE, pooled)
    return pooled


@kernel
def _bilateral(values: np.ndarray, wanted: np.ndarray, unlike: float, out: np.ndarray) -> None:
    rows, columns, axes = values.shape
    for row in range(rows):
        for column in range(columns):
            if not wanted[row, column]:
                continue
            total = 0.0
            for y in range(max(row - REACH_SQUARES, 0), min(row + REACH_SQUARES + 1, rows)):
                for x in range(max(column - REACH_SQUARES, 0), min(column + REACH_SQUARES + 1, columns)):
                    squared = 0.0
                    for axis in range(axes):
                        squared += (values[y, x, axis] - values[row, column, axis]) ** 2
                    weight = wanted[y, x] * max(1 - squared / (unlike * axes), 0) ** 2  # Tukey's
                    total += weight
                    for axis in range(axes):
                        out[row, column, axis] += weight * values[y, x, axis]
            for axis in range(axes):
                out[row, column, axis] /= total
