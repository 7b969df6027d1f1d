"""How strongly a slide took up each stain, apart from how much of it is nuclei.

Haematoxylin is read at the centres of distinct dark spots, each counted once, and eosin between them. Every
threshold is a ratio, so a stain that is twice as strong gives twice the reference.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.stain.density import H_AND_E, Dyes, Glass, density_table, is_pigment

LEAST_OD = 0.02  # a reference below this would be mostly noise
# Lengths are in pixels of 1 um, which are two of the analysis grid's.
_SMOOTHING_PX = 1.0
_SPOT_APART = np.ones((5, 5), np.uint8)
_LINES = np.ones((1, 15), np.uint8), np.ones((15, 1), np.uint8)  # longer than most nuclei, unlike fibres
# Most spots are mere ripples of the stroma. Weighted by this power of their contrast, nuclei outvote them.
_CONTRAST_POWER = 4
_DISTINCT = (0.375, 0.625)  # of that typical contrast: from counting not at all to counting fully
_BETWEEN_NUCLEI = 0.6  # of the reference


class StainReference(NamedTuple):
    """The optical densities that normalised columns are divided by."""

    haematoxylin_od: float
    second_od: float
    dyes: Dyes = H_AND_E  # whose densities they are


def estimate_reference(
    samples: Sequence[tuple[np.ndarray, np.ndarray]], glass: Glass, dyes: Dyes = H_AND_E
) -> StainReference:
    """The haematoxylin at the centre of a typical distinct nucleus, and the eosin of the tissue round it.

    Args:
        samples: Patches of the analysis grid, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
        dyes: The colours of its stains. Another second dye is measured as eosin is.
    """
    table = np.ascontiguousarray(density_table(glass).T[None], np.float32)
    spots, pixels = [np.empty((2, 0), np.float32)], [np.empty((2, 0), np.float32)]
    for rgb, analysed in samples:
        counted = analysed[::2, ::2]
        density = cv2.resize(cv2.LUT(rgb, table), counted.shape[::-1], interpolation=cv2.INTER_AREA)
        red, green, blue = cv2.split(density)
        near_pigment = cv2.dilate(is_pigment(red, green, blue).view(np.uint8), _SPOT_APART).view(bool)
        # Not a matrix product, whose last bits differ between CPUs.
        planes = (r * red + g * green + b * blue for r, g, b in dyes.unmix.T[:2].tolist())
        stains = np.array([cv2.GaussianBlur(plane, (5, 5), _SMOOTHING_PX) for plane in planes])
        spots.append(_spots(stains[0], counted & ~near_pigment))
        pixels.append(stains[:, ::2, ::2][:, counted[::2, ::2]])

    peaks, contrasts = np.hstack(spots).astype(float)
    typical = _weighted_median(contrasts, contrasts**_CONTRAST_POWER)
    say = np.asarray(np.interp(contrasts, np.multiply(_DISTINCT, typical), (0, 1)))
    nuclear = max(_weighted_median(peaks, say), LEAST_OD)
    haematoxylin, eosin = np.hstack(pixels).astype(float)
    eosin = eosin[haematoxylin < _BETWEEN_NUCLEI * nuclear]
    # Weighted by the stain itself, so that fat and lumina have no say.
    return StainReference(round(nuclear, 4), round(max(_weighted_median(eosin, eosin), LEAST_OD), 4), dyes)


def _spots(haematoxylin: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(2, spots): the height of each local peak of `haematoxylin` in `counted`, and how far it stands out."""
    is_peak = counted & (haematoxylin == cv2.dilate(haematoxylin, _SPOT_APART)) & (haematoxylin > 0)
    along, down = (cv2.morphologyEx(haematoxylin, cv2.MORPH_OPEN, line)[is_peak] for line in _LINES)
    peaks = haematoxylin[is_peak]
    # A little of its height is left to each, for an image whose nuclei are all broader than the lines.
    return np.array([peaks, peaks - 0.98 * np.maximum(along, down)])


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Of those `values` that have positive `weights`; 0 if none has."""
    values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return 0.0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
