"""Turns a slide's pixels into what the ensemble's members see."""

import cv2
import numpy as np

from nucleiflow.core.grid import Grid
from nucleiflow.segmentation.filters import smoothed
from nucleiflow.segmentation.members import Patch
from nucleiflow.segmentation.signal import local_contrast, member_signal
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.lookup import stain_lookup
from nucleiflow.stain.reinhard import StainStatistics

MIRRORED_PX = 8
COARSE_SCAN_MPP, COLOUR_SMOOTHING_UM = 0.35, 0.6


def evened_colour(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    """Smooths the colour of `rgb` but not its brightness, if `grid` is that of a 20x or coarser scan.

    In such scans, fine colour detail comes more from the file's compression than from the tissue.
    """
    return rgb if min(grid.mpp_y, grid.mpp_x) < COARSE_SCAN_MPP else smoothed_colour(rgb)


def smoothed_colour(rgb: np.ndarray) -> np.ndarray:
    """`rgb`, on the analysis grid, with its colour smoothed but not its brightness."""
    sharp = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    evened = smoothed(sharp, COLOUR_SMOOTHING_UM)
    cv2.mixChannels([sharp], [evened], [0, 0])
    return cv2.cvtColor(evened, cv2.COLOR_YCrCb2RGB)


class Preparation:
    """Makes patches of one slide.

    Args:
        stain: The slide's colours.
        recipe: How the stains are mixed into the nuclear signal, and how that is scaled.
        stride_px: The sides of patches are multiples of it.
    """

    def __init__(self, stain: StainStatistics, recipe: Recipe, stride_px: int = MIRRORED_PX) -> None:
        self._stain, self._recipe, self._stride_px = stain, recipe, stride_px
        self._lookup = stain_lookup(stain, (1.0, recipe.eosin_weight, recipe.residual_weight))

    def patch(self, rgb: np.ndarray, analysed: np.ndarray, origin: tuple[int, int] = (0, 0)) -> Patch:
        """A patch with a mirrored margin, which is not analysed, so that no stage meets the array's edge.

        Args:
            rgb: uint8 pixels of the analysis grid, after `evened_colour`.
            analysed: Which of them are analysed.
            origin: The row and column of their first on the analysis grid.
        """
        rows, columns = (
            (MIRRORED_PX, MIRRORED_PX + -(side + 2 * MIRRORED_PX) % self._stride_px)
            for side in analysed.shape
        )
        rgb = cv2.copyMakeBorder(rgb, *rows, *columns, cv2.BORDER_REFLECT)
        analysed = np.pad(analysed, (rows, columns))
        haematoxylin = self._lookup(rgb)
        contrast = local_contrast(haematoxylin, analysed, self._recipe)
        signal = member_signal(contrast, self._recipe)
        corner = origin[0] - MIRRORED_PX, origin[1] - MIRRORED_PX
        return Patch(rgb, analysed, self._stain, haematoxylin, contrast, signal, corner)
