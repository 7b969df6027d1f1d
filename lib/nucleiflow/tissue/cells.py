"""The map of a slide: one byte for each 8 um cell, with a bit for each thing that is there."""

from collections.abc import Iterator

import numpy as np

from nucleiflow.boxes import blocks, scaled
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


def cells_per_square(mask: np.ndarray, side: int) -> np.ndarray:
    """How many true cells each square of `side` cells holds."""
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], side), 0, np.uint16)
    return np.add.reduceat(rows, np.arange(0, mask.shape[1], side), 1, np.uint16)
