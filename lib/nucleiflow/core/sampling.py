"""Reading a coarse map of a slide at the pixels of a picture."""

import numpy as np
from numpy.typing import ArrayLike


def values_under(
    cells: np.ndarray, cell_um: float, bounds_um: ArrayLike, shape: tuple[int, ...]
) -> np.ndarray:
    """The value under each pixel's centre, or 0 beyond the map.

    Args:
        cells: The map, which starts at the corner of level 0.
        cell_um: The side of its cells.
        bounds_um: The picture's top, left, bottom and right.
        shape: Its height and width in pixels.
    """
    rows, columns = (
        np.floor((start + (np.arange(count) + 0.5) * (stop - start) / count) / cell_um).astype(int)
        for start, stop, count in zip(*np.reshape(bounds_um, (2, 2)), shape, strict=True)
    )
    on_map = np.outer((rows >= 0) & (rows < cells.shape[0]), (columns >= 0) & (columns < cells.shape[1]))
    return cells.take(rows, 0, mode="clip").take(columns, 1, mode="clip") * on_map
