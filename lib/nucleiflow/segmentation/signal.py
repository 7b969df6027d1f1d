"""The nuclear signal: haematoxylin relative to its surroundings.

Staining varies within a slide, so one threshold can only serve it after the local background is
taken off and the local contrast is divided out. Both reach about 40 analysis pixels.
"""

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.segmentation.filters import disc, smoothed
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.lookup import LEVELS_PER_OD

# `contrast` is BACKGROUND_LEVEL on the local background, and CONTRAST_LEVELS more on the local peaks.
BACKGROUND_LEVEL, CONTRAST_LEVELS = 64, 128
COARSE_PX = 4
STRIP_ROWS = 16  # coarse ones
NEAR_UM, WIDE_UM, PEAK_RADIUS_UM = 4.0, 5.0, 10.0


def local_contrast(haematoxylin: np.ndarray, analysed: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Haematoxylin less its local background, over the local contrast.

    Args:
        haematoxylin: uint8, from `StainLookup`. Its sides are multiples of COARSE_PX.
        analysed: The pixels that count towards the background and the peaks.
        recipe: The smoothing, the kind of background and the least contrast.

    Returns:
        uint8: BACKGROUND_LEVEL on the background, and up to about CONTRAST_LEVELS more on the peaks.
    """
    smooth = smoothed(haematoxylin, recipe.signal_smoothing_um)
    mpp = COARSE_PX * ANALYSIS_MPP
    coarse = _halved(_halved(smooth)).astype(np.float32)
    counted = analysed[::COARSE_PX, ::COARSE_PX].astype(np.float32) + np.float32(1e-3)

    def mean(weights: np.ndarray, sigma_um: float) -> np.ndarray:
        return smoothed(coarse * weights, sigma_um, mpp) / smoothed(weights, sigma_um, mpp)

    near = mean(counted, NEAR_UM)
    # Paler pixels get more weight by degrees. With a sharp cut, a rounding error could move the background.
    pale = mean(counted * np.clip(0.5 + (near - coarse) / 4, 1e-3, 1), WIDE_UM)
    background = pale + np.float32(recipe.near_background) * (near - pale)
    peak = smoothed(cv2.dilate(coarse * counted, disc(round(PEAK_RADIUS_UM / mpp))), WIDE_UM, mpp)
    gain = CONTRAST_LEVELS / (np.maximum(peak - background, 0) + recipe.contrast_floor_od * LEVELS_PER_OD)
    return _rescaled(smooth, gain, BACKGROUND_LEVEL - gain * background)


def _rescaled(image: np.ndarray, gain: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The uint8 `image` times the coarse `gain` plus the coarse `offset`. Strips stay in the cache."""
    out = np.empty_like(image)
    for top in range(0, len(gain), STRIP_ROWS):
        first, rows = max(top - 1, 0), slice(COARSE_PX * top, COARSE_PX * (top + STRIP_ROWS))
        strip = image[rows]
        fine_gain, fine_offset = (
            cv2.resize(coarse[first : top + STRIP_ROWS + 1], None, fx=COARSE_PX, fy=COARSE_PX)[
                COARSE_PX * (top - first) :
            ][: len(strip)]
            for coarse in (gain, offset)
        )
        cv2.add(cv2.multiply(strip, fine_gain, dtype=cv2.CV_32F), fine_offset, out[rows], dtype=cv2.CV_8U)
    return out


def member_signal(contrast: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Stretches the part of `contrast` that `recipe` picks over all 8 bits.

    Both ends saturate, so that a member's threshold hardly depends on how crowded a slide is.
    """
    share = (np.arange(256) - BACKGROUND_LEVEL) / CONTRAST_LEVELS
    stretched = 0.5 + (share - recipe.signal_centre) / recipe.signal_width
    return cv2.LUT(contrast, np.rint(255 * stretched.clip(0, 1)).astype(np.uint8))


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
