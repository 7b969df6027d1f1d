"""The watershed ensemble, and the pooling of its edges (after Czakon et al. 2015)."""

from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.segmentation.basins import Basins, find_basins
from nucleiflow.segmentation.filters import smoothed, to_px
from nucleiflow.segmentation.morphology import filled_holes
from nucleiflow.segmentation.signal import BACKGROUND_LEVEL, CONTRAST_LEVELS
from nucleiflow.settings.segmentation import Recipe

MAX_DISTANCE_PX = 20  # bounds the distance transform's reach


class Watersheds(NamedTuple):
    """Ways to group basins, in int64. Each maps a basin's number to the lowest number in its group."""

    basins: Basins
    members: np.ndarray  # (watersheds, basins + 1): each watershed's own
    pooled: np.ndarray  # joined across the edges that too few watersheds drew
    disputed: np.ndarray  # joined across every edge that any watershed left out: the clumps


def relief_of(mask: np.ndarray, contrast: np.ndarray, depth: np.ndarray | None, recipe: Recipe) -> np.ndarray:
    """A float32 image that is high at the centres of nuclei and low between them.

    Args:
        mask: The nuclear pixels. The relief rises with distance from their edge.
        contrast: The patch's local contrast. The relief rises with it.
        depth: The members' uint8 vote on depth, if any gave one.
        recipe: The weights of the three.
    """
    contrast = filled_holes(contrast, to_px(recipe.hole_reach_um))
    darkness = recipe.darkness_weight / CONTRAST_LEVELS
    depth, rise = (contrast, 0.0) if depth is None else (depth, recipe.depth_weight / 255)
    relief = cv2.addWeighted(contrast, darkness, depth, rise, -darkness * BACKGROUND_LEVEL, dtype=cv2.CV_32F)
    if recipe.distance_weight:
        distance = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
        np.minimum(distance, MAX_DISTANCE_PX, out=distance)
        cv2.scaleAdd(distance, recipe.distance_weight * ANALYSIS_MPP, relief, relief)
    return relief


def watersheds(relief: np.ndarray, mask: np.ndarray, recipe: Recipe) -> Watersheds:
    """Runs one watershed for each smoothing and marker spacing, and pools their edges.

    Args:
        relief: From `relief_of`.
        mask: The nuclear pixels. Its border must be empty.
        recipe: The smoothings, the markers' rules, and the share of watersheds that keeps an edge.
    """
    basins = find_basins([smoothed(relief, sigma) for sigma in sorted(recipe.relief_smoothing_um)], mask)
    spacings_um = np.array(recipe.marker_spacings_um)
    dips = recipe.marker_dip * (spacings_um + 1e-9) / (spacings_um.mean() + 1e-9)
    summits = np.column_stack(np.divmod(basins.summits, mask.shape[1]))
    members = []
    for peaks, saddles in zip(basins.peaks, basins.saddles, strict=True):
        order = np.argsort(-saddles, kind="stable")
        pairs, saddles = basins.pairs[order], saddles[order]
        for spacing_um, dip in zip(spacings_um, dips, strict=True):
            members.append(_flood(pairs, saddles, peaks, summits, spacing_um / ANALYSIS_MPP, dip))
    drawn = np.mean([groups[basins.pairs[:, 0]] != groups[basins.pairs[:, 1]] for groups in members], 0)

    def joined(across: np.ndarray) -> np.ndarray:
        return _join(basins.pairs[across], len(basins.summits))

    pooled = joined(drawn < max(recipe.edge_level, 1e-9))
    return Watersheds(basins, np.array(members), pooled, joined(drawn < 1))


@subkernel
def _root(parents: np.ndarray, basin: int) -> int:
    """The lowest basin in the group of `basin`. It shortens the paths in `parents`, int64 (basins + 1,)."""
    while parents[basin] != basin:
        parents[basin] = parents[parents[basin]]
        basin = parents[basin]
    return basin


@subkernel
def _flattened(parents: np.ndarray) -> np.ndarray:
    """Points all of `parents`, int64 (basins + 1,), at their roots. One pass serves, as parents are lower."""
    for basin in range(len(parents)):
        parents[basin] = parents[parents[basin]]
    return parents


@kernel
def _flood(
    pairs: np.ndarray,
    saddles: np.ndarray,
    peaks: np.ndarray,
    summits: np.ndarray,
    spacing_px: float,
    dip: float,
) -> np.ndarray:
    """Goes down the saddles. Two hills stay apart if both stand out and their tops are far enough apart.

    Args:
        pairs: int32 (edges, 2), highest saddle first.
        saddles: float32 (edges,), in that order.
        peaks: float32 (basins + 1,).
        summits: int32 (basins + 1, 2), y and x.
        spacing_px: The least distance between tops.
        dip: The lower top must be more than this above the saddle.

    Returns:
        int64 (basins + 1,): the lowest number in each basin's group.
    """
    parents, tops = np.arange(len(peaks)), np.arange(len(peaks))
    for edge in range(len(pairs)):
        a, b = _root(parents, pairs[edge, 0]), _root(parents, pairs[edge, 1])
        a, b = min(a, b), max(a, b)
        first, second = tops[a], tops[b]
        dy, dx = summits[first, 0] - summits[second, 0], summits[first, 1] - summits[second, 1]
        if min(peaks[first], peaks[second]) - saddles[edge] <= dip or dy * dy + dx * dx < spacing_px**2:
            parents[b] = a
            tops[a] = first if peaks[first] >= peaks[second] else second
    return _flattened(parents)


@kernel
def _join(pairs: np.ndarray, count: int) -> np.ndarray:
    """int64 (count,): the lowest number in each basin's group, once `pairs`, int32 (edges, 2), are joined."""
    parents = np.arange(count)
    for edge in range(len(pairs)):
        a, b = _root(parents, pairs[edge, 0]), _root(parents, pairs[edge, 1])
        parents[max(a, b)] = min(a, b)
    return _flattened(parents)
