"""The pixel edges that bound each mask.

Every shape feature is a sum over them, in any order, so holes and separate pieces are no special case.
"""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.core.masks import Masks
from nucleiflow.features.catalogue import HARMONICS

_LAST_HARMONIC = HARMONICS[-1]


class Boundaries(NamedTuple):
    """The edges of many masks.

    An edge is the y and x of its middle within the mask's box, in half pixels, and the way that it faces: 1
    for right or down, else -1. A mask's upright edges come first, two for each run of pixels.
    """

    edges: np.ndarray  # int32 (room, 3); rows from starts[-1] on are unused
    starts: np.ndarray  # int64 (n + 1,): into edges
    upright_stops: np.ndarray  # int64 (n,): where each mask's upright edges end
    diagonal_runs: np.ndarray  # int64 (n,): how many runs of pixels lie along both diagonals


def find_boundaries(masks: Masks) -> Boundaries:
    """The edges of all of `masks`."""
    return Boundaries(*_find_edges(masks.boxes, masks.starts, masks.pixels))


def crofton_perimeter(boundaries: Boundaries, mpp_y: float, mpp_x: float) -> np.ndarray:
    """Each mask's perimeter in micrometres, from its `boundaries` and a pixel's `mpp_y` and `mpp_x`.

    Crofton's estimate sums, over four directions, the runs of pixels times the spacing of the lines and the
    angle that the direction stands for.
    """
    _, starts, upright_stops, diagonal = boundaries
    across, down = (upright_stops - starts[:-1]) / 2, (starts[1:] - upright_stops) / 2
    slant, spacing = math.atan2(mpp_y, mpp_x), mpp_y * mpp_x / math.hypot(mpp_y, mpp_x)
    return across * mpp_y * slant + down * mpp_x * (np.pi / 2 - slant) + diagonal * spacing * np.pi / 4


def radial_features(
    boundaries: Boundaries, centre_y: np.ndarray, centre_x: np.ndarray, mpp_y: float, mpp_x: float
) -> dict[str, np.ndarray]:
    """The columns that describe the distance from each mask's centroid to its boundary.

    Args:
        boundaries: The masks' edges.
        centre_y: Each centroid, in level-0 pixels from the top of its box.
        centre_x: Likewise, from the left.
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.
    """
    mean, sd, least, greatest, *harmonics = _radii(
        boundaries.edges, boundaries.starts, centre_y, centre_x, mpp_y, mpp_x
    )
    return {
        "radius_mean_um": mean,
        "radius_sd_um": sd,
        "radius_min_um": least,
        "radius_max_um": greatest,
        **{f"harmonic_{k}": harmonics[k - 1] for k in HARMONICS},
    }


@kernel
def _find_edges(
    boxes: np.ndarray, mask_starts: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The four arrays of `Boundaries`.

    Args:
        boxes: int64 (n, 4).
        mask_starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (mask_starts[-1],).
    """
    room = 0
    for i in range(len(boxes)):
        room += 2 * (boxes[i, 2] - boxes[i, 0] + 1) * (boxes[i, 3] - boxes[i, 1] + 1)
    edges, starts = np.empty((room, 3), np.int32), np.zeros(len(boxes) + 1, np.int64)
    upright_stops, diagonal_runs = np.empty(len(boxes), np.int64), np.empty(len(boxes), np.int64)
    for i in range(len(boxes)):
        height, width = boxes[i, 2] - boxes[i, 0] + 2, boxes[i, 3] - boxes[i, 1] + 2
        framed = _framed(pixels[mask_starts[i] :], height, width)
        upright_stops[i] = starts[i] + _list_edges(framed, width, 1, edges[starts[i] :])
        starts[i + 1] = upright_stops[i] + _list_edges(framed, width, width, edges[upright_stops[i] :])
        below_left, below_right, diagonal = framed[width - 1 :], framed[width + 1 :], np.int32(0)
        for k in range(len(below_right)):
            diagonal = np.int32(diagonal + (framed[k] > below_left[k]) + (framed[k] > below_right[k]))
        diagonal_runs[i] = diagonal
    return edges, starts, upright_stops, diagonal_runs


@subkernel
def _framed(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """uint8 (height * width,): the flat uint8 `mask`, with one empty pixel added all round it."""
    framed = np.zeros(height * width, np.uint8)
    for y in range(height - 2):
        source, target = mask[y * (width - 2) :], framed[(y + 1) * width + 1 :]
        for x in range(width - 2):
            target[x] = source[x]
    return framed


@subkernel
def _list_edges(framed: np.ndarray, width: int, step: int, edges: np.ndarray) -> int:
    """Lists the edges between each pixel and the one `step` further on. Returns how many there are.

    `framed` is uint8 (height * width,), and `edges`, int32 (room, 3), is filled from its start.
    """
    beside, found, n = framed[step:], np.empty(len(framed), np.uint32), np.uint64(0)
    for k in range(len(beside)):
        found[n] = k
        n += np.uint64(framed[k] != beside[k])
    for e in range(n):
        y, x = divmod(found[e], np.uint32(width))
        edges[e, 0], edges[e, 1], edges[e, 2] = (
            2 * y - (step == 1),
            2 * x - (step != 1),
            2 * framed[found[e]] - 1,
        )
    return len(found[:n])


@kernel
def _radii(
    edges: np.ndarray,
    starts: np.ndarray,
    centre_y: np.ndarray,
    centre_x: np.ndarray,
    mpp_y: float,
    mpp_x: float,
) -> np.ndarray:
    """Measures the radius round each boundary. Harmonic k comes from the sum of r·dθ·exp(ikθ).

    Args:
        edges: int32 (edges, 3).
        starts: int64 (n + 1,), into `edges`.
        centre_y: float64 (n,), in pixels within the box.
        centre_x: Likewise.
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.

    Returns:
        float64 (4 + harmonics, n): mean, deviation, least and greatest radius, then harmonics from 1 up.
    """
    out = np.empty((4 + _LAST_HARMONIC, len(centre_y)))
    for i in range(len(centre_y)):
        own = edges[starts[i] : starts[i + 1]]
        turns, terms = np.empty(len(own), np.complex128), np.empty(len(own), np.complex128)
        total = squares = greatest = swept = 0.0
        least = math.inf
        for e in range(len(own)):
            y, x = (own[e, 0] / 2 - centre_y[i]) * mpp_y, (own[e, 1] / 2 - centre_x[i]) * mpp_x
            radius = math.sqrt(y * y + x * x)
            total, squares = total + radius, squares + radius * radius
            least, greatest = min(least, radius), max(greatest, radius)
            inverse = 1 / max(radius, 1e-9)
            arc = own[e, 2] * inverse * (x * mpp_y if own[e, 0] & 1 else y * mpp_x)
            turns[e], terms[e], swept = complex(x * inverse, y * inverse), arc, swept + arc
        mean = total / len(own)
        out[0, i], out[1, i] = mean, math.sqrt(max(squares / len(own) - mean * mean, 0.0))
        out[2, i], out[3, i] = least, greatest
        for k in range(1, _LAST_HARMONIC + 1):
            harmonic = 0j
            for e in range(len(own)):
                terms[e] = term = terms[e] * turns[e]
                harmonic += term
            out[3 + k, i] = 2 * math.sqrt(harmonic.real**2 + harmonic.imag**2) / swept
    return out
