"""Whether an image is bright-field, and how strongly it is stained."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nucleiflow.stain.density import Glass, density_table
from nucleiflow.stain.reference import StainReference

MAX_SAMPLES = 100_000


class Staining(NamedTuple):
    """The mean density of each stain in a slide's stained pixels; None if too few are stained."""

    haematoxylin_od: float | None
    second_od: float | None  # eosin, or DAB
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


def describe_staining(
    samples: Sequence[tuple[np.ndarray, np.ndarray]], glass: Glass, reference: StainReference
) -> Staining:
    """Measures the stains.

    Args:
        samples: Patches of tissue, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
        reference: Its dyes, and their strength.
    """
    density = stained_densities(samples, glass)
    if not len(density):
        return Staining(None, None, reference)
    haematoxylin, second, _ = (density @ reference.dyes.unmix).mean(0)
    return Staining(round(float(haematoxylin), 4), round(float(second), 4), reference)


def stained_densities(samples: Sequence[tuple[np.ndarray, np.ndarray]], glass: Glass) -> np.ndarray:
    """(n, 3): of some stained pixels of the `samples`, against the `glass`. Empty if too few are stained."""
    pixels = np.concatenate(
        [np.empty((0, 3), np.uint8), *(rgb[::4, ::4][mask[::4, ::4]] for rgb, mask in samples)]
    )
    density = density_table(glass)[np.arange(3), pixels]
    density = density[density.max(1) > 0.08]
    return density if len(density) > 0.03 * len(pixels) else density[:0]
