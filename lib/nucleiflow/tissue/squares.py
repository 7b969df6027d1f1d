"""The map of a slide: one byte for each 8 um square, with a bit for each thing that is there."""

from collections.abc import Iterator

import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid

SQUARE_PX = 16  # analysis pixels
SQUARE_UM = SQUARE_PX * ANALYSIS_MPP
SQUARE_MM2 = (SQUARE_UM / 1000) ** 2
BLOCK_SQUARES = 128

TISSUE, INK, PADDING, GREY_TEXTURE, FOLD, BLURRED, DAMAGED, EXCLUDED = (1 << bit for bit in range(8))
LEFT_OUT = DAMAGED | EXCLUDED  # EXCLUDED is tissue of which the annotations leave no pixel
VALUES = np.arange(256, dtype=np.uint8)


def squares_under(window: Box) -> Box:
    """The box of squares that covers `window`, which is in analysis pixels."""
    return scaled(window, 1 / SQUARE_PX)


def is_analysed(squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares` are tissue that is not left out. By default, which of the 256 values are."""
    return squares & (TISSUE | LEFT_OUT) == TISSUE


def analysed_pixels(squares: np.ndarray, window: Box) -> np.ndarray:
    """Which pixels of an analysis `window`, all on the slide, are analysed on the map `squares`."""
    under = squares_under(window)
    pixels = is_analysed(squares[under.slices]).repeat(SQUARE_PX, 1).repeat(SQUARE_PX, 0)
    return pixels[within(window, scaled(under, SQUARE_PX))]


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
    heights = np.clip(grid.height_px * grid.mpp_y / SQUARE_UM - np.arange(squares.shape[0]), 0, 1)
    widths = np.clip(grid.width_px * grid.mpp_x / SQUARE_UM - np.arange(squares.shape[1]), 0, 1)
    areas = np.zeros(256)
    for rows, columns in (block.slices for block in occupied_blocks(squares)):
        areas += np.bincount(
            squares[rows, columns].ravel(), np.outer(heights[rows], widths[columns]).ravel(), 256
        )
    return areas * SQUARE_MM2


def has(bits: int, squares: np.ndarray = VALUES) -> np.ndarray:
    """Which of `squares` have any of `bits`. By default, which of the 256 values do."""
    return squares & bits != 0
