"""Covers the tissue with the tiles that are cheapest to segment.

A tile costs its window: itself and its halo. A fixed lattice would leave slivers that are mostly halo, and
corners that are mostly glass. So the slide is cut into bands, and each band into tiles, wherever that
makes the windows least in all.
"""

import numpy as np

from nucleiflow.core.boxes import overlap, scaled
from nucleiflow.core.grid import Box
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.squares import SQUARE_PX, block_counts, is_analysed

HALO_PX = 172  # about that of the shipped network, with its margins
LEAST_CELL_PX, CELLS_A_SIDE = 128, 16  # Cuts run between cells, of which a tile has at most so many.


def cheapest_tiles(area: AnalysedArea, tile_px: int) -> list[Box]:
    """Tiles that cover `area` once. None needs more memory than a square of side `tile_px` does."""
    step = max(LEAST_CELL_PX, tile_px // CELLS_A_SIDE) // SQUARE_PX
    bands = (is_analysed(area.squares[top : top + step]) for top in range(0, len(area.squares), step))
    occupied = np.vstack([block_counts(band, step) > 0 for band in bands])
    cell_px = step * SQUARE_PX
    cuts = _cut_into_bands(occupied, tile_px / cell_px, 2 * HALO_PX / cell_px)
    slide = Box(0, 0, *area.grid.shape)
    tiles = (overlap(scaled(Box(*cells), cell_px), slide) for cells in cuts[::-1].tolist())
    return list(filter(None, map(area.shrunk, tiles)))


@kernel
def _cut_into_bands(occupied: np.ndarray, side: float, halos: float) -> np.ndarray:
    """The cheapest tiles as int64 (n, 4) boxes of cells, from the last to the first.

    Args:
        occupied: bool (rows, columns), the cells that hold tissue.
        side: That of a square tile, in cells.
        halos: What a window adds to each of a tile's sides, likewise.
    """
    rows, columns = occupied.shape
    costs, tops = np.zeros(rows + 1), np.arange(-1, rows)
    lefts = np.empty((rows + 1, columns + 1), np.int64)
    for bottom in range(1, rows + 1):
        costs[bottom] = np.inf
        firsts, stops = np.full(columns, rows), np.zeros(columns, np.int64)
        for top in range(bottom - 1, max(bottom - int(2 * side), 0) - 1, -1):
            for column in range(columns):
                if occupied[top, column]:
                    firsts[column], stops[column] = top, max(stops[column], top + 1)
            cost, cuts = _cut_band(firsts, stops, (side + halos) ** 2, halos)
            if costs[top] + cost < costs[bottom]:
                costs[bottom], tops[bottom] = costs[top] + cost, top
                for column in range(columns + 1):
                    lefts[bottom, column] = cuts[column]
    tiles, count, bottom = np.empty((occupied.size, 4), np.int64), 0, rows
    while bottom:
        right = columns
        while right:
            left = lefts[bottom, right]
            if left < right:
                for k, edge in enumerate((tops[bottom], left, bottom, right)):
                    tiles[count, k] = edge
                count += 1
            right = min(left, right - 1)
        bottom = int(tops[bottom])
    return tiles[:count]


@subkernel
def _cut_band(firsts: np.ndarray, stops: np.ndarray, room: float, halos: float) -> tuple[float, np.ndarray]:
    """The least cost of one band, and for each cut the one before it; or itself, if it follows glass.

    Args:
        firsts: int64 (columns,), each column's first row of tissue.
        stops: int64 (columns,), the row after its last, or 0 if it has none.
        room: The most cells that a window may have.
        halos: As for `_cut_into_bands`.
    """
    costs, cuts = np.zeros(len(stops) + 1), np.arange(len(stops) + 1)
    for right in range(1, len(costs)):
        first, stop = firsts[right - 1], stops[right - 1]
        costs[right] = np.inf if stop else costs[right - 1]
        for left in range(right - 1, -1 if stop else right, -1):
            first, stop = min(first, firsts[left]), max(stop, stops[left])
            window = (stop - first + halos) * (right - left + halos)
            if window > room:
                break
            if costs[left] + window < costs[right]:
                costs[right], cuts[right] = costs[left] + window, left
    return costs[-1], cuts
