"""Folds: long bands with about twice the stain of the tissue on both sides, in the same hue.

Epithelium and lymphoid tissue are darker than their surroundings too, but bluer. A fold along a
section's edge has tissue on one side only.
"""

import cv2
import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import (
    joined_to,
    local_mean,
    mean_among,
    shrink,
    without_gaps,
    without_specks,
)

STEP_SQUARES = 2  # bands are looked for on a coarser map
# On that map: how far to each side the plain tissue lies, and half the least length of the band.
SCALES = ((4, 10), (7, 15), (12, 24), (20, 38))
DIRECTIONS, SPREAD = 8, 12
DENSITY_RATIO, LEAST_EXCESS_OD, HUE_TOLERANCE, LEAST_SHARE_OF_LENGTH = 1.5, 0.12, 0.13, 0.7

_MARGIN = max(map(max, SCALES))


def find_folds(colours: Colours, stained: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Which squares lie in a fold, given their `colours`, and which are `stained` and which are `glass`."""
    density, hue = _density_and_hue(colours, ~glass, 2)
    side_density, side_hue = _density_and_hue(colours, ~glass, 4)
    cutoff = np.zeros_like(density)  # in a band: the least density that counts as fold
    stained_share = local_mean(stained, 4)[::STEP_SQUARES, ::STEP_SQUARES]
    needed = np.maximum(side_density * DENSITY_RATIO, side_density + LEAST_EXCESS_OD)
    needed[stained_share < 0.8] = np.inf  # Beside fat or glass, any strip of tissue would pass for a fold.
    needed, side_hue = np.pad(needed, _MARGIN, constant_values=np.inf), np.pad(side_hue, _MARGIN)
    is_glass = np.pad(shrink(glass, 1)[::STEP_SQUARES, ::STEP_SQUARES], _MARGIN, "edge")
    needed[is_glass], side_hue[is_glass] = 0, 0
    for angle in np.arange(DIRECTIONS) * np.pi / DIRECTIONS:
        along, across = np.array([np.sin(angle), np.cos(angle)]), np.array([np.cos(angle), -np.sin(angle)])
        for distance, half_length in SCALES:
            sides = [distance * across, -distance * across]
            one, other = (_shifted(needed, side) for side in sides)
            band = density > np.maximum(one, other)
            at = np.nonzero(band & (one + other > 0))
            if len(at[0]) <= half_length:
                continue
            tissue_sides = np.count_nonzero([one[at], other[at]], 0)
            least = (one[at] + other[at]) / tissue_sides
            usual_hue = np.add(*(_shifted(side_hue, side)[at] for side in sides)) / tissue_sides
            band[:] = False
            band[at] = np.abs(hue[at] - usual_hue) < HUE_TOLERANCE
            line = np.outer(np.arange(-half_length, half_length + 1, 2), along)
            middle = _count_along(band, line) > LEAST_SHARE_OF_LENGTH * len(line)
            if middle.any():
                core = band & (_count_along(middle, line) > 0)
                cutoff[core] = least[core[at]]
    # Only a band's core has been found, so it is grown over the dense squares that adjoin it.
    nearby = cv2.dilate(cutoff, np.ones((2 * SPREAD + 1,) * 2, np.uint8))
    found = joined_to(cutoff > 0, without_specks((nearby > 0) & (density > 0.92 * nearby), 1))
    found = without_gaps(found, 1)
    return found.repeat(STEP_SQUARES, 0).repeat(STEP_SQUARES, 1)[: stained.shape[0], : stained.shape[1]]


def _density_and_hue(colours: Colours, section: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    red, green = (
        (mean_among(od, section, radius) * section)[::STEP_SQUARES, ::STEP_SQUARES]
        for od in (colours.red, colours.green)
    )
    return green.copy(), red / (green + np.float32(0.01))


def _count_along(mask: np.ndarray, line: np.ndarray) -> np.ndarray:
    padded, count = np.pad(mask.view(np.uint8), _MARGIN), np.zeros(mask.shape, np.uint8)
    for offset in line:
        count += _shifted(padded, offset)
    return count


def _shifted(padded: np.ndarray, offset: np.ndarray) -> np.ndarray:
    y, x = _MARGIN + round(offset[0]), _MARGIN + round(offset[1])
    return padded[y : y + padded.shape[0] - 2 * _MARGIN, x : x + padded.shape[1] - 2 * _MARGIN]
