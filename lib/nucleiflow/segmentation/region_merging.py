"""Greedy merging of neighbouring regions, by Fisher's distance or by description length.

Both take any label image, in which 0 is a region like the others, and return int32 labels from 1.
"""

import math

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel

VARIANCE_FLOOR = 1 / 12  # that of rounding to whole levels
BITS_PER_EDGE = math.log2(3)


def merge_fisher(labels: np.ndarray, grey: np.ndarray, threshold: float = 1.0) -> np.ndarray:
    """Merges the neighbours with the least Fisher distance, again and again (Hukkanen 2018).

    Args:
        labels: The regions to start from.
        grey: The image whose means and variances are compared, of the same shape.
        threshold: Merging stops when no distance is below this.
    """
    return _merged(labels, grey, True, float(threshold))


def merge_mdl(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Merges the neighbours that save most bits, while any do (after Kanungo et al. 1995).

    Args:
        labels: The regions to start from.
        image: (h, w) or (h, w, channels). Each region's values are coded as one Gaussian.
    """
    return _merged(labels, image, False, 0.0)


def _merged(labels: np.ndarray, image: np.ndarray, fisher: bool, limit: float) -> np.ndarray:
    regions = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    count = regions.max() + 1
    # With a band of ones, the cross-products hold the area and the sums too. They add when regions merge.
    bands = [np.ones(labels.size), *image.reshape(labels.size, -1).T.astype(np.float64)]
    moments = np.empty((count, len(bands), len(bands)))
    for i, j in zip(*np.triu_indices(len(bands)), strict=True):
        moments[:, i, j] = moments[:, j, i] = np.bincount(regions.ravel(), bands[i] * bands[j])

    sides = [(regions[:, 1:], regions[:, :-1]), (regions[1:], regions[:-1])]
    pairs = [(np.minimum(a, b) * count + np.maximum(a, b))[a != b] for a, b in sides]
    keys, lengths = np.unique(np.concatenate(pairs), return_counts=True)
    owners = np.arange(count)
    _merge(moments, np.column_stack(np.divmod(keys, count)).ravel(), lengths, fisher, limit, owners)
    while (owners[owners] != owners).any():
        owners = owners[owners]
    return (np.unique(owners, return_inverse=True)[1] + 1).astype(np.int32)[regions]


@subkernel
def _fisher_distance(moments: np.ndarray, a: int, b: int) -> float:
    """Between regions `a` and `b`. `moments` is float64 (regions, 2, 2), as for `_merge`."""
    scatter = 0.0
    for region in (a, b):
        area = moments[region, 0, 0]
        scatter += max(moments[region, 1, 1] - moments[region, 0, 1] ** 2 / area, area * VARIANCE_FLOOR)
    contrast = moments[a, 0, 1] / moments[a, 0, 0] - moments[b, 0, 1] / moments[b, 0, 0]
    return (moments[a, 0, 0] + moments[b, 0, 0]) * contrast**2 / scatter


@subkernel
def _description_bits(moments: np.ndarray, a: int, b: int, scratch: np.ndarray) -> float:
    """The bits of the union of regions `a` and `b`, or of one region if they are the same.

    `moments` is float64 (regions, bands, bands), as for `_merge`, and `scratch` is float64 (bands, bands).
    """
    size = len(scratch)
    for i in range(size):
        for j in range(size):
            scratch[i, j] = moments[a, i, j] + (moments[b, i, j] if a != b else 0.0)
    # Eliminating the band of ones centres the rest; the later pivots multiply to the determinant.
    area, determinant = scratch[0, 0], 1.0
    for pivot in range(size):
        if pivot:
            scratch[pivot, pivot] += area * VARIANCE_FLOOR
            determinant *= scratch[pivot, pivot] / area
        for i in range(pivot + 1, size):
            for j in range(i, size):
                scratch[i, j] -= scratch[pivot, i] * scratch[pivot, j] / scratch[pivot, pivot]
    parameters = size * (size + 1) // 2 - 1
    return (area * math.log2(determinant) + parameters * math.log2(area)) / 2


@subkernel
def _set_score(tournament: np.ndarray, border: int, score: float) -> None:
    """Gives `border` a new `score` in `tournament`, a binary tree in float64 (2 * borders,).

    The second half holds the borders' scores, and every other node the lesser of its two children.
    """
    node = len(tournament) // 2 + border
    while node and tournament[node] != score:
        tournament[node] = score
        score, node = min(score, tournament[node ^ 1]), node // 2


@kernel
def _merge(
    moments: np.ndarray,
    sides: np.ndarray,
    lengths: np.ndarray,
    fisher: bool,
    limit: float,
    owners: np.ndarray,
) -> None:
    """Removes the border with the least score, again and again. All its arrays are changed.

    Args:
        moments: float64 (regions, bands, bands), the sums of products of a band of ones and the channels.
        sides: int64 (2 * borders,). Border k lies between regions `sides[2 * k]` and `sides[2 * k + 1]`.
        lengths: int64 (borders,), in pixel edges; 0 once a border is gone.
        fisher: Whether the score is Fisher's distance, or else the change in bits.
        limit: Merging stops when no score is below this.
        owners: int64 (regions,): each region itself on entry, and then the one that absorbed it.
    """
    scratch, bits = np.empty(moments.shape[1:]), np.empty(len(moments))
    first_side, next_side = np.full(len(moments), -1), np.full(len(sides), -1)  # a linked list per region
    side_towards = np.full(len(moments), -1)
    tournament = np.full(2 * max(len(lengths), 1), np.inf)
    changed, changed_count = np.arange(len(sides)), len(sides)
    for side in range(len(sides)):
        next_side[side], first_side[sides[side]] = first_side[sides[side]], side
    for region in range(len(moments)):
        bits[region] = _description_bits(moments, region, region, scratch)

    while True:
        for side in changed[:changed_count]:
            a, b = min(sides[side], sides[side ^ 1]), max(sides[side], sides[side ^ 1])
            if fisher:
                score = _fisher_distance(moments, a, b)
            else:
                score = _description_bits(moments, a, b, scratch) - bits[a] - bits[b]
                score -= BITS_PER_EDGE * lengths[side // 2]
            _set_score(tournament, side // 2, score)
            side_towards[a] = side_towards[b] = -1
        if tournament[1] >= limit:
            return
        node = 1
        while node < len(lengths):
            node = 2 * node + (tournament[2 * node] != tournament[node])
        border = node - len(lengths)
        kept, absorbed = sides[2 * border], sides[2 * border + 1]
        owners[absorbed], lengths[border] = kept, 0
        _set_score(tournament, border, np.inf)
        for i in range(len(scratch)):
            for j in range(len(scratch)):
                moments[kept, i, j] += moments[absorbed, i, j]
        bits[kept] = _description_bits(moments, kept, kept, scratch)

        # The two lists become one, and two borders with the same neighbour become one border.
        changed_count, heads = 0, (first_side[kept], first_side[absorbed])
        for side in heads:
            while side >= 0:
                if lengths[side // 2]:
                    twin = side_towards[sides[side ^ 1]]
                    if twin < 0:
                        sides[side], side_towards[sides[side ^ 1]] = kept, side
                        changed[changed_count] = side
                        changed_count += 1
                    else:
                        lengths[twin // 2], lengths[side // 2] = lengths[twin // 2] + lengths[side // 2], 0
                        _set_score(tournament, side // 2, np.inf)
                side = next_side[side]
        first_side[kept] = -1
        for side in changed[:changed_count]:
            next_side[side], first_side[kept] = first_side[kept], side
