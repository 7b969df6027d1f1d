"""The part of a scan that pictures show. Beyond it, a label or handwriting may name a patient."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import Box
from nucleiflow.core.sampling import values_under
from nucleiflow.tissue.morphology import bounds_of
from nucleiflow.tissue.squares import INK, PADDING, SQUARE_UM, TISSUE, block_counts

CELL_UM = 32.0
MARGIN_UM = 100.0
GAP_UM = 1000.0  # The tissue under a stroke of ink is not on the map.
_CELL_SQUARES = round(CELL_UM / SQUARE_UM)


class Surroundings(NamedTuple):
    """Which `cells` of CELL_UM may be shown."""

    cells: np.ndarray

    @classmethod
    def of(cls, tissue: np.ndarray) -> Self:
        """The cells that are `tissue`, lie in a gap in it, or are within its margin."""
        reach, cells = math.ceil(GAP_UM / 2 / CELL_UM), np.zeros_like(tissue)
        part = bounds_of(tissue).grown(reach).clipped(tissue.shape).slices  # Most of a slide is glass.
        far = _distances(np.pad(tissue[part], reach + 1)) > reach
        closed = _distances(far)[reach + 1 : -reach - 1, reach + 1 : -reach - 1] > reach
        cells[part] = _distances(closed | tissue[part]) <= MARGIN_UM / CELL_UM
        return cls(cells)

    def under(self, bounds_um: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        """Which pixels of a picture may be shown. `values_under` describes its `bounds_um` and `shape`."""
        return values_under(self.cells, CELL_UM, bounds_um, shape)

    def blanked(self, rgb: np.ndarray, bounds_um: ArrayLike, glass: ArrayLike) -> np.ndarray:
        """The picture `rgb` of those `bounds_um`, with the colour of `glass` where it may not be shown."""
        bare = np.tile(np.rint(glass).astype(np.uint8), (1, rgb.shape[1], 1)).repeat(len(rgb), 0)
        return cv2.copyTo(rgb, self.under(bounds_um, rgb.shape[:2]).view(np.uint8), bare)

    def without_writing(self, squares: np.ndarray) -> np.ndarray:
        """The map `squares`, less the ink and black that may not be shown. They could spell out a label."""
        kept = np.where(self.cells, np.uint8(255), ~np.uint8(INK | PADDING))
        kept = kept.repeat(_CELL_SQUARES, 1).repeat(_CELL_SQUARES, 0)
        return squares & kept[: squares.shape[0], : squares.shape[1]]


def tissue_cells(squares: np.ndarray) -> np.ndarray:
    """Which cells of CELL_UM hold any tissue on the map `squares`."""
    cells = np.zeros(scaled(Box(0, 0, *squares.shape), 1 / _CELL_SQUARES).shape, bool)
    tissue = squares & TISSUE
    part = scaled(bounds_of(tissue), 1 / _CELL_SQUARES)
    cells[part.slices] = block_counts(tissue[scaled(part, _CELL_SQUARES).slices], _CELL_SQUARES) > 0
    return cells


def _distances(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
