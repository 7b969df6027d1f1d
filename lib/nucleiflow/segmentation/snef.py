"""SNEF: candidate ellipses for a clump, from rays cast at its edges (after Hukkanen et al. 2010).

A clump comes as a small map, with a border of OUTSIDE round it.
"""

import math

import numpy as np

from nucleiflow.kernel import subkernel
from nucleiflow.segmentation.ellipse import (
    NO_ELLIPSE,
    Ellipse,
    add_point,
    direct_fit,
    row_ellipse,
    semi_axes,
    squared_radius,
)

OUTSIDE, INSIDE = 0, 1
RAYS = 24
_ANGLES = 2 * np.pi * (np.arange(RAYS) + 0.5) / RAYS
SINES, COSINES = np.sin(_ANGLES), np.cos(_ANGLES)
# An ellipse is fitted to the nearest half of a start's hits, then to more and more of them.
HIT_COUNTS = (12, 15, 18, 21, 24)
SEMI_AXES_PX = (2.2, 30.0)
MAX_ASPECT = 4.5
MAX_COVERED = 0.6
# Inside a clump, a ray stops where the contrast falls this many levels and then rises as far again.
VALLEY_LEVELS = 12


@subkernel
def _ray_length(clump: np.ndarray, contrast: np.ndarray, y: int, x: int, ray: int) -> float:
    """To the clump's outline, or to the first valley, where the gradient turns round."""
    highest = lowest = np.int64(contrast[y, x])
    step = valley = 1
    while True:
        row, column = int(y + 0.5 + step * SINES[ray]), int(x + 0.5 + step * COSINES[ray])
        if clump[row, column] == OUTSIDE:
            return step - 0.5
        level = np.int64(contrast[row, column])
        if min(highest, level) - lowest >= VALLEY_LEVELS:
            return float(valley)
        if level > highest:
            highest = lowest = level
        elif level < lowest:
            lowest, valley = level, step
        step += 1


@subkernel
def _support(ellipse: Ellipse, lengths: np.ndarray) -> float:
    """How many rays end on the ellipse, less how far it overshoots the others' ends."""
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
def _best_ellipse(clump: np.ndarray, contrast: np.ndarray, y: int, x: int, out: np.ndarray) -> None:
    """Writes the five numbers of the best ellipse round a start point, and its support."""
    lengths, order, scatter = np.empty(RAYS), np.empty(RAYS, np.int64), np.zeros((6, 6))
    for ray in range(RAYS):
        lengths[ray] = _ray_length(clump, contrast, y, x, ray)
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
def _claim(ellipse: Ellipse, points: np.ndarray, covered: np.ndarray) -> bool:
    """Marks the ellipse's pixels as covered, unless most of them already are."""
    inside = taken = 0
    for i in range(len(points)):
        within = squared_radius(ellipse, points[i, 0], points[i, 1]) < 1
        inside += within
        taken += within & covered[i]
    if taken >= MAX_COVERED * inside:
        return False
    for i in range(len(points)):
        covered[i] |= squared_radius(ellipse, points[i, 0], points[i, 1]) < 1
    return True


@subkernel
def candidate_ellipses(
    clump: np.ndarray, contrast: np.ndarray, points: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Rows of five numbers, best supported first. `points` and `starts` are rows of (y, x) in the clump."""
    candidates, accepted = np.empty((len(starts), 6)), np.empty((len(starts), 5))
    for i in range(len(starts)):
        _best_ellipse(clump, contrast, starts[i, 0], starts[i, 1], candidates[i])
    covered, count = np.zeros(len(points), np.bool_), 0
    for _ in range(len(starts)):
        best = 0
        for i in range(len(starts)):
            best = i if candidates[i, 5] > candidates[best, 5] else best
        if candidates[best, 5] > 0 and _claim(row_ellipse(candidates, best), points, covered):
            for k in range(5):
                accepted[count, k] = candidates[best, k]
            count += 1
        candidates[best, 5] = -np.inf
    return accepted[:count]


@subkernel
def share_out(ellipses: np.ndarray, points: np.ndarray, parts: np.ndarray) -> None:
    """Gives each pixel to the ellipse that it lies deepest in."""
    for i in range(len(points)):
        nearest = np.inf
        for k in range(len(ellipses)):
            radius = squared_radius(row_ellipse(ellipses, k), points[i, 0], points[i, 1])
            if radius < nearest:
                nearest, parts[i] = radius, k
