"""Sharpness: how much of the contrast over 4 um is already there over 1 um.

The ratio does not depend on how strongly the tissue is stained. It falls to 1/16 as blur grows.
"""

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP, Grid
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.tissue.morphology import grow

ZONE_PX = 64
REACH_ZONES = 2
SAMPLE_STEP = 2  # rows
# Mean squared differences: what a camera's noise gives, and the least contrast that can be judged.
NOISE, LEAST_CONTRAST = 2.0, 12.0


def contrast_sums(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    """Sums the squared differences of green over each block of ZONE_PX.

    Args:
        rgb: uint8 pixels of the analysis grid.
        grid: The slide's grid. On a coarse scan, differences are taken over longer distances.

    Returns:
        int64 (rows, columns, 3): the fine differences, the coarse ones, and the number of each.
    """
    sums = np.zeros((-(-rgb.shape[0] // ZONE_PX), -(-rgb.shape[1] // ZONE_PX), 3), np.int64)
    fine_lag = max(2, round(2 * max(grid.mpp_x, grid.mpp_y) / ANALYSIS_MPP))  # two pixels of a coarse scan
    _add_contrast(np.ascontiguousarray(rgb[..., 1]), fine_lag, 4 * fine_lag, sums)
    return sums


def judge(sums: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Finds the blurred blocks.

    Args:
        sums: From `contrast_sums`, as float32.
        threshold: The sharpness below which tissue is blurred.

    Returns:
        Each block's sharpness, pooled with its neighbours (NaN if featureless), and whether it is blurred.
    """
    pooled = _ratio(cv2.boxFilter(sums, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT))
    own = _ratio(sums)
    blurred = (pooled < threshold) & (np.isnan(own) | (own < 2 * threshold))
    # At the edge of a blurred area sharp neighbours dominate the pool, so a block's own ratio decides.
    return pooled, blurred | (grow(blurred & (own < threshold), 1) & (own < threshold))


def _ratio(sums: np.ndarray) -> np.ndarray:
    fine, coarse, count = np.moveaxis(sums, 2, 0)
    unknown = np.full(fine.shape, np.nan, np.float32)
    return np.divide(
        (fine - NOISE * count).clip(0), coarse, out=unknown, where=coarse > LEAST_CONTRAST * count
    )


@kernel
def _add_contrast(green: np.ndarray, fine_lag: int, coarse_lag: int, sums: np.ndarray) -> None:
    """Adds up squared differences to the right and downwards, on every SAMPLE_STEP-th row.

    Args:
        green: uint8 (h, w).
        fine_lag: The shorter distance, in pixels.
        coarse_lag: The longer.
        sums: int64 (rows, columns, 3), as `contrast_sums` returns it.
    """
    width = green.shape[1] - coarse_lag
    for y in range(0, green.shape[0] - coarse_lag, SAMPLE_STEP):
        for left in range(0, width, ZONE_PX):
            right = min(left + ZONE_PX, width)
            line = green[y, left:right]
            zone = sums[y // ZONE_PX, left // ZONE_PX]
            for index, lag in enumerate((fine_lag, coarse_lag)):
                zone[index] += _squared_distance(line, green[y, left + lag : right + lag])
                zone[index] += _squared_distance(line, green[y + lag, left:right])
            zone[2] += 2 * len(line)


@subkernel
def _squared_distance(a: np.ndarray, b: np.ndarray) -> int:
    """The sum of squared differences of `a` and `b`, both uint8 (n,)."""
    total = np.int32(0)
    for i in range(len(a)):
        difference = np.int32(a[i]) - np.int32(b[i])
        total = np.int32(total + difference * difference)
    return int(total)
