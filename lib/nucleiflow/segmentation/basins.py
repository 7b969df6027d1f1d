"""The finest watershed of a relief, as a graph that coarser watersheds only have to merge.

Images here have a border of one pixel that is outside the mask, and are indexed flat.
"""

from typing import NamedTuple

import numpy as np

from nucleiflow.kernel import kernel, subkernel


class Basins(NamedTuple):
    """Basins are numbered from 1, in raster order of their first pixels."""

    image: np.ndarray  # int32 (h, w)
    pixels: np.ndarray  # int32: the mask's pixels, in raster order
    summits: np.ndarray  # int32 (basins + 1): the pixel that each basin climbs to
    pairs: np.ndarray  # int32 (edges, 2): basins that touch
    peaks: np.ndarray  # float32 (reliefs, basins + 1)
    saddles: np.ndarray  # float32 (reliefs, edges): the highest crossing of each edge


def find_basins(reliefs: list[np.ndarray], mask: np.ndarray) -> Basins:
    """Each pixel climbs the first relief by steepest ascent, which no order of flooding can affect."""
    width = mask.shape[1]
    pixels = np.flatnonzero(mask).astype(np.int32)
    image = np.zeros(mask.size, np.int32)
    summits = np.zeros(len(pixels) + 1, np.int32)
    count = _climb(reliefs[0].ravel(), mask.ravel(), width, pixels, image, summits)
    crossings = np.empty((2 * len(pixels), 3), np.int32)
    pairs = np.empty((2 * len(pixels), 2), np.int32)
    crossing_count, edge_count = _touch(image, width, pixels, count, crossings, pairs)
    peaks = np.full((len(reliefs), count + 1), -np.inf, np.float32)
    saddles = np.full((len(reliefs), edge_count), -np.inf, np.float32)
    for relief, peak, saddle in zip(reliefs, peaks, saddles, strict=True):
        _heights(relief.ravel(), image, pixels, crossings[:crossing_count], peak, saddle)
    return Basins(image.reshape(mask.shape), pixels, summits[: count + 1], pairs[:edge_count], peaks, saddles)


@subkernel
def _uphill(relief: np.ndarray, mask: np.ndarray, width: int, at: int) -> int:
    """The highest of a pixel and its four neighbours; the last in raster order on a plateau."""
    best, height = at, relief[at]
    for other in (at - width, at - 1, at + 1, at + width):
        value = relief[np.uint32(other)]
        if mask[np.uint32(other)] & ((value > height) | ((value == height) & (other > best))):
            best, height = other, value
    return best


@kernel
def _climb(
    relief: np.ndarray,
    mask: np.ndarray,
    width: int,
    pixels: np.ndarray,
    image: np.ndarray,
    summits: np.ndarray,
) -> int:
    count = 0
    path = np.empty(len(pixels), np.uint32)
    for start in pixels:
        at, length = np.int64(start), 0
        while image[at] == 0:
            path[length] = at
            length += 1
            higher = _uphill(relief, mask, width, at)
            if higher == at:
                count += 1
                image[at], summits[count] = count, at
            at = higher
        for step in range(length):
            image[path[step]] = image[at]
    return count


@kernel
def _touch(
    image: np.ndarray, width: int, pixels: np.ndarray, count: int, crossings: np.ndarray, pairs: np.ndarray
) -> tuple[int, int]:
    """Lists the edges, and each pair of pixels across one as (pixel, pixel, edge)."""
    newest = np.full(count + 1, -1, np.int32)  # each basin's edges form a linked list
    earlier = np.empty(len(pairs), np.int32)
    crossing_count = edge_count = 0
    for at in pixels:
        for other in (at + 1, at + width):
            low, high = min(image[at], image[other]), max(image[at], image[other])
            if low == 0 or high == low:
                continue
            edge = newest[low]
            while edge >= 0 and pairs[edge, 1] != high:
                edge = earlier[edge]
            if edge < 0:
                edge, edge_count = edge_count, edge_count + 1
                pairs[edge, 0], pairs[edge, 1], earlier[edge], newest[low] = low, high, newest[low], edge
            row = crossings[crossing_count]
            row[0], row[1], row[2] = at, other, edge
            crossing_count += 1
    return crossing_count, edge_count


@kernel
def _heights(
    relief: np.ndarray,
    image: np.ndarray,
    pixels: np.ndarray,
    crossings: np.ndarray,
    peaks: np.ndarray,
    saddles: np.ndarray,
) -> None:
    for at in pixels:
        peaks[image[at]] = max(peaks[image[at]], relief[at])
    for i in range(len(crossings)):
        edge = crossings[i, 2]
        saddles[edge] = max(saddles[edge], min(relief[crossings[i, 0]], relief[crossings[i, 1]]))
