"""Joins the pieces of large nuclei, whose folds and nucleoli leave dips in the network's depth.

Between two nuclei the depth is low along most of the cut, and within one it is not. Less of that depth is
needed where the pieces are large together, or make a better ellipse than they do apart.
"""

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel
from nucleiflow.segmentation.basins import touching
from nucleiflow.segmentation.candidates import Candidates

LARGE_UM2, LARGEST_UM2 = 100.0, 300.0  # more area counts for no more, or a giant would take its neighbours
AREA_WORTH, SHAPE_WORTH = 0.23, 0.1  # in depth: of e times the area, and of 1/e of the raggedness
LEAST_RAGGEDNESS = 0.003  # about what the pixels give an ellipse


def join_pieces(candidates: Candidates, depth: np.ndarray, level: float) -> None:
    """Joins pairs that are each other's likeliest partners. So no chain can reach beyond a tile's halo.

    Args:
        candidates: Changed in place. A pair takes the lower of its numbers.
        depth: uint8, the members' vote on depth.
        level: The mean depth along the cut, from 0 to 1, above which a pair of LARGE_UM2 is joined.
    """
    image, count = candidates.image, len(candidates.clump)
    crossings, pairs = touching(image, candidates.pixels, count)
    across, edges = depth.ravel()[crossings[:, :2]].mean(1) / 255, crossings[:, 2]
    cut_depth = np.bincount(edges, across) / np.bincount(edges)
    moments = np.zeros((count, 6), np.int64)
    _add_moments(image.ravel(), image.shape[1], candidates.runs, moments)
    oneness = cut_depth + _worth_of_shapes(moments[pairs])
    pairs, oneness = pairs[oneness > level], oneness[oneness > level]
    order = np.argsort(-oneness, kind="stable")
    is_first_choice = np.zeros(pairs.size, bool)
    is_first_choice[np.unique(pairs[order], return_index=True)[1]] = True
    pairs = pairs[order][is_first_choice.reshape(-1, 2).all(1)]
    numbers = np.arange(count)
    numbers[pairs[:, 1]] = pairs[:, 0]
    candidates.renumber(numbers)


def _worth_of_shapes(moments: np.ndarray) -> np.ndarray:
    """How much the shapes of pairs speak for their being one, from their `moments`, (pairs, 2, 6)."""
    together = moments.sum(1)
    raggedness_apart = (_raggedness(moments) * moments[..., 0]).sum(1) / together[:, 0]
    size = np.minimum(together[:, 0] * ANALYSIS_MPP**2, LARGEST_UM2) / LARGE_UM2
    return AREA_WORTH * np.log(size) + SHAPE_WORTH * np.log(raggedness_apart / _raggedness(together))


def _raggedness(moments: np.ndarray) -> np.ndarray:
    """The share by which shapes are smaller than the ellipses with their `moments`, (..., 6)."""
    n, sy, sx, syy, syx, sxx = np.moveaxis(moments, -1, 0)
    # Whole numbers until the division, so that a shape's place in its window cannot change the rounding.
    yy, yx, xx = (n * syy - sy * sy) / n**2, (n * syx - sy * sx) / n**2, (n * sxx - sx * sx) / n**2
    ellipse_px = 4 * np.pi * np.sqrt((yy + 1 / 12) * (xx + 1 / 12) - yx**2)
    return (1 - n / ellipse_px).clip(min=0) + LEAST_RAGGEDNESS


@kernel
def _add_moments(image: np.ndarray, width: int, runs: np.ndarray, moments: np.ndarray) -> None:
    """Sums 1, y, x, y * y, y * x and x * x over each candidate.

    Args:
        image: int32 (h * w,), each pixel's candidate.
        width: w.
        runs: uint32 (n, 2), the candidates' runs.
        moments: int64 (candidates + 1, 6), zeros on entry.
    """
    for run in range(len(runs)):
        y, first = divmod(np.int64(runs[run, 0]), width)
        k, n = np.uint32(image[runs[run, 0]]), np.int64(runs[run, 1]) - runs[run, 0]
        sx = n * (2 * first + n - 1) // 2
        sxx = n * first * (first + n - 1) + n * (n - 1) * (2 * n - 1) // 6
        for i, term in enumerate((n, n * y, sx, n * y * y, y * sx, sxx)):
            moments[k, i] += term
