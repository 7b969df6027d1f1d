"""Convex hulls. As in scikit-image, a hull is stretched over the middles of the pixels' edges."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel

_NOWHERE = 1 << 40
_PARALLEL = 1e-9


@kernel
def measure_hulls(
    edges: np.ndarray,
    starts: np.ndarray,
    upright_stops: np.ndarray,
    boxes: np.ndarray,
    mpp_y: float,
    mpp_x: float,
) -> np.ndarray:
    """Measures each mask's convex hull.

    Args:
        edges: int32 (edges, 3), as in `Boundaries`.
        starts: int64 (n + 1,), into `edges`.
        upright_stops: int64 (n,), where each mask's upright edges end.
        boxes: int64 (n, 4).
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.

    Returns:
        float64 (4, n): the pixel centres inside; then perimeter, and greatest and least caliper width, in
            micrometres.
    """
    out = np.empty((4, len(boxes)))
    for i in range(len(boxes)):
        height, width = boxes[i, 2] - boxes[i, 0], boxes[i, 3] - boxes[i, 1]
        gaps = _side_gaps(edges[starts[i] : upright_stops[i]], height, width)
        left, right = _convex_side(gaps[0]), _convex_side(gaps[1])
        out[0, i] = height * width - _centres_outside(left) - _centres_outside(right)
        corners = np.empty((2, len(left) + len(right)))
        for k in range(len(left)):
            corners[0, k], corners[1, k] = left[k, 0] * mpp_y / 2, left[k, 1] * mpp_x / 2
        for k in range(len(right)):
            corners[0, -1 - k] = right[k, 0] * mpp_y / 2
            corners[1, -1 - k] = (2 * width - right[k, 1]) * mpp_x / 2
        out[1, i], out[2, i], out[3, i] = _calipers(corners[0], corners[1])
    return out


@subkernel
def _side_gaps(upright_edges: np.ndarray, height: int, width: int) -> np.ndarray:
    """From the box's left and right sides to the nearest edge middle, at each half row, in half pixels.

    `upright_edges` is int32 (edges, 3). Returns int64 (2, 2 * height + 1), with _NOWHERE in empty rows.
    """
    gaps = np.full((2, 2 * height + 1), _NOWHERE)
    for e in range(len(upright_edges)):
        row, side = upright_edges[e, 0], e & 1
        gap = 2 * width - upright_edges[e, 1] if side else upright_edges[e, 1]
        for step in (-1, 0, 1):
            gaps[side, row + step] = min(gaps[side, row + step], gap + abs(step))
    return gaps


@subkernel
def _convex_side(gaps: np.ndarray) -> np.ndarray:
    """Andrew's monotone chain: the half row and gap of each corner on one side.

    `gaps` is int64 (2 * height + 1,). Returns int64 (corners, 2).
    """
    chain = np.empty((len(gaps), 2), np.int64)
    n = 0
    for row in range(len(gaps)):
        if gaps[row] < _NOWHERE:
            while n > 1 and (
                (chain[n - 1, 1] - chain[n - 2, 1]) * (row - chain[n - 2, 0])
                >= (gaps[row] - chain[n - 2, 1]) * (chain[n - 1, 0] - chain[n - 2, 0])
            ):
                n -= 1
            chain[n, 0], chain[n, 1] = row, gaps[row]
            n += 1
    return chain[:n]


@subkernel
def _centres_outside(chain: np.ndarray) -> int:
    """The pixel centres between a side of the box and that side of the hull, `chain`: int64 (corners, 2)."""
    outside = 0
    for k in range(len(chain) - 1):
        rows, shift = chain[k + 1, 0] - chain[k, 0], chain[k + 1, 1] - chain[k, 1]
        for row in range(chain[k, 0] | 1, chain[k + 1, 0], 2):
            gap = chain[k, 1] + shift * (row - chain[k, 0]) / rows
            outside += math.ceil((gap - 1) / 2)
    return outside


@subkernel
def _calipers(y: np.ndarray, x: np.ndarray) -> tuple[float, float, float]:
    """Perimeter, diameter and least width of a convex polygon that runs anticlockwise on screen.

    Its corners `y` and `x` are float64 (corners,).
    """
    perimeter = farthest = 0.0
    narrowest, far = math.inf, -len(y)
    for a in range(-len(y), 0):
        dy, dx = y[a + 1] - y[a], x[a + 1] - x[a]
        length = math.sqrt(dy * dy + dx * dx)
        if length == 0:
            continue
        # The corner opposite a side moves on round the polygon as the side does.
        far = max(far, a + 1)
        while (x[far + 1] - x[far]) * dy - (y[far + 1] - y[far]) * dx > -_PARALLEL:
            farthest = max(farthest, (y[far] - y[a]) ** 2 + (x[far] - x[a]) ** 2)
            far += 1
        for end in (a, a + 1):
            farthest = max(farthest, (y[far] - y[end]) ** 2 + (x[far] - x[end]) ** 2)
        perimeter += length
        narrowest = min(narrowest, ((x[far] - x[a]) * dy - (y[far] - y[a]) * dx) / length)
    return perimeter, math.sqrt(farthest), narrowest
