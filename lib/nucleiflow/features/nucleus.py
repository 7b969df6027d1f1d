"""Everything that can be measured on a nucleus from the window around it."""

import numpy as np

from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.features.cutouts import Scene
from nucleiflow.features.intensity import intensity_features
from nucleiflow.features.shape import shape_features
from nucleiflow.features.texture import texture_features
from nucleiflow.stain.density import Glass
from nucleiflow.stain.reference import StainReference

# Few enough for their cutouts to stay in the processor's cache.
NUCLEI_AT_ONCE = 1200


def measure_nuclei(
    masks: Masks,
    wanted: np.ndarray,
    rgb: np.ndarray,
    analysed: np.ndarray,
    window: Box,
    grid: Grid,
    glass: Glass,
    reference: StainReference,
) -> dict[str, np.ndarray]:
    """Measures nuclei. The values are the same whichever window holds a nucleus and its ring.

    Args:
        masks: All the nuclei in the window, on level 0. None of them counts towards a ring.
        wanted: The indices of those to measure.
        rgb: The uint8 pixels of `window`.
        analysed: Which of them are analysed.
        window: In analysis pixels.
        grid: The slide's grid.
        glass: The colour at which optical density is zero.
        reference: The slide's stains, and their strength for the normalised columns.

    Returns:
        Unrounded columns, in the order of `wanted`.
    """
    scene = Scene(masks, rgb, analysed, window, grid, glass, reference.dyes)
    batches = []
    for indices in np.array_split(wanted, len(wanted) // NUCLEI_AT_ONCE + 1):
        own, cutouts = masks.take(indices), scene.cutouts(indices)
        shapes = shape_features(own, grid.mpp_y, grid.mpp_x)
        on_border = (own.boxes == (0, 0, grid.height_px, grid.width_px)).any(axis=1)
        flags = {"on_edge": on_border | cutouts.meets_unanalysed}
        intensities = intensity_features(cutouts, shapes["area_um2"], reference)
        batches.append(shapes | intensities | texture_features(cutouts, reference.haematoxylin_od) | flags)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
