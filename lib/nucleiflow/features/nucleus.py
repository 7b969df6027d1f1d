"""Everything that can be measured on a nucleus from the window around it."""

import numpy as np

from nucleiflow.features.footprints import lay_out
from nucleiflow.features.intensity import intensity_features, stain_planes
from nucleiflow.features.shape import shape_features
from nucleiflow.features.texture import texture_features
from nucleiflow.grid import Box, Grid
from nucleiflow.masks import Masks
from nucleiflow.stain.density import Glass


def measure_nuclei(
    masks: Masks,
    neighbours: Masks,
    rgb: np.ndarray,
    analysed: np.ndarray,
    window: Box,
    grid: Grid,
    glass: Glass,
) -> dict[str, np.ndarray]:
    """One value for each of `masks`, whichever window holds it. `neighbours` are only kept out of rings.

    `rgb` and `analysed` cover `window` of the analysis grid.
    """
    shapes = shape_features(masks, grid.mpp_y, grid.mpp_x)
    layout = lay_out(masks, neighbours, analysed, window, grid)
    planes = stain_planes(rgb, glass)
    on_border = (masks.boxes == (0, 0, grid.height_px, grid.width_px)).any(axis=1)
    return {
        **shapes,
        **intensity_features(planes, layout, shapes["area_um2"]),
        **texture_features(planes[0], layout),
        "on_edge": on_border | layout.meets_unanalysed,
    }
