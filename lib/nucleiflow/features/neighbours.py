"""Distances between centroids."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.features.catalogue import DENSITY_UM, NEAR_UM


def neighbour_features(points_um: np.ndarray, others_um: np.ndarray) -> dict[str, np.ndarray]:
    """The neighbour columns.

    Args:
        points_um: (n, 2), the x and y of the centroids that get a row.
        others_um: (m, 2), further centroids that only count as neighbours.
    """
    everyone = np.vstack([points_um, others_um])
    spans = everyone.max(axis=0, initial=-np.inf) - everyone.min(axis=0, initial=np.inf)
    along, across = everyone.T if spans[0] >= spans[1] else everyone.T[::-1]
    order = np.argsort(along)
    nearest, near, within = _sweep(along[order], across[order], order, len(points_um))
    return {
        "nearest_neighbour_um": np.where(np.isinf(nearest), np.nan, nearest),
        "near_neighbours": near.astype(np.int64),
        "local_density_per_mm2": within / (np.pi * (DENSITY_UM / 1000) ** 2),
    }


@kernel
def _sweep(x: np.ndarray, y: np.ndarray, order: np.ndarray, wanted: int) -> np.ndarray:
    """Looks both ways along x from each point, for as long as another could count or be the nearest.

    Args:
        x: float64 (points,), ascending, in micrometres along the longer side of the points' extent.
        y: float64 (points,), along the other side.
        order: int64 (points,), each point's index before sorting.
        wanted: The points with an index below this are measured.

    Returns:
        float64 (3, wanted): the nearest distance, and the counts within NEAR_UM and DENSITY_UM.
    """
    out = np.empty((3, wanted))
    for k in range(len(x)):
        if order[k] < wanted:
            nearest, near, within = math.inf, 0, 0
            for step in (-1, 1):
                other = k + step
                while 0 <= other < len(x):
                    square = (x[other] - x[k]) ** 2
                    if square > DENSITY_UM**2 and square > nearest:
                        break
                    square += (y[other] - y[k]) ** 2
                    nearest = min(nearest, square)
                    near, within = near + (square <= NEAR_UM**2), within + (square <= DENSITY_UM**2)
                    other += step
            out[0, order[k]], out[1, order[k]], out[2, order[k]] = math.sqrt(nearest), near, within
    return out
