"""Folds: long bands with about twice the stain of the tissue on both sides, in the same hue.

Epithelium and lymphoid tissue are darker than their surroundings too, but bluer.
"""

import cv2
import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import joined_to, local_mean, without_gaps, without_specks

STEP_SQUARES = 2  # bands are looked for on a coarser map
# On that map: how far to each side the plain tissue lies, and half the least length of the band.
SCALES = ((4, 10), (7, 15), (12, 24), (20, 38))
DIRECTIONS, SPREAD = 8, 12
DENSITY_RATIO, LEAST_EXCESS_OD, HUE_TOLERANCE, LEAST_SHARE_OF_LENGTH = 1.5, 0.12, 0.13, 0.7

_MARGIN = max(map(max, SCALES))


def find_folds(colours: Colours, stained: np.ndarray) -> np.ndarray:
    """Which squares lie in a fold, given their `colours` and the mask of those that are `stained`."""
    density, hue = _density_and_hue(colours, 2)
    side_density, side_hue = _density_and_hue(colours, 4)
    cutoff = np.zeros_like(density)  # in a band: the least density that counts as fold
    # Beside glass, any strip of tissue would pass for a fold.
    side_density[local_mean(stained, 4)[::STEP_SQUARES, ::STEP_SQUARES] < 0.8] = np.inf
    needed = np.maximum(side_density * DENSITY_RATIO, side_density + LEAST_EXCESS_OD)
    needed, side_hue = np.pad(needed, _MARGIN, constant_values=np.inf), np.pad(side_hue, _MARGIN)
    for angle in np.arange(DIRECTIONS) * np.pi / DIRECTIONS:
        along, across = np.array([np.sin(angle), np.cos(angle)]), np.array([np.cos(angle), -np.sin(angle)])
        for distance, half_length in SCALES:
            sides = [distance * across, -distance * across]
            band = np.logical_and(*(density > _shifted(needed, side) for side in sides))
            if np.count_nonzero(band) > half_length:
                band &= (
                    np.abs(hue - np.add(*(_shifted(side_hue, side) for side in sides)) / 2) < HUE_TOLERANCE
                )
                line = np.outer(np.arange(-half_length, half_length + 1, 2), along)
                middle = _count_along(band, line) > LEAST_SHARE_OF_LENGTH * len(line)
                if middle.any():
                    core = band & (_count_along(middle, line) > 0)
                    cutoff[core] = np.add(*(_shifted(needed, side)[core] for side in sides)) / 2
    # Only a band's core has been found, so it is grown over the dense squares that adjoin it.
    nearby = cv2.dilate(cutoff, np.ones((2 * SPREAD + 1,) * 2, np.uint8))
    found = joined_to(cutoff > 0, without_specks((nearby > 0) & (density > 0.92 * nearby), 1))
    found = without_gaps(found, 1)
    return found.repeat(STEP_SQUARES, 0).repeat(STEP_SQUARES, 1)[: stained.shape[0], : stained.shape[1]]


def _density_and_hue(colours: Colours, radius: int) -> tuple[np.ndarray, np.ndarray]:
    red, green = (
        local_mean(od, radius)[::STEP_SQUARES, ::STEP_SQUARES] for od in (colours.red, colours.green)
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
