"""Pairs of nuclei: the mix of types round each nucleus, Ripley's L and enrichment."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial import KDTree

from nucleiflow.core.kernel import kernel
from nucleiflow.spatial.domain import LEAST_SHARE, Domain, Terms
from nucleiflow.spatial.pattern import Pattern
from nucleiflow.spatial.search import Index, near


def describe_pairs(
    pattern: Pattern, domain: Domain, radii_um: Sequence[int]
) -> tuple[dict[str, np.ndarray], Terms]:
    """Columns for each nucleus of the `pattern`, and sums for each scope of the `domain`.

    Ripley's K has the isotropised set covariance as its edge correction, as in Ohser's estimator. A region's
    is of the pairs within it. `radii_um` ascend.
    """
    types, overlaps = max(len(pattern.stems), 1), domain.overlaps(radii_um[-1])
    counts = np.zeros((len(pattern.types), len(radii_um), types), np.uint16)
    nearest = np.full((len(pattern.types), types), np.inf, np.float32)
    pairs = np.zeros((domain.scopes, len(radii_um), types, types))
    rings = np.searchsorted(radii_um, np.arange(radii_um[-1] + 1))
    regions = np.where(pattern.usable, pattern.regions, np.int32(-1))
    weights = 1 / overlaps.clip(LEAST_SHARE)
    _count(pattern.index, pattern.types, regions, rings, weights, counts, nearest, pairs)
    counts.cumsum(axis=1, out=counts)
    _look_farther(pattern, nearest)

    columns = {}
    for ring, radius_um in enumerate(radii_um):
        neighbours = columns[f"neighbours_within_{radius_um}um"] = counts[:, ring].sum(axis=1, dtype=np.int32)
        for kind, stem in enumerate(pattern.stems):
            with np.errstate(invalid="ignore"):
                share = counts[:, ring, kind] / neighbours
            columns[f"{stem}_percent_within_{radius_um}um"] = (100 * share).astype(np.float32)
    columns |= {f"nearest_{stem}_um": nearest[:, kind] for kind, stem in enumerate(pattern.stems)}
    both_ways = (pairs + pairs.swapaxes(2, 3)).cumsum(axis=1)
    is_wide = np.minimum.accumulate(overlaps, axis=1)[:, radii_um] >= LEAST_SHARE
    return columns, _terms(pattern, domain, radii_um, both_ways, is_wide)


def _terms(
    pattern: Pattern, domain: Domain, radii_um: Sequence[int], pairs: np.ndarray, is_wide: np.ndarray
) -> Terms:
    """`pairs` is (scopes, radii, types, types). `is_wide` is (scopes, radii): whether a radius fits in."""
    regions, types = pattern.regions[pattern.usable], pattern.types[pattern.usable]
    nuclei = np.column_stack([domain.tally(regions[types == kind]) for kind in range(pairs.shape[2])])
    possible = nuclei[:, :, None] * (nuclei[:, None, :] - np.eye(nuclei.shape[1]))
    all_pairs, all_possible = pairs.sum(axis=(2, 3)), possible.sum(axis=(1, 2))
    area_um2 = (domain.area_mm2 * 1e6).clip(1)

    def ripley(found: np.ndarray, among: np.ndarray, ring: int) -> np.ndarray:
        return np.array([found[:, ring], among / area_um2]) * is_wide[:, ring]

    terms = {f"radius:ripley_l_{r}um": ripley(all_pairs, all_possible, i) for i, r in enumerate(radii_um)}
    for (a, first), (b, second) in combinations_with_replacement(enumerate(pattern.stems), 2):
        both, found, among = f"{first}_and_{second}", pairs[:, :, a, b], possible[:, a, b]
        terms |= {f"radius:ripley_l_{r}um_{both}": ripley(found, among, i) for i, r in enumerate(radii_um)}
        if_shuffled = all_pairs[:, 0] * among / all_possible.clip(1)
        terms[f"ratio:enrichment_{radii_um[0]}um_{both}"] = np.array([found[:, 0], if_shuffled])
    return terms


def _look_farther(pattern: Pattern, nearest_um: np.ndarray) -> None:
    """Fills in `nearest_um` beyond the largest radius, and leaves NaN where a type has no other nucleus."""
    points_um = pattern.index.points_um
    for kind in range(len(pattern.stems)):
        is_own, is_open = pattern.types == kind, np.isinf(nearest_um[:, kind])
        if is_open.any():
            tree = KDTree(points_um[is_own], balanced_tree=False)
            for rows, rank in ((is_open & ~is_own, 1), (is_open & is_own, 2)):
                nearest_um[rows, kind] = tree.query(points_um[rows], [rank])[0][:, 0]
    nearest_um[np.isinf(nearest_um)] = np.nan


@kernel
def _count(
    index: Index,
    types: np.ndarray,
    regions: np.ndarray,
    rings: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    nearest_um: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Visits each pair within the largest radius once, and adds it to the last three arguments.

    Args:
        index: The nuclei.
        types: int32 (n,).
        regions: int32 (n,), with -1 for a nucleus outside the domain.
        rings: int64 (largest radius + 1,): the first radius that holds a distance, rounded up.
        weights: float64 (scopes, largest radius + 1): of a pair at such a distance.
        counts: uint16 (n, radii, types): neighbours beyond the radius before.
        nearest_um: float32 (n, types).
        pairs: float64 (scopes, radii, types, types): weighted.
    """
    found, squared = np.empty(len(types) + 1, np.int64), np.empty(len(types) + 1)
    for i in range(len(types)):
        own, region = types[i], regions[i]
        for k in range(near(index, index.x_um[i], index.y_um[i], len(rings) - 1.0, i + 1, found, squared)):
            j, distance = found[k], math.sqrt(squared[k])
            other, step = types[j], math.ceil(distance)
            ring = rings[step]
            counts[i, ring, other] += 1
            counts[j, ring, own] += 1
            nearest_um[i, other] = min(nearest_um[i, other], distance)
            nearest_um[j, own] = min(nearest_um[j, own], distance)
            if region >= 0 and regions[j] >= 0:
                pairs[0, ring, own, other] += weights[0, step]
                if region > 0 and regions[j] == region:
                    pairs[region, ring, own, other] += weights[region, step]
