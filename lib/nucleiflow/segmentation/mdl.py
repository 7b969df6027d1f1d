"""The description length of a reading of a clump (after Hukkanen et al. 2011 and 2013).

Each nucleus is sent as an ellipse, then the pixels by which it differs from that ellipse, then the
relief as residuals from a dome on the ellipse. The lengths are ideal ones, not a coder's output.
"""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import subkernel
from nucleiflow.segmentation.ellipse import Ellipse, from_moments, squared_radii

# Sums are taken in integers: their order does not matter, so the compiler can vectorise them.
RELIEF_STEPS, RADIUS_STEPS = 64, 64
MAX_RELIEF_STEPS = 512  # keeps the largest clump's sum of squares within 32 bits
RELIEF_VARIANCE_FLOOR = 0.002


class Prices(NamedTuple):
    """The recipe's settings of the same names, with the typical area in analysis pixels."""

    ellipse_bits: float
    misfit_bits: float
    relief_weight: float
    size_bits: float
    typical_area_px: float
    overrule_bits: float
    doubtful_misfit: float


@subkernel
def part_ellipse(points: np.ndarray, parts: np.ndarray, part: int) -> tuple[Ellipse, int]:
    """The ellipse with a part's moments, and the part's area in pixels.

    Args:
        points: int32 (2, n), the rows and columns of a clump's pixels.
        parts: int32 (n,), each pixel's part.
        part: The one to describe.
    """
    rows, columns = points[0], points[1]
    n = sy = sx = syy = syx = sxx = np.int32(0)
    for i in range(len(parts)):
        own = np.int32(parts[i] == part)
        y, x = np.int32(own * rows[i]), np.int32(own * columns[i])
        n, sy, sx = np.int32(n + own), np.int32(sy + y), np.int32(sx + x)
        syy, syx, sxx = np.int32(syy + y * y), np.int32(syx + y * x), np.int32(sxx + x * x)
    return from_moments(float(n), float(sy), float(sx), float(syy), float(syx), float(sxx)), int(n)


@subkernel
def _misfit_and_variance(
    radii: np.ndarray, heights: np.ndarray, parts: np.ndarray, part: int
) -> tuple[int, float]:
    """How many pixels of `part` lie outside its ellipse, and its relief's variance about the best dome.

    `radii` is float32 (n,), squared radii in that ellipse. `heights` and `parts` are int32 (n,).
    """
    n = outside = sr = sh = srr = srh = shh = np.int32(0)
    for i in range(len(parts)):
        own = np.int32(parts[i] == part)
        r = np.int32(own * np.int32(min(radii[i], np.float32(4)) * np.float32(RADIUS_STEPS)))
        h = np.int32(own * heights[i])
        n, outside = np.int32(n + own), np.int32(outside + (r >= RADIUS_STEPS))
        sr, sh = np.int32(sr + r), np.int32(sh + h)
        srr, srh, shh = np.int32(srr + r * r), np.int32(srh + r * h), np.int32(shh + h * h)
    # Only a relief that falls away from the centre counts as a dome.
    explained = min(srh - sr / n * sh, 0.0) ** 2 / (srr - sr / n * sr + 1e-9)
    return int(outside), max(shh - sh / n * sh - explained, 0.0) / n / RELIEF_STEPS**2


@subkernel
def description_bits(
    points: np.ndarray, heights: np.ndarray, parts: np.ndarray, count: int, prices: Prices
) -> tuple[float, float]:
    """The length of one reading of a clump.

    Args:
        points: int32 (2, n), the rows and columns of the clump's pixels.
        heights: int32 (n,), their relief times RELIEF_STEPS.
        parts: int32 (n,), each pixel's part, from 0.
        count: The number of parts. Empty ones cost nothing.
        prices: What each thing costs.

    Returns:
        The bits, and the share of the clump's area by which its parts differ from their ellipses.
    """
    bits = total_misfit = 0.0
    radii = np.empty(len(parts), np.float32)
    for part in range(count):
        ellipse, area = part_ellipse(points, parts, part)
        if area == 0:
            continue
        squared_radii(ellipse, points, radii)
        outside, variance = _misfit_and_variance(radii, heights, parts, part)
        ellipse_area = math.pi / math.sqrt(ellipse[2] * ellipse[4] - ellipse[3] ** 2)
        misfit = outside + max(ellipse_area - area + outside, 0.0)
        bits += prices.ellipse_bits + prices.size_bits * math.log(area / prices.typical_area_px) ** 2
        bits += prices.misfit_bits * misfit
        bits += prices.relief_weight * area / 2 * math.log2(1 + variance / RELIEF_VARIANCE_FLOOR)
        total_misfit += misfit
    return bits, total_misfit / len(parts)
