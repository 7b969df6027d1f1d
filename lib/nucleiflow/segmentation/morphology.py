"""Morphological pooling (after Czakon et al. 2015).

Grey-level morphology commutes with thresholding. So cleaning the summed votes once equals cleaning
every member's mask and summing those, wherever the masks are nested, as thresholds' masks are.
"""

import cv2
import numpy as np

from nucleiflow.segmentation.ensemble import weighted_mean
from nucleiflow.segmentation.filters import disc, to_px
from nucleiflow.settings.segmentation import Recipe

DIRECTIONS = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]


def pool(votes: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Fills the holes in the uint8 `votes`, cleans them at each radius of `recipe`, and takes the mean."""
    filled = filled_holes(votes, to_px(recipe.hole_reach_um))
    return weighted_mean([(1, _cleaned(filled, to_px(radius))) for radius in recipe.cleaning_radii_um])


def _cleaned(votes: np.ndarray, radius_px: int) -> np.ndarray:
    if radius_px == 0:
        return votes
    closed = cv2.morphologyEx(votes, cv2.MORPH_CLOSE, disc(radius_px // 2))
    return cv2.morphologyEx(closed, cv2.MORPH_OPEN, disc(radius_px))


def filled_holes(votes: np.ndarray, reach_px: int) -> np.ndarray:
    """Raises each pixel to the lowest of the maxima along eight rays from it.

    Unlike a flood fill this has a bounded reach, and it fills a rim that has a small gap.

    Args:
        votes: Any uint8 image.
        reach_px: The rays' length. At 0 nothing changes.
    """
    if reach_px == 0:
        return votes
    filled = np.full_like(votes, 255)
    for dy, dx in DIRECTIONS:
        steps = np.arange(round(reach_px / np.hypot(dy, dx)) + 1)
        ray = np.zeros((2 * reach_px + 1, 2 * reach_px + 1), np.uint8)
        ray[reach_px + dy * steps, reach_px + dx * steps] = 1
        np.minimum(filled, cv2.dilate(votes, ray), out=filled)
    return filled
