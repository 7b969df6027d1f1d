"""The map of a slide: one byte for each 8 um square, with a bit for each thing that is there."""

from collections.abc import Iterator

import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid

SQUARE_PX = 16  # analysis pixels
SQUARE_UM = SQUARE_PX * ANALYSIS_MPP
SQUARE_MM2 = (SQUARE_UM / 1000) ** 2
BLOCK_SQUARES = 128

TISSUE, INK, PADDING, FRINGE, FOLD, BLURRED, DAMAGED, EXCLUDED = (1 << bit for bit in range(8))
# FRINGE is tissue that is mostly glass: it is searched for nuclei, but adds no area.
LEFT_OUT = DAMAGED | EXCLUDED  # EXCLUDED is tissue of which the annotations leave no pixel
SPOILT = BLURRED | FOLD
VALUES = np.arange(256, dtype=np.uint8)


def squares_under(window: Box) -> Box:
    """The box of squares that covers `window`, which is in analysis pixels."""
    return scaled(window, 1 / SQUARE_PX)


def is_analysed(squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares` are tissue that is not left out. By default, which of the 256 values are."""
    return squares & (TISSUE | LEFT_OUT) == TISSUE


def is_measured(squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares`, or of the 256 values, are analysed and count towards the area."""
    return squares & (TISSUE | LEFT_OUT | FRINGE) == TISSUE


def is_usable(squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares`, or of the 256 values, are measured, in focus and unfolded."""
    return squares & (TISSUE | LEFT_OUT | FRINGE | SPOILT) == TISSUE


def analysed_pixels(squares: np.ndarray, window: Box) -> np.ndarray:
    """Which pixels of an analysis `window`, all on the slide, are analysed on the map `squares`."""
    under = squares_under(window)
    pixels = is_analysed(squares[under.slices]).repeat(SQUARE_PX, 1).repeat(SQUARE_PX, 0)
    return pixels[within(window, scaled(under, SQUARE_PX))]


def squares_at(squares: np.ndarray, points_um: np.ndarray) -> np.ndarray:
    """The values of the map `squares` at (n, 2) `points_um`, each an x and a y."""
    columns, rows = (points_um / SQUARE_UM).astype(int).clip(0, np.subtract(squares.shape[::-1], 1)).T
    return squares[rows, columns]


def block_counts(mask: np.ndarray, side: int) -> np.ndarray:
    """How many true pixels each block of `side` holds in `mask`. The last blocks may be cut short."""
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], side), 0, np.uint16)
    return np.add.reduceat(rows, np.arange(0, mask.shape[1], side), 1, np.uint16)


def occupied_blocks(squares: np.ndarray) -> Iterator[Box]:
    """The blocks of the map `squares` that are not all glass."""
    return (
        block for block in blocks(Box(0, 0, *squares.shape), BLOCK_SQUARES) if squares[block.slices].any()
    )


def area_by_value(squares: np.ndarray, grid: Grid) -> np.ndarray:
    """The mm2 that each of the 256 values covers on the map `squares`.

    Squares cut by the edge of `grid` count in part. Blocks of bare glass are skipped, so the area of the
    value 0 is incomplete.
    """
    heights, widths = shares_on_slide(squares.shape, grid)
    areas = np.zeros(256)
    for rows, columns in (block.slices for block in occupied_blocks(squares)):
        areas += np.bincount(
            squares[rows, columns].ravel(), np.outer(heights[rows], widths[columns]).ravel(), 256
        )
    return areas * SQUARE_MM2


def shares_on_slide(shape: tuple[int, ...], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """How much of each row, and of each column, of a map of `shape` lies on the slide of `grid`."""
    heights = grid.height_px * grid.mpp_y / SQUARE_UM - np.arange(shape[0])
    widths = grid.width_px * grid.mpp_x / SQUARE_UM - np.arange(shape[1])
    return heights.clip(0, 1), widths.clip(0, 1)


def has(bits: int, squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares` have any of `bits`. By default, which of the 256 values do."""
    return squares & bits != 0
