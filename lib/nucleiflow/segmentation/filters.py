"""Image filters with lengths in micrometres."""

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.threads import limit_opencv

limit_opencv()


def to_px(length_um: float) -> int:
    """`length_um` in whole analysis pixels."""
    return round(length_um / ANALYSIS_MPP)


def smoothed(image: np.ndarray, sigma_um: float, mpp: float = ANALYSIS_MPP) -> np.ndarray:
    """`image`, with pixels of `mpp`, under a Gaussian of `sigma_um` cut at two sigma for a short reach."""
    if sigma_um == 0:
        return image
    side = 2 * max(1, round(2 * sigma_um / mpp)) + 1
    return cv2.GaussianBlur(image, (side, side), sigma_um / mpp)


def disc(radius_px: int) -> np.ndarray:
    """A uint8 structuring element of `radius_px`."""
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    return (x * x + y * y <= radius_px * (radius_px + 0.5)).astype(np.uint8)
