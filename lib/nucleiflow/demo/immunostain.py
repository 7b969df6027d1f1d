"""Draws a nuclear immunostain: blue nuclei, of which some have been given a known amount of brown."""

from typing import Any

import numpy as np
from scipy import ndimage

from nucleiflow.demo.field import GLASS, draw_field
from nucleiflow.demo.layout import noise

COUNTERSTAIN, DAB = np.array([[0.74, 0.60, 0.30], [0.30, 0.56, 0.77]], np.float32)
WEAKEST_OD, STRONGEST_OD = 0.3, 1.5


def draw_immunostain(
    shape: tuple[int, int] = (256, 256),
    mpp: float = 0.5,
    seed: int = 0,
    *,
    positive_share: float | np.ndarray = 0.3,
    counterstain: float = 0.45,
    **look: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws a field of haematoxylin and DAB.

    Args:
        shape: Height and width, in pixels.
        mpp: Micrometres per pixel.
        seed: The same seed gives the same drawing.
        positive_share: The chance that a nucleus is brown: one for all, or one for each pixel.
        counterstain: The strength of haematoxylin, where H&E's is 1.
        **look: Goes to `draw_field`.

    Returns:
        The uint8 RGB pixels; the id of the nucleus at each, or 0; and the DAB of each id, in OD.
    """
    blue_only, labels = draw_field(shape, mpp, seed, eosin=0, **look)
    blue = counterstain * np.log10(GLASS[1] / blue_only[..., 1].clip(1)) / COUNTERSTAIN[1]
    rng, ids = np.random.default_rng([seed, 2]), np.arange(labels.max() + 1)
    chances = ndimage.mean(np.broadcast_to(positive_share, shape), labels, ids)
    dab_od = np.geomspace(WEAKEST_OD, STRONGEST_OD)[rng.integers(50, size=len(ids))]
    dab_od *= (rng.random(len(ids)) < chances) & (ids > 0)
    brown = ndimage.gaussian_filter(dab_od[labels] * (1 + 0.15 * noise(rng, shape, 1.2 / mpp)), 0.25 / mpp)
    light = GLASS * 10 ** -(blue[..., None] * COUNTERSTAIN + brown[..., None] * DAB)
    return light.round().clip(0, 255).astype(np.uint8), labels, dab_od
