"""Whether an image is bright-field H&E, and how strongly it is stained."""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.stain.density import UNMIX, Glass, density_table
from nucleiflow.stain.reference import StainReference, estimate_reference

MAX_SAMPLES = 100_000


class Staining(NamedTuple):
    """The mean density of each stain in a slide's stained pixels; None if too few are stained."""

    haematoxylin_od: float | None
    eosin_od: float | None
    is_he: bool
    reference: StainReference  # unlike the means, it does not follow how crowded the nuclei are


def is_dark_field(overview: np.ndarray) -> bool:
    """Whether the RGB `overview` glows on black, as fluorescence does. Black padding does not count."""
    stride = max(1, math.isqrt(overview.size // 3 // MAX_SAMPLES))
    red, green, blue = overview[::stride, ::stride].reshape(-1, 3).T.astype(np.int32)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    lit = (darkest > 40) & (brightest > 80)
    if lit.sum() > 0.1 * np.count_nonzero(brightest > 6) or (darkest > 200).mean() > 0.02:
        return False
    dense_he = (np.minimum(red, blue) > green + 3) & (green > 3)
    return bool(dense_he.mean() < 0.6)


def describe_staining(samples: list[tuple[np.ndarray, np.ndarray]], glass: Glass) -> Staining:
    """Measures the stains, and judges whether they are H&E.

    Args:
        samples: Patches of tissue, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
    """
    reference = estimate_reference(samples, glass)
    pixels = np.concatenate(
        [np.empty((0, 3), np.uint8), *(rgb[::4, ::4][mask[::4, ::4]] for rgb, mask in samples)]
    )
    density = density_table(glass)[np.arange(3), pixels]
    density = density[density.max(1) > 0.08]
    if len(density) <= 0.03 * len(pixels):  # too faint to tell
        return Staining(None, None, True, reference)
    haematoxylin, eosin, _ = (density @ UNMIX).mean(0)
    red, green, blue = density.T
    purple_or_pink = np.mean(
        (green > 1.08 * np.maximum(red, blue)) | ((green > 2.5 * red) & (green > 0.6 * blue))
    )
    brown = np.mean((blue > 1.05 * green) & (green > 1.05 * red) & (red > 0.35 * blue) & (blue > 0.25))
    is_he = purple_or_pink > 0.15 and brown < max(0.02, 0.1 * purple_or_pink)
    return Staining(round(float(haematoxylin), 4), round(float(eosin), 4), bool(is_he), reference)
