"""Sharpness: how much of the contrast over 4 um is already there over 1 um.

The ratio does not depend on how strongly the tissue is stained. It falls to 1/16 as blur grows. Heavy blur
leaves mostly noise over 1 um, so it is known by how the contrast grows from there.
"""

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP, Grid
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.tissue.morphology import grow, mean_among

ZONE_PX = 64
SUMS = 5
SURROUNDINGS_ZONES = 3
REACH_ZONES = 2 + SURROUNDINGS_ZONES
SAMPLE_STEP = 2  # rows
# Mean squared differences: what a camera's noise gives, and the least contrast that can be judged.
NOISE, LEAST_CONTRAST = 2.0, 12.0
# Of the growth in contrast up to 4 um, what has come by 2 um; and of that across a zone, what has by 4 um.
LEAST_EARLY_SHARE, LEAST_COARSE_SHARE = 0.255, 0.15


def contrast_sums(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    """Sums the squared differences of green over each zone.

    Args:
        rgb: uint8 pixels of the analysis grid.
        grid: The slide's grid. On a coarse scan, differences are taken over longer distances.

    Returns:
        int64 (rows, columns, SUMS): the differences over 1, 2 and 4 um, those between any two pixels of a
        row of the zone, and the number of each.
    """
    sums = np.zeros((-(-rgb.shape[0] // ZONE_PX), -(-rgb.shape[1] // ZONE_PX), SUMS), np.int64)
    fine_lag = max(2, round(2 * max(grid.mpp_x, grid.mpp_y) / ANALYSIS_MPP))  # two pixels of a coarse scan
    _add_contrast(np.ascontiguousarray(rgb[..., 1]), fine_lag, sums)
    return sums


def judge(sums: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Finds the blurred zones.

    Args:
        sums: From `contrast_sums`, as float32.
        threshold: The sharpness below which tissue is blurred.

    Returns:
        Each zone's sharpness, pooled with its neighbours (NaN if featureless), and whether it is blurred.
    """
    around = cv2.boxFilter(sums, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    pooled, own = _ratio(around), _ratio(sums)
    blurred = (pooled < threshold) & (np.isnan(own) | (own < 2 * threshold))
    if threshold:
        blurred |= _is_washed_out(around)
    # At the edge of a blurred area sharp neighbours dominate the pool, so a zone's own ratio decides.
    soft = (own < threshold) | (_is_washed_out(sums) & (threshold > 0))
    blurred |= grow(blurred & soft, 1) & soft
    # A featureless place, such as colloid or a fat cell, is as sharp as its surroundings.
    judged = blurred | np.isfinite(own)
    return pooled, blurred | (~judged & (mean_among(blurred, judged, SURROUNDINGS_ZONES) > 0.5))


def _ratio(sums: np.ndarray) -> np.ndarray:
    fine, _, coarse, _, count = np.moveaxis(sums, 2, 0)
    unknown = np.full(fine.shape, np.nan, np.float32)
    return np.divide(
        (fine - NOISE * count).clip(0), coarse, out=unknown, where=coarse > LEAST_CONTRAST * count
    )


def _is_washed_out(sums: np.ndarray) -> np.ndarray:
    """Noise adds the same at every distance, so taking off the fine differences removes it."""
    fine, count = sums[..., 0], sums[..., 4]
    middle, coarse, broad = (sums[..., index] - fine for index in (1, 2, 3))
    least = LEAST_CONTRAST * count
    return ((coarse > least) & (middle < LEAST_EARLY_SHARE * coarse)) | (
        (broad > least) & (coarse < LEAST_COARSE_SHARE * broad)
    )


@kernel
def _add_contrast(green: np.ndarray, fine_lag: int, sums: np.ndarray) -> None:
    """Adds up squared differences to the right and downwards, on every SAMPLE_STEP-th row.

    Args:
        green: uint8 (h, w).
        fine_lag: The shortest distance, in pixels.
        sums: int64 (rows, columns, SUMS), as `contrast_sums` returns it.
    """
    width = green.shape[1] - 4 * fine_lag
    for y in range(0, green.shape[0] - 4 * fine_lag, SAMPLE_STEP):
        for left in range(0, width, ZONE_PX):
            right = min(left + ZONE_PX, width)
            line = green[y, left:right]
            zone = sums[y // ZONE_PX, left // ZONE_PX]
            for index, lag in enumerate((fine_lag, 2 * fine_lag, 4 * fine_lag)):
                zone[index] += _squared_distance(line, green[y, left + lag : right + lag])
                zone[index] += _squared_distance(line, green[y + lag, left:right])
            zone[3] += 4 * _squared_deviation(line)
            zone[4] += 2 * len(line)


@subkernel
def _squared_distance(a: np.ndarray, b: np.ndarray) -> int:
    """The sum of squared differences of `a` and `b`, both uint8 (n,)."""
    total = np.int32(0)
    for i in range(len(a)):
        difference = np.int32(a[i]) - np.int32(b[i])
        total = np.int32(total + difference * difference)
    return int(total)


@subkernel
def _squared_deviation(line: np.ndarray) -> int:
    """The sum of squared differences of `line`, uint8 (n,), from its mean."""
    total, squares = np.int32(0), np.int32(0)
    for i in range(len(line)):
        level = np.int32(line[i])
        total, squares = np.int32(total + level), np.int32(squares + level * level)
    return int(squares) - int(total) ** 2 // len(line)
