"""The convex hull of each smooth boundary, and the widths that it gives."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.features.boundary import cross, length

# Points are ordered along a slant that no row of pixels follows, so that none tie.
_SLANT = 1 / math.pi**3
_STRAIGHT_UM2 = 1e-12


@kernel
def measure_hulls(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Measures the convex hull of each boundary.

    Args:
        points: complex128 (points,), as in `Boundaries`.
        starts: int64 (n + 1,), into `points`.

    Returns:
        float64 (6, n): area, perimeter, greatest and least caliper width, and width along x and along y.
    """
    out = np.empty((6, len(starts) - 1))
    for i in range(len(starts) - 1):
        hull = _convex_hull(points[starts[i] : starts[i + 1]])
        area = perimeter = 0.0
        left = right = hull[0].real
        top = bottom = hull[0].imag
        for k, corner in enumerate(hull):
            area, perimeter = area + cross(hull[k - 1], corner) / 2, perimeter + length(corner - hull[k - 1])
            left, right = min(left, corner.real), max(right, corner.real)
            top, bottom = min(top, corner.imag), max(bottom, corner.imag)
        out[0, i], out[1, i], out[4, i], out[5, i] = area, perimeter, right - left, bottom - top
        out[2, i], out[3, i] = _calipers(hull)
    return out


@subkernel
def _convex_hull(points: np.ndarray) -> np.ndarray:
    """Andrew's monotone chain: the corners round complex128 `points`, clockwise on screen."""
    order = _order_round_ring(points.imag + _SLANT * points.real)
    hull, n, kept = np.empty(2 * len(points), np.complex128), 0, 1
    last = len(points) - 1
    for k in range(2 * last + 1):  # down one side, and up the other
        point = points[order[last - abs(last - k)]]
        while n > kept and cross(hull[n - 1] - hull[n - 2], point - hull[n - 2]) < _STRAIGHT_UM2:
            n -= 1
        hull[n] = point
        n += 1
        kept = n if k == last else kept
    return hull[: n - 1]


@subkernel
def _order_round_ring(keys: np.ndarray) -> np.ndarray:
    """The indices that sort float64 `keys`. It is quickest where they rise both ways round from the least."""
    order, ahead = np.empty(len(keys), np.int64), np.argmin(keys) - len(keys)
    behind = ahead + len(keys) - 1
    for k in range(len(keys)):
        goes_ahead = keys[ahead] <= keys[behind]
        chosen, place = ahead if goes_ahead else behind, k
        ahead, behind = ahead + goes_ahead, behind - (not goes_ahead)
        while place and keys[order[place - 1]] > keys[chosen]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = chosen
    return order


@subkernel
def _calipers(hull: np.ndarray) -> tuple[float, float]:
    """The greatest and least width of `hull`, which is from `_convex_hull`."""
    widest, narrowest, far = 0.0, math.inf, -len(hull)
    for a in range(-len(hull), 0):
        side = hull[a + 1] - hull[a]
        # The corner opposite a side moves on round the polygon as the side does.
        far = max(far, a + 1)
        widest = max(widest, length(hull[far] - hull[a]))
        while cross(side, hull[far + 1] - hull[far]) > 0:
            far += 1
            widest = max(widest, length(hull[far] - hull[a]))
        narrowest = min(narrowest, cross(side, hull[far] - hull[a]) / length(side))
    return widest, narrowest
