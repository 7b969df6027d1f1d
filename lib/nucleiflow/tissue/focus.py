"""Sharpness: how much of the contrast over 4 um is already there over 1 um.

The ratio does not depend on how strongly the tissue is stained. It falls to 1/16 as blur grows.
"""

import cv2
import numpy as np

from nucleiflow.grid import Grid
from nucleiflow.kernel import kernel

PATCH_PX = 64
FINE_LAG_PX, COARSE_LAG_PX = 2, 8
LEAST_CONTRAST = 12.0  # mean squared difference over the coarse lag, below which there is nothing to judge
SAMPLE_STEP = 2
REACH_PATCHES = 1


def contrast_sums(rgb: np.ndarray) -> np.ndarray:
    """(rows, columns, 3): for each patch, the fine and coarse squared differences, and their number."""
    sums = np.zeros((-(-rgb.shape[0] // PATCH_PX), -(-rgb.shape[1] // PATCH_PX), 3), np.int64)
    _add_contrast(np.ascontiguousarray(rgb), sums)
    return sums


def sharpness(sums: np.ndarray, grid: Grid) -> np.ndarray:
    """Each patch's sharpness, pooled with its neighbours; NaN where the picture is featureless."""
    pooled = cv2.boxFilter(
        sums.astype(np.float64), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    fine, coarse, count = np.moveaxis(pooled, 2, 0)
    judged = coarse > LEAST_CONTRAST * count
    # A 10x scan is as sharp as it can be with less fine detail.
    allowance = max(1.0, max(grid.mpp_x, grid.mpp_y) / 0.9)
    return np.divide(fine * allowance, coarse, out=np.full(fine.shape, np.nan), where=judged)


@kernel
def _add_contrast(rgb: np.ndarray, sums: np.ndarray) -> None:
    width = rgb.shape[1] - COARSE_LAG_PX
    for y in range(0, rgb.shape[0] - COARSE_LAG_PX, SAMPLE_STEP):
        for left in range(0, width, PATCH_PX):
            fine = coarse = count = 0
            for x in range(left, min(left + PATCH_PX, width), SAMPLE_STEP):
                here = np.int64(rgb[y, x, 1])
                fine += (rgb[y, x + FINE_LAG_PX, 1] - here) ** 2 + (rgb[y + FINE_LAG_PX, x, 1] - here) ** 2
                coarse += (rgb[y, x + COARSE_LAG_PX, 1] - here) ** 2 + (
                    rgb[y + COARSE_LAG_PX, x, 1] - here
                ) ** 2
                count += 2
            patch = sums[y // PATCH_PX, left // PATCH_PX]
            patch[0] += fine
            patch[1] += coarse
            patch[2] += count
