"""The finest watershed of a relief, as a graph that coarser watersheds only have to merge.

Images here have a border of one pixel that is outside the mask. Kernels take them flat, as (h * w,), and
index them by unsigned integers, which spare numba a check for negative indices.
"""

from typing import Any, NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel


class Basins(NamedTuple):
    """Basins are numbered from 1, in raster order of their summits."""

    image: np.ndarray  # int32 (h, w)
    pixels: np.ndarray  # uint32: the mask's pixels, in raster order
    runs: np.ndarray  # from `find_runs`
    summits: np.ndarray  # int32 (basins + 1): the pixel that each basin climbs to
    pairs: np.ndarray  # int32 (edges, 2): basins that touch
    peaks: np.ndarray  # float32 (reliefs, basins + 1)
    saddles: np.ndarray  # float32 (reliefs, edges): the highest crossing of each edge


def find_basins(reliefs: list[np.ndarray], mask: np.ndarray) -> Basins:
    """Lets each pixel climb by steepest ascent. Unlike flooding, that does not depend on any order.

    Args:
        reliefs: float32 images. The first shapes the basins, and each gives their peaks and saddles.
        mask: The pixels that take part. Its border must be empty.
    """
    width = mask.shape[1]
    pixels = np.flatnonzero(mask).astype(np.uint32)
    image = np.zeros(mask.shape, np.int32)
    summits = np.zeros(len(pixels) + 1, np.int32)
    steps = np.empty(mask.size, np.int32)
    _steps_uphill(reliefs[0].ravel(), mask.ravel(), width, steps)
    count = _climb(steps, pixels, image.ravel(), summits)
    runs, (crossings, pairs) = find_runs(image, pixels), touching(image, pixels, count)
    peaks = np.full((len(reliefs), count + 1), -np.inf, np.float32)
    saddles = np.full((len(reliefs), len(pairs)), -np.inf, np.float32)
    for relief, peak, saddle in zip(reliefs, peaks, saddles, strict=True):
        _heights(relief.ravel(), image.ravel(), runs, crossings, peak, saddle)
    return Basins(image, pixels, runs, summits[: count + 1], pairs, peaks, saddles)


@kernel
def find_runs(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """uint32 (runs, 2): the flat start and stop of each stretch of one region, in raster order.

    `image` and `pixels` are as for `touching`.
    """
    runs, flat, count = np.empty((len(pixels) + 1, 2), np.uint32), image.reshape(-1), np.uint32(0)
    for at in pixels:
        runs[count, 0] = at  # The next pixel overwrites it, unless a run begins here.
        count += np.uint32(flat[at] != flat[np.uint32(at - 1)])
        runs[np.uint32(count - 1), 1] = at + 1
    return runs[:count]


@kernel
def touching(image: np.ndarray, pixels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges between the regions of an image.

    Args:
        image: int32 (h, w), each pixel's region, or 0.
        pixels: uint32 (n,), the flat indices of the regions' pixels.
        count: No region has a higher number.

    Returns:
        uint32 (crossings, 3), two neighbouring pixels and their edge; and int32 (edges, 2), each edge's
        regions, the lower number first.
    """
    crossings, pairs = np.empty((2 * len(pixels), 3), np.uint32), np.empty((2 * len(pixels), 2), np.int32)
    flat, width = image.reshape(-1), image.shape[1]
    newest = np.full(count + 1, -1, np.int32)  # each basin's edges form a linked list
    earlier = np.empty(len(pairs), np.int32)
    crossing_count = edge_count = 0
    for at in pixels:
        for other in (np.uint32(at + 1), np.uint32(at + width)):
            if min(flat[other], flat[other] ^ flat[at]) == 0:  # one branch, which is easy to predict
                continue
            low, high = min(flat[at], flat[other]), max(flat[at], flat[other])
            edge = newest[low]
            while edge >= 0 and pairs[edge, 1] != high:
                edge = earlier[edge]
            if edge < 0:
                edge, edge_count = edge_count, edge_count + 1
                pairs[edge, 0], pairs[edge, 1], earlier[edge], newest[low] = low, high, newest[low], edge
            row = crossings[crossing_count]
            row[0], row[1], row[2] = at, other, edge
            crossing_count += 1
    return crossings[:crossing_count], pairs[:edge_count]


@kernel
def _steps_uphill(relief: np.ndarray, mask: np.ndarray, width: int, steps: np.ndarray) -> None:
    """Finds the step to the highest of each pixel and its four neighbours; on a plateau, to the last.

    Args:
        relief: float32 (h * w,).
        mask: bool (h * w,). No step leads out of it.
        width: w.
        steps: int32 (h * w,), filled with offsets in all but the first and last rows; 0 on a summit.
    """
    inner = steps[width:-width]
    up, left, here, right, down = (
        relief,
        relief[width - 1 :],
        relief[width:],
        relief[width + 1 :],
        relief[2 * width :],
    )
    up_in, left_in, right_in, down_in = mask, mask[width - 1 :], mask[width + 1 :], mask[2 * width :]
    for i in range(len(inner)):
        best = _higher((np.float32(-np.inf), np.int32(0)), up[i], -width, up_in[i])
        best = _higher(_higher(best, left[i], -1, left_in[i]), here[i], 0, True)
        inner[i] = _higher(_higher(best, right[i], 1, right_in[i]), down[i], width, down_in[i])[1]


@subkernel
def _higher(best: tuple[Any, Any], height: float, step: int, is_open: bool) -> tuple[Any, Any]:
    """The higher of `best` and a neighbour, each as a height and a step. A closed neighbour never wins."""
    wins = is_open & (height >= best[0])
    return height if wins else best[0], np.int32(step) if wins else best[1]


@kernel
def _climb(steps: np.ndarray, pixels: np.ndarray, image: np.ndarray, summits: np.ndarray) -> int:
    """Follows the steps to their summits, and returns the number of basins.

    Args:
        steps: int32 (h * w,). It is overwritten.
        pixels: uint32 (n,), the mask's pixels.
        image: int32 (h * w,), filled with each pixel's basin.
        summits: int32 (n + 1,), filled from index 1 with each basin's summit.
    """
    count = 0
    for at in pixels:
        if steps[at] == 0:
            count += 1
            image[at], summits[count] = count, at
        steps[at] += steps[np.uint32(at + steps[at])]
    # After a pass each way nearly every step ends on a summit, so the loop below is seldom entered.
    for at in pixels[::-1]:
        steps[at] += steps[np.uint32(at + steps[at])]
    for at in pixels:
        top = np.uint32(at + steps[at])
        top = np.uint32(top + steps[top])
        while steps[top]:
            top = np.uint32(top + steps[top])
        steps[at], image[at] = np.int64(top) - at, image[top]
    return count


@kernel
def _heights(
    relief: np.ndarray,
    image: np.ndarray,
    runs: np.ndarray,
    crossings: np.ndarray,
    peaks: np.ndarray,
    saddles: np.ndarray,
) -> None:
    """Finds the highest pixel of each basin, and the highest crossing of each edge.

    Args:
        relief: float32 (h * w,).
        image: int32 (h * w,), each pixel's basin.
        runs: uint32 (n, 2), the basins' runs.
        crossings: uint32 (crossings, 3), from `touching`.
        peaks: float32 (basins + 1,), -inf on entry.
        saddles: float32 (edges,), -inf on entry.
    """
    for run in range(len(runs)):
        basin = np.uint32(image[runs[run, 0]])
        peak = peaks[basin]
        for at in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
            peak = max(peak, relief[at])
        peaks[basin] = peak
    for i in range(len(crossings)):
        edge = crossings[i, 2]
        saddles[edge] = max(saddles[edge], min(relief[crossings[i, 0]], relief[crossings[i, 1]]))
