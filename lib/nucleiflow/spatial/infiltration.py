"""Distances from the edges of regions, and the density of nuclei in bands along them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nucleiflow.core.grid import Box
from nucleiflow.spatial.pattern import Pattern
from nucleiflow.spatial.window import Terms, Window, depth_in
from nucleiflow.tissue.squares import SQUARE_MM2, SQUARE_UM, squares_at


def distance_to_edges(points_um: np.ndarray, edges_um: np.ndarray) -> np.ndarray:
    """From each of (n, 2) `points_um` to the nearest of (m, 2, 2) `edges_um`, the ends of short segments."""
    if not len(edges_um):
        return np.full(len(points_um), np.nan)
    # For points that lie along curves, the default tree takes five times as long.
    tree = KDTree(edges_um.mean(axis=1), leafsize=64, compact_nodes=False, balanced_tree=False)
    nearest = tree.query(points_um)[1]
    offsets, along = points_um - edges_um[nearest, 0], (edges_um[:, 1] - edges_um[:, 0])[nearest]
    shares = ((offsets * along).sum(axis=1) / (along**2).sum(axis=1)).clip(0, 1)
    return np.hypot(*(offsets - shares[:, None] * along).T)


def describe_infiltration(
    pattern: Pattern, window: Window, classes: Sequence[str], bands_um: Sequence[int]
) -> Terms:
    """The nuclei and the area in bands on both sides of the edge of each class of region.

    Regions of one class that touch have no edge between them. A band outside counts for the nearest region.

    Args:
        pattern, window: The nuclei, and where they could be seen.
        classes: Of each region, as columns name them.
        bands_um: Where the bands end, ascending.
    """
    spans = [f"{near}_to_{far}um" for near, far in pairwise([0, *bands_um])]
    names = [
        *(f"inside_{span}" for span in (*spans, f"over_{bands_um[-1]}um")),
        *(f"outside_{s}" for s in spans),
    ]
    points_um, own_regions = pattern.index.points_um[pattern.usable], pattern.regions[pattern.usable]
    types, terms = pattern.types[pattern.usable], {}
    for name in dict.fromkeys(classes):
        bands = _Bands(window, np.array([False, *(each == name for each in classes)]), bands_um)
        area_mm2 = np.zeros((window.scopes, len(names)))
        for centres_um, regions in window.centres():
            np.add.at(area_mm2, bands.of(centres_um, regions)[1:], SQUARE_MM2)
        rows, *places = bands.of(points_um, own_regions)
        counts = np.zeros((window.scopes, len(names), max(len(pattern.stems), 1)))
        np.add.at(counts, (*places, types[rows]), 1.0)
        area_mm2[0], counts[0] = area_mm2.sum(axis=0), counts.sum(axis=0)
        kinds = {"nuclei": counts.sum(axis=2)}
        kinds |= {f"{stem}_nuclei": counts[..., kind] for kind, stem in enumerate(pattern.stems)}
        for kind, count in kinds.items():
            for i, band in enumerate(names):
                terms[f"ratio:infiltration_{name}_{band}_{kind}_per_mm2"] = np.array(
                    [count[:, i], area_mm2[:, i]]
                )
    return terms


class _Bands:
    """Maps round the regions of one class: those whose id is true in `is_member`."""

    def __init__(self, window: Window, is_member: np.ndarray, bands_um: Sequence[int]) -> None:
        self._is_member, self._bands_um = is_member, bands_um
        owned = is_member[window.owners]
        rows, columns = (np.flatnonzero(owned.any(axis=axis)) for axis in (1, 0))
        bounds = Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1) if len(rows) else Box(0, 0, 0, 0)
        self._box = bounds.grown(math.ceil(bands_um[-1] / SQUARE_UM) + 1).clipped(owned.shape)
        owned = owned[self._box.slices]
        self._distances_um = (depth_in(owned) + depth_in(~owned) - 0.5) * SQUARE_UM
        nearest = ndimage.distance_transform_edt(~owned, return_distances=False, return_indices=True)
        self._nearest_regions = window.owners[self._box.slices][*nearest]

    def of(self, points_um: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of `points_um`, in these `regions`, that are in a band: their rows, regions and bands."""
        places_um = points_um - np.multiply([self._box.left, self._box.top], SQUARE_UM)
        bands = np.searchsorted(self._bands_um, squares_at(self._distances_um, places_um))
        is_inside = self._is_member[regions]
        rows = np.flatnonzero(is_inside | (bands < len(self._bands_um)))
        owners = np.where(is_inside, regions, squares_at(self._nearest_regions, places_um))
        return rows, owners[rows], (bands + ~is_inside * (len(self._bands_um) + 1))[rows]
