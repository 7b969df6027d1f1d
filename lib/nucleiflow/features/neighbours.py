"""Distances between centroids."""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.features.catalogue import DENSITY_UM, NEAR_UM

LEAST_SHARE = 0.1  # of a disc: a density from less would be mostly chance


class Ground(NamedTuple):
    """What the centroids stand on, so that only tissue that could show a neighbour is divided by."""

    kinds: np.ndarray  # uint8, for every centroid. Only those of its own kind count towards its density
    shares: np.ndarray  # (2, n): how much of the discs of NEAR_UM and DENSITY_UM is tissue of that kind


def neighbour_features(points_um: np.ndarray, others_um: np.ndarray, ground: Ground) -> dict[str, np.ndarray]:
    """The neighbour columns.

    Args:
        points_um: (n, 2), the x and y of the centroids that get a row.
        others_um: (m, 2), further centroids that only count as neighbours.
        ground: Of the first and then the second.
    """
    nearest, near, within = _search(points_um, others_um, ground.kinds)
    near_share, density_share = np.maximum(ground.shares, LEAST_SHARE)
    return {
        "nearest_neighbour_um": nearest,
        "near_neighbours": np.rint(near / near_share).astype(np.int64),
        "local_density_per_mm2": within / (density_share * np.pi * (DENSITY_UM / 1000) ** 2),
    }


def nearest_neighbour_um(points_um: np.ndarray, others_um: np.ndarray) -> np.ndarray:
    """The distance from each of (n, 2) `points_um` to the nearest of the rest or of `others_um`, or NaN."""
    return _search(points_um, others_um, np.zeros(len(points_um) + len(others_um), np.uint8))[0]


def _search(points_um: np.ndarray, others_um: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    everyone = np.vstack([points_um, others_um])
    spans = everyone.max(axis=0, initial=-np.inf) - everyone.min(axis=0, initial=np.inf)
    along, across = everyone.T if spans[0] >= spans[1] else everyone.T[::-1]
    order = np.argsort(along)
    found = _sweep(along[order], across[order], kinds[order], order, len(points_um))
    return np.where(np.isinf(found), np.nan, found)


@kernel
def _sweep(x: np.ndarray, y: np.ndarray, kinds: np.ndarray, order: np.ndarray, wanted: int) -> np.ndarray:
    """Looks both ways along x from each point, for as long as another could count or be the nearest.

    Args:
        x: float64 (points,), ascending, in micrometres along the longer side of the points' extent.
        y: float64 (points,), along the other side.
        kinds: uint8 (points,). Points of another kind are not counted, but may be the nearest.
        order: int64 (points,), each point's index before sorting.
        wanted: The points with an index below this are measured.

    Returns:
        float64 (3, wanted): the nearest distance, and the counts within NEAR_UM and DENSITY_UM.
    """
    out, first, stop = np.empty((3, wanted)), 0, 0
    for k in range(len(x)):
        while (x[first] - x[k]) ** 2 > DENSITY_UM**2:
            first += 1
        while stop < len(x) and (x[stop] - x[k]) ** 2 <= DENSITY_UM**2:
            stop += 1
        if order[k] >= wanted:
            continue
        nearest, near, within = math.inf, -1, -1  # It is about to count itself.
        for other in range(np.uint64(first), np.uint64(stop)):
            square, is_alike = (x[other] - x[k]) ** 2 + (y[other] - y[k]) ** 2, kinds[other] == kinds[k]
            near += is_alike & (square <= NEAR_UM**2)
            within += is_alike & (square <= DENSITY_UM**2)
        for step in (-1, 1):
            beside = k + step
            while 0 <= beside < len(x) and (x[beside] - x[k]) ** 2 < nearest:
                nearest = min(nearest, (x[beside] - x[k]) ** 2 + (y[beside] - y[k]) ** 2)
                beside += step
        out[0, order[k]], out[1, order[k]], out[2, order[k]] = math.sqrt(nearest), near, within
    return out
