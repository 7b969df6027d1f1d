"""Distances from the edges of regions, and the density of nuclei in bands along them."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from scipy.spatial import KDTree

from nucleiflow.spatial.domain import Domain, Terms, depth_in, nearest_in
from nucleiflow.spatial.pattern import Pattern
from nucleiflow.tissue.morphology import bounds_of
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
    pattern: Pattern, domain: Domain, classes: Sequence[str], bands_um: Sequence[int]
) -> Terms:
    """The nuclei and the area in bands on both sides of the edge of each class of region.

    Regions of one class that touch have no edge between them. A band outside counts for the nearest region.

    Args:
        pattern, domain: The nuclei, and where they could be seen.
        classes: Of each region, as columns name them.
        bands_um: Where the bands end, ascending.
    """
    spans = [f"{near}_to_{far}um" for near, far in pairwise([0, *bands_um])]
    bands = [f"inside_{span}" for span in (*spans, f"over_{bands_um[-1]}um")]
    bands += [f"outside_{span}" for span in spans]
    terms = {}
    for name in dict.fromkeys(classes):
        is_member = np.array([False, *(each == name for each in classes)])
        counts, area_mm2 = _Bands(domain, is_member, bands_um).tally(pattern)
        kinds = {"nuclei": counts.sum(axis=2)}
        kinds |= {f"{stem}_nuclei": counts[..., kind] for kind, stem in enumerate(pattern.stems)}
        for (kind, count), (i, band) in product(kinds.items(), enumerate(bands)):
            column = f"infiltration_{name}_{band}_{kind}_per_mm2"
            terms[f"ratio:{column}"] = np.array([count[:, i], area_mm2[:, i]])
    return terms


class _Bands:
    """Maps round the regions of one class: those whose id is true in `is_member`."""

    def __init__(self, domain: Domain, is_member: np.ndarray, bands_um: Sequence[int]) -> None:
        self._domain, self._is_member, self._bands_um = domain, is_member, bands_um
        owned = is_member[domain.owners]
        margin = math.ceil(bands_um[-1] / SQUARE_UM) + 1
        self._box = bounds_of(owned).grown(margin).clipped(owned.shape)
        owned = owned[self._box.slices]
        self._nearest_regions = domain.owners[self._box.slices][*nearest_in(owned)]
        self._depths = depth_in(owned)
        self._depths += depth_in(~owned)

    def tally(self, pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
        """The nuclei of the `pattern` as (scopes, bands, types), and the mm2 as (scopes, bands)."""
        area_mm2 = np.zeros((self._domain.scopes, 2 * len(self._bands_um) + 1))
        for centres_um, regions in self._domain.centres():
            np.add.at(area_mm2, self._place(centres_um, regions)[1:], SQUARE_MM2)
        counts, usable = np.zeros((*area_mm2.shape, max(len(pattern.stems), 1))), pattern.usable
        rows, *places = self._place(pattern.index.points_um[usable], pattern.regions[usable])
        np.add.at(counts, (*places, pattern.types[usable][rows]), 1.0)
        area_mm2[0], counts[0] = area_mm2.sum(axis=0), counts.sum(axis=0)
        return counts, area_mm2

    def _place(self, points_um: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of `points_um`, in these `regions`, that are in a band: their rows, regions and bands."""
        places_um = points_um - np.multiply([self._box.left, self._box.top], SQUARE_UM)
        bands = np.searchsorted(
            np.divide(self._bands_um, SQUARE_UM) + 0.5, squares_at(self._depths, places_um)
        )
        is_inside = self._is_member[regions]
        rows = np.flatnonzero(is_inside | (bands < len(self._bands_um)))
        owners = np.where(is_inside, regions, squares_at(self._nearest_regions, places_um))
        return rows, owners[rows], (bands + ~is_inside * (len(self._bands_um) + 1))[rows]
