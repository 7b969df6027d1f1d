"""`nucleiflow.measure`."""

import numpy as np
import pandas as pd

from nucleiflow.core.arrays import checked_glass, checked_image, checked_labels
from nucleiflow.core.grid import Box
from nucleiflow.core.masks import Masks
from nucleiflow.core.resample import resample_image
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.features.neighbours import neighbour_features
from nucleiflow.features.nucleus import measure_nuclei
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.glass import estimate_glass


def measure(
    rgb: np.ndarray, labels: np.ndarray, mpp: float | tuple[float, float], glass: Glass | None = None
) -> pd.DataFrame:
    """Measures every labelled nucleus, as the workflow does.

    Args:
        rgb: An 8-bit H&E image, of shape (height, width, 3).
        labels: Integers of shape (height, width): 0 for background, and any other id for a nucleus.
        mpp: Micrometres per pixel; or their height and width, if those differ.
        glass: The colour at which optical density is zero. By default it is estimated from the image.

    Returns:
        One row for each id, ascending, with the id as `nucleus_id`.
    """
    rgb, grid = checked_image(rgb, mpp)
    ids, masks = Masks.from_labels(checked_labels(labels, grid))
    image = resample_image(rgb, grid)
    glass = estimate_glass(image) if glass is None else checked_glass(glass)
    analysed = np.ones(grid.shape, bool)
    columns = measure_nuclei(masks, np.arange(len(ids)), image, analysed, Box(0, 0, *grid.shape), grid, glass)
    points_um = np.column_stack([columns["x_px"] * grid.mpp_x, columns["y_px"] * grid.mpp_y])
    columns |= {"nucleus_id": ids.astype(np.int64), **neighbour_features(points_um, points_um[:0])}
    return _as_frame({name: columns[name] for name in COLUMNS if name in columns})


def _as_frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """pandas takes one array in half the time that it takes 90, which shows on a small field."""
    frame = pd.DataFrame(np.array(list(columns.values()), float).T, columns=list(columns), copy=False)
    for place, values in enumerate(columns.values()):
        if values.dtype != float:
            frame.isetitem(place, values)
    return frame
