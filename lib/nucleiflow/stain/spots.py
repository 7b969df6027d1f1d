"""The colours of round spots of a nucleus's size, and of what lies about them. No stain is assumed."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.stain.density import Glass

# Lengths are in pixels of 1 um, which are two of the analysis grid's.
SPOT_SIGMA_PX, SURROUND_SIGMA_PX = 1.4, 5
_APART, _AROUND = np.ones((7, 7), np.uint8), np.ones((15, 15), np.uint8)
LEAST_SPOT_OD, LEAST_ROUNDNESS = 0.02, 0.1  # a disc's roundness is 0.25, and a fibre's 0
FLARE = 4  # grey levels, added so that black has a finite density


class Spots(NamedTuple):
    """Each has rows of red, green and blue optical density."""

    density: np.ndarray  # at the centre of each spot
    detail: np.ndarray  # the same, less that around it: a cast does not change this
    surroundings: np.ndarray  # some pixels within 7 um of a spot
    ground: np.ndarray  # those of them that lie between spots


def find_spots(samples: Sequence[tuple[np.ndarray, np.ndarray]], glass: Glass) -> Spots:
    """The spots of a slide.

    Args:
        samples: Patches of the analysis grid, each as uint8 RGB and a mask of the pixels that count.
        glass: The colour of the slide's glass.
    """
    table = np.log10(np.add(glass, FLARE) / (np.arange(256)[:, None, None] + FLARE)).astype(np.float32)
    parts = [_spots_in(rgb, mask, table) for rgb, mask in samples if min(mask.shape) >= 4]
    nothing = Spots(*np.empty((4, 0, 3)))
    return Spots(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def hues(density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How cool and how purple each row of (n, 3) `density` is, whatever its strength.

    Haematoxylin is about (0.22, 0.14), DAB (-0.31, 0.03), eosin (-0.1, 0.4), and grey (0, 0).
    """
    red, green, blue = density.T
    total = np.maximum(red + green + blue, 1e-3)
    return (red - blue) / total, (green - (red + blue) / 2) / total


def _spots_in(rgb: np.ndarray, mask: np.ndarray, table: np.ndarray) -> Spots:
    size = mask.shape[1] // 2, mask.shape[0] // 2
    density = cv2.LUT(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), table)
    smooth = cv2.GaussianBlur(density, (0, 0), SPOT_SIGMA_PX)
    detail = smooth - cv2.GaussianBlur(density, (0, 0), SURROUND_SIGMA_PX)
    grey, height = (cv2.transform(image, np.full((1, 3), 1 / 3)) for image in (smooth, detail))
    xx, yy, xy = (cv2.Sobel(grey, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    is_peak = (height == cv2.dilate(height, _APART)) & (height > LEAST_SPOT_OD)
    is_round = xx * yy - xy * xy > LEAST_ROUNDNESS * (xx + yy) ** 2
    spots = is_peak & is_round & mask[::2, ::2][: size[1], : size[0]]
    some = np.s_[::3, ::3]
    around = cv2.dilate(spots.view(np.uint8), _AROUND).view(bool)[some]
    return Spots(
        smooth[spots], detail[spots], smooth[some][around], smooth[some][around & (height[some] < 0)]
    )
