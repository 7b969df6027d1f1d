"""The user's dilation, erosion, closing and small-area removal, class by class."""

import cv2
import numpy as np

from nucleiflow.settings.tissue_classes import Cleaning
from nucleiflow.tissue.squares import SQUARE_UM


def clean(codes: np.ndarray, code: int, cleaning: Cleaning, kept_code: int = 0) -> np.ndarray:
    """Cleans one class. The squares that it gives up go to the nearest other class.

    Args:
        codes: The uint8 class map. Squares of 0 stay so, and the tissue's edge erodes nothing.
        code: The class to clean.
        cleaning: What to do, in micrometres.
        kept_code: Another class, which gives up none of its squares.

    Returns:
        A new class map.
    """
    analysed = codes > 0
    open_ = analysed & ((codes != kept_code) | (codes == code))
    own = _grown(codes == code, cleaning.dilate_um) & open_
    own &= ~_grown(analysed & ~own, cleaning.erode_um)
    own |= open_ & ~_grown(analysed & ~_grown(own, cleaning.close_um), cleaning.close_um)
    if cleaning.min_area_um2:
        _, pieces, statistics, _ = cv2.connectedComponentsWithStats(own.view(np.uint8))
        own &= (statistics[:, cv2.CC_STAT_AREA] * SQUARE_UM**2 >= cleaning.min_area_um2)[pieces]

    others = analysed & (codes != code)
    vacated = (codes == code) & ~own
    cleaned = np.where(own, np.uint8(code), codes)
    if vacated.any() and others.any():
        _, nearest = cv2.distanceTransformWithLabels(
            (~others).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        cleaned[vacated] = codes[others][nearest[vacated] - 1]
    return cleaned


def _grown(mask: np.ndarray, radius_um: float) -> np.ndarray:
    """Dilates by a disc. A distance of less than one square still counts as one."""
    if not radius_um:
        return mask
    radius = max(radius_um / SQUARE_UM, 1)
    offsets = np.arange(-int(radius), int(radius) + 1)
    disc = np.hypot(offsets[:, None], offsets) <= radius
    return cv2.dilate(mask.view(np.uint8), disc.view(np.uint8)).view(bool)
