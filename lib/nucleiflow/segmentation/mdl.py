"""The description length of a reading of a clump (after Hukkanen et al. 2011 and 2013).

Each nucleus is sent as an ellipse, then the pixels by which it differs from that ellipse, then the
relief as residuals from a dome on the ellipse. The lengths are ideal ones, not a coder's output.
"""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.kernel import subkernel
from nucleiflow.segmentation.ellipse import from_moments, row_ellipse, squared_radius

RELIEF_VARIANCE_FLOOR = 0.002


class Prices(NamedTuple):
    """See the recipe's settings of the same names."""

    ellipse_bits: float
    misfit_bits: float
    relief_weight: float
    size_bits: float
    typical_area_px: float
    overrule_bits: float
    doubtful_misfit: float


@subkernel
def part_ellipses(points: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
    """A row for each part: its moments' ellipse, then its area."""
    table = np.zeros((count, 6))
    for i in range(len(points)):
        y, x, k = points[i, 0], points[i, 1], parts[i]
        table[k, 0] += y
        table[k, 1] += x
        table[k, 2] += y * y
        table[k, 3] += y * x
        table[k, 4] += x * x
        table[k, 5] += 1
    for k in range(count):
        row = table[k]
        row[0], row[1], row[2], row[3], row[4] = from_moments(row[5], row[0], row[1], row[2], row[3], row[4])
    return table


@subkernel
def description_bits(
    points: np.ndarray, heights: np.ndarray, parts: np.ndarray, count: int, prices: Prices
) -> tuple[float, float]:
    """The bits, and the share of the clump's area by which its parts differ from their ellipses."""
    ellipses, sums = part_ellipses(points, parts, count), np.zeros((count, 6))
    for i in range(len(points)):
        k, height = parts[i], heights[i]
        radius = squared_radius(row_ellipse(ellipses, k), points[i, 0], points[i, 1])
        sums[k, 0] += radius
        sums[k, 1] += height
        sums[k, 2] += radius * radius
        sums[k, 3] += radius * height
        sums[k, 4] += height * height
        sums[k, 5] += radius < 1
    bits = total_misfit = 0.0
    for k in range(count):
        area, (r, h, rr, rh, hh, inside) = ellipses[k, 5], sums[k]
        if area == 0:
            continue
        ellipse_area = math.pi / math.sqrt(ellipses[k, 2] * ellipses[k, 4] - ellipses[k, 3] ** 2)
        misfit = area - inside + max(ellipse_area - inside, 0.0)
        # A dome may be flat, but not hollow.
        explained = min(rh - r * h / area, 0.0) ** 2 / (rr - r * r / area + 1e-9)
        variance = (hh - h * h / area - explained) / area
        bits += prices.ellipse_bits + prices.size_bits * math.log(area / prices.typical_area_px) ** 2
        bits += prices.misfit_bits * misfit
        bits += prices.relief_weight * area / 2 * math.log2(1 + max(variance, 0.0) / RELIEF_VARIANCE_FLOOR)
        total_misfit += misfit
    return bits, total_misfit / len(points)
