"""The map of a slide: one byte for each 8 um cell, with a bit for each thing that is there."""

from collections.abc import Iterator

import numpy as np

from nucleiflow.boxes import blocks, scaled, within
from nucleiflow.grid import ANALYSIS_MPP, Box, Grid

CELL_PX = 16  # analysis pixels
CELL_UM = CELL_PX * ANALYSIS_MPP
CELL_MM2 = (CELL_UM / 1000) ** 2
BLOCK_CELLS = 128

TISSUE, INK, PADDING, GREY_TEXTURE, FOLD, BLURRED, DAMAGED, EXCLUDED = (1 << bit for bit in range(8))
LEFT_OUT = DAMAGED | EXCLUDED  # EXCLUDED is tissue of which the annotations leave no pixel
VALUES = np.arange(256, dtype=np.uint8)


def cells_under(window: Box) -> Box:
    return scaled(window, 1 / CELL_PX)


def is_analysed(cells: np.ndarray = VALUES) -> np.ndarray:
    return cells & (TISSUE | LEFT_OUT) == TISSUE


def analysed_pixels(cells: np.ndarray, window: Box) -> np.ndarray:
    """Which pixels of an analysis window, all on the slide, lie in analysed cells."""
    under = cells_under(window)
    pixels = is_analysed(cells[under.slices]).repeat(CELL_PX, 1).repeat(CELL_PX, 0)
    return pixels[within(window, scaled(under, CELL_PX))]


def occupied_blocks(cells: np.ndarray) -> Iterator[Box]:
    """The blocks of the map that are not all glass."""
    return (block for block in blocks(Box(0, 0, *cells.shape), BLOCK_CELLS) if cells[block.slices].any())


def area_by_value(cells: np.ndarray, grid: Grid) -> np.ndarray:
    """The mm2 that each of the 256 values covers. Cells cut by the slide's edge count in part."""
    heights = np.clip(grid.height_px * grid.mpp_y / CELL_UM - np.arange(cells.shape[0]), 0, 1)
    widths = np.clip(grid.width_px * grid.mpp_x / CELL_UM - np.arange(cells.shape[1]), 0, 1)
    areas = np.zeros(256)
    for rows, columns in (block.slices for block in occupied_blocks(cells)):
        areas += np.bincount(
            cells[rows, columns].ravel(), np.outer(heights[rows], widths[columns]).ravel(), 256
        )
    return areas * CELL_MM2


def has(bits: int, cells: np.ndarray = VALUES) -> np.ndarray:
    return cells & bits != 0
