"""How much plain brown there is: DAB above what background staining gives, times its area."""

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.stain.density import Dyes, Glass, density_table

BACKGROUND_OD = 0.2
_STEP_PX = 3


def brown_in_pixels(rgb: np.ndarray, counted: np.ndarray, glass: Glass, dyes: Dyes) -> float:
    """In OD um2.

    Args:
        rgb: uint8 pixels of the analysis grid.
        counted: Which of them count.
        glass: The colour of the slide's glass.
        dyes: The second is DAB.
    """
    some = np.s_[_STEP_PX // 2 :: _STEP_PX, _STEP_PX // 2 :: _STEP_PX]
    if not counted[some].any():
        return 0.0
    table = np.ascontiguousarray((density_table(glass).T * dyes.unmix[:, 1])[None], np.float32)
    red, green, blue = cv2.split(cv2.LUT(np.ascontiguousarray(rgb[some]), table))
    return brown_in((red + green + blue)[counted[some]], (_STEP_PX * ANALYSIS_MPP) ** 2)


def brown_in(dab_od: np.ndarray, area_um2: np.ndarray | float) -> float:
    """In OD um2, of places that each have a `dab_od` and an `area_um2`."""
    return float(((dab_od - BACKGROUND_OD).clip(0) * area_um2).sum(dtype=float))
