"""SNEF: candidate ellipses for a clump, from rays cast at its edges (after Hukkanen et al. 2010).

A clump comes as the contrast in its box, and the rows and columns of its pixels, none on the border.
"""

import math

import numpy as np

from nucleiflow.core.kernel import subkernel
from nucleiflow.segmentation.ellipse import (
    NO_ELLIPSE,
    Ellipse,
    add_point,
    direct_fit,
    row_ellipse,
    semi_axes,
    squared_radii,
    squared_radius,
    store_ellipse,
)

OUTSIDE = -1
RAYS = 20
_ANGLES = 2 * np.pi * (np.arange(RAYS) + 0.5) / RAYS
SINES, COSINES = np.sin(_ANGLES), np.cos(_ANGLES)
# An ellipse is fitted to the nearest of a start's hits, then to more and more of them.
HIT_COUNTS = (12, 16, 20)
SEMI_AXES_PX = (2.2, 30.0)
MAX_ASPECT = 4.5
MAX_COVERED = 0.6
# Inside a clump, a ray stops where the contrast falls this many levels and then rises as far again.
VALLEY_LEVELS = 12


@subkernel
def _ray_length(clump: np.ndarray, y: int, x: int, ray: int) -> float:
    """The pixels from `y` and `x` along `ray` to the clump's outline, or to the first valley of contrast.

    `clump` is int16 (h, w): the contrast in the clump, and OUTSIDE round it.
    """
    highest = lowest = np.int64(clump[y, x])
    step = valley = 1
    while True:
        level = np.int64(
            clump[np.uint32(y + 0.5 + step * SINES[ray]), np.uint32(x + 0.5 + step * COSINES[ray])]
        )
        if level == OUTSIDE:
            return step - 0.5
        if min(highest, level) - lowest >= VALLEY_LEVELS:
            return float(valley)
        if level > highest:
            highest = lowest = level
        elif level < lowest:
            lowest, valley = level, step
        step += 1


@subkernel
def _support(ellipse: Ellipse, lengths: np.ndarray) -> float:
    """How many rays end on `ellipse`, less how far it overshoots the others' ends; -inf if implausible.

    `lengths` is float64 (RAYS,), and the rays start at (0, 0).
    """
    major, minor = semi_axes(ellipse)
    if minor < SEMI_AXES_PX[0] or major > min(SEMI_AXES_PX[1], MAX_ASPECT * minor):
        return -np.inf
    support = 0.0
    for ray in range(RAYS):
        radius = math.sqrt(squared_radius(ellipse, lengths[ray] * SINES[ray], lengths[ray] * COSINES[ray]))
        beyond_px = (radius - 1) * minor
        support += max(1 - beyond_px * beyond_px, -1.0 if beyond_px < 0 else 0.0)
    return support


@subkernel
def _best_ellipse(clump: np.ndarray, y: int, x: int, out: np.ndarray) -> None:
    """Fills `out`, float64 (6,), with the best ellipse round the point at `y` and `x`, and its support.

    `clump` is int16 (h, w), as for `_ray_length`.
    """
    lengths, order, scatter = np.empty(RAYS), np.empty(RAYS, np.int64), np.zeros((6, 6))
    for ray in range(RAYS):
        lengths[ray] = _ray_length(clump, y, x, ray)
        place = ray
        while place and lengths[order[place - 1]] > lengths[ray]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = ray
    best, best_support = NO_ELLIPSE, -np.inf
    for count in range(1, RAYS + 1):
        ray = order[count - 1]
        add_point(scatter, lengths[ray] * SINES[ray], lengths[ray] * COSINES[ray])
        if count in HIT_COUNTS:
            ellipse = direct_fit(scatter)
            support = _support(ellipse, lengths)
            if support > best_support:
                best, best_support = ellipse, support
    out[0], out[1], out[2], out[3], out[4] = best[0] + y, best[1] + x, best[2], best[3], best[4]
    out[5] = best_support


@subkernel
def _claim(radii: np.ndarray, covered: np.ndarray) -> bool:
    """Marks an ellipse's pixels as covered, unless most already are. Returns whether it did.

    `radii` is float32 (n,), the squared radii of the clump's pixels, and `covered` is uint8 (n,).
    """
    inside = taken = 0
    for i in range(len(radii)):
        inside += radii[i] < 1
        taken += (radii[i] < 1) & covered[i]
    if taken >= MAX_COVERED * inside:
        return False
    for i in range(len(radii)):
        covered[i] |= radii[i] < 1
    return True


@subkernel
def candidate_ellipses(contrast: np.ndarray, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Ellipses that a clump's edges support, none of them mostly covered by better ones.

    Args:
        contrast: uint8 (h, w), the local contrast in the clump's box.
        points: int32 (2, n), the rows and columns of the clump's pixels in that box.
        starts: int64 (starts, 2), the y and x from which rays are cast.

    Returns:
        float64 (ellipses, 5), best supported first.
    """
    clump = np.full(contrast.shape, OUTSIDE, np.int16)
    for i in range(points.shape[1]):
        y, x = np.uint32(points[0, i]), np.uint32(points[1, i])
        clump[y, x] = contrast[y, x]
    candidates, accepted = np.empty((len(starts), 6)), np.empty((len(starts), 5))
    for i in range(len(starts)):
        _best_ellipse(clump, starts[i, 0], starts[i, 1], candidates[i])
    radii, covered, count = np.empty(points.shape[1], np.float32), np.zeros(points.shape[1], np.uint8), 0
    for _ in range(len(starts)):
        best = 0
        for i in range(len(starts)):
            best = i if candidates[i, 5] > candidates[best, 5] else best
        if candidates[best, 5] <= 0:
            break
        squared_radii(row_ellipse(candidates, best), points, radii)
        if _claim(radii, covered):
            store_ellipse(accepted, count, row_ellipse(candidates, best))
            count += 1
        candidates[best, 5] = 0
    return accepted[:count]


@subkernel
def share_out(ellipses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """int32 (n,): which of `ellipses`, float64 (k, 5), each of `points`, int32 (2, n), lies deepest in."""
    parts, radii = np.zeros(points.shape[1], np.int32), np.empty(points.shape[1], np.float32)
    least = np.full(len(parts), np.inf, np.float32)
    for part in range(len(ellipses)):
        squared_radii(row_ellipse(ellipses, part), points, radii)
        for i in range(len(parts)):
            deeper = radii[i] < least[i]
            parts[i], least[i] = np.int32(part) if deeper else parts[i], radii[i] if deeper else least[i]
    return parts
