"""Size and fitted ellipse from the level-0 masks' pixels, and shape from their smooth boundaries."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.core.masks import Masks
from nucleiflow.features.boundary import cross, find_boundaries, length
from nucleiflow.features.catalogue import HARMONICS
from nucleiflow.features.hull import measure_hulls

_PIXEL_VARIANCE = 1 / 12
_LAST_HARMONIC = HARMONICS[-1]


def shape_features(masks: Masks, mpp_y: float, mpp_x: float) -> dict[str, np.ndarray]:
    """The position and shape columns for `masks`, whose pixels are `mpp_y` high and `mpp_x` wide."""
    pixels, y, x, *spread_px = _at_least_a_pixel_wide(_moments(masks.boxes, masks.starts, masks.pixels))
    area = pixels * mpp_y * mpp_x
    spread = np.array(spread_px) * [[mpp_y**2], [mpp_x**2], [mpp_y * mpp_x]]
    boundaries = find_boundaries(masks, x * mpp_x + 1j * y * mpp_y, mpp_y, mpp_x)
    perimeter, radius_mean, radius_sd, radius_min, radius_max = _radii(*boundaries)
    hull_area, hull_perimeter, feret_max, feret_min, width, height = measure_hulls(
        boundaries.points, boundaries.starts
    )
    convex_area, harmonics = np.maximum(hull_area, area), _harmonics(*boundaries)
    return {
        "x_px": masks.boxes[:, 1] + x,
        "y_px": masks.boxes[:, 0] + y,
        "area_um2": area,
        "perimeter_um": perimeter,
        "equivalent_diameter_um": np.sqrt(4 / np.pi * area),
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
        "width_um": width,
        "height_um": height,
        "extent": np.minimum(area / (width * height), 1),
        "convex_area_um2": convex_area,
        "solidity": area / convex_area,
        "convex_perimeter_um": hull_perimeter,
        "feret_max_um": feret_max,
        "feret_min_um": feret_min,
        **_ellipse(*spread),
        "elliptical_deviation": _elliptical_deviation(*boundaries, spread).clip(0, 1),
        "radius_mean_um": radius_mean,
        "radius_sd_um": radius_sd,
        "radius_min_um": radius_min,
        "radius_max_um": radius_max,
        **{f"harmonic_{k}": harmonics[k - 1] for k in HARMONICS},
    }


def _at_least_a_pixel_wide(moments: np.ndarray) -> np.ndarray:
    """A line of pixels has no variance across it, so it is given that of a pixel's own square."""
    var_y, var_x = np.maximum(moments[3:5], _PIXEL_VARIANCE)
    limit = np.sqrt((var_y - _PIXEL_VARIANCE) * (var_x - _PIXEL_VARIANCE))
    return np.vstack([moments[:3], var_y, var_x, moments[5].clip(-limit, limit)])


def _ellipse(var_y: np.ndarray, var_x: np.ndarray, covariance: np.ndarray) -> dict[str, np.ndarray]:
    middle, spread = (var_x + var_y) / 2, np.hypot((var_x - var_y) / 2, covariance)
    major, minor = 4 * np.sqrt(middle + spread), 4 * np.sqrt(middle - spread)
    return {
        "major_axis_um": major,
        "minor_axis_um": minor,
        "aspect_ratio": major / minor,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "orientation_deg": np.degrees(np.arctan2(0 - 2 * covariance, var_x - var_y)) / 2,
    }


@kernel
def _moments(boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """float64 (6, n): pixel count, centroid within the box (y, x), variances (y, x) and covariance.

    Args:
        boxes: int64 (n, 4).
        starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (starts[-1],).
    """
    out = np.empty((6, len(boxes)))
    for i in range(len(boxes)):
        n = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0.0
        width, at = boxes[i, 3] - boxes[i, 1], np.uint64(starts[i])
        for y in range(boxes[i, 2] - boxes[i, 0]):
            count = along = squares = 0
            for x in range(width):
                inside = 1 if pixels[at + np.uint64(x)] else 0
                count, along, squares = count + inside, along + inside * x, squares + inside * x * x
            n, sum_y, sum_yy, at = n + count, sum_y + count * y, sum_yy + count * y * y, at + np.uint64(width)
            sum_x, sum_xx, sum_xy = sum_x + along, sum_xx + squares, sum_xy + along * y
        # Dividing last keeps the sums exact, so that rounding gives a symmetric shape no orientation.
        out[0, i], out[1, i], out[2, i] = n, (sum_y + n / 2) / n, (sum_x + n / 2) / n
        out[3, i], out[4, i] = (n * sum_yy - sum_y * sum_y) / (n * n), (n * sum_xx - sum_x * sum_x) / (n * n)
        out[5, i] = (n * sum_xy - sum_y * sum_x) / (n * n)
    return out


@kernel
def _radii(points: np.ndarray, sides: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """float64 (5, n): each boundary's length; and the mean, deviation, least and greatest radius along it.

    The arguments are those of `Boundaries`.
    """
    out = np.empty((5, len(starts) - 1))
    for i in range(len(starts) - 1):
        perimeter = total = squares = greatest = 0.0
        least = math.inf
        for k in range(starts[i], starts[i + 1]):
            weight, radius = length(sides[k]), length(points[k])
            perimeter, total, squares = (
                perimeter + weight,
                total + weight * radius,
                squares + weight * radius**2,
            )
            least, greatest = min(least, radius), max(greatest, radius)
        mean = total / perimeter
        out[0, i], out[1, i], out[2, i] = perimeter, mean, math.sqrt(max(squares / perimeter - mean**2, 0.0))
        out[3, i], out[4, i] = least, greatest
    return out


@kernel
def _harmonics(points: np.ndarray, sides: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """float64 (harmonics, n), from 1 up. Harmonic k comes from the sum of r·dθ·exp(ikθ).

    The arguments are those of `Boundaries`.
    """
    out = np.empty((_LAST_HARMONIC, len(starts) - 1))
    turns, terms = np.empty(2 * len(points), np.complex128), np.empty(2 * len(points), np.complex128)
    for i in range(len(starts) - 1):
        samples, swept = 0, 0.0
        for k in range(starts[i], starts[i + 1]):
            # A side near the centroid sweeps too wide an angle for one sample.
            parts = 1 if length(points[k]) > 3 * length(sides[k]) else 2
            step = sides[k] * (1 / parts)
            for part in range(parts):
                middle = points[k] + step * (part + 0.5)
                turns[samples] = turn = middle * (1 / max(length(middle), 1e-9))
                terms[samples] = term = cross(turn, step)
                samples, swept = samples + 1, swept + term
        for order in range(_LAST_HARMONIC):
            total = 0j
            for sample in range(samples):
                terms[sample] *= turns[sample]
                total += terms[sample]
            out[order, i] = 2 * length(total) / abs(swept)
    return out


@kernel
def _elliptical_deviation(
    points: np.ndarray, sides: np.ndarray, starts: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """float64 (n,): one less the intersection over union of each boundary's inside and its ellipse.

    Each side makes a thin triangle with the centroid, which is cut off at a Mahalanobis distance of 2.

    Args:
        points: As in `Boundaries`.
        sides: Likewise.
        starts: Likewise.
        spread: float64 (3, n), the variances in y and x and the covariance, in square micrometres.
    """
    out = np.empty(len(starts) - 1)
    for i in range(len(out)):
        var_y, var_x, covariance = spread[0, i], spread[1, i], spread[2, i]
        determinant = var_y * var_x - covariance**2
        inside = in_both = 0.0
        for k in range(starts[i], starts[i + 1]):
            x, y = points[k].real + sides[k].real / 2, points[k].imag + sides[k].imag / 2
            reach = (var_y * x * x + var_x * y * y - 2 * covariance * x * y) / (4 * determinant)
            triangle = cross(points[k], sides[k]) / 2
            inside, in_both = inside + triangle, in_both + triangle / max(reach, 1.0)
        out[i] = 1 - in_both / (inside + 4 * math.pi * math.sqrt(determinant) - in_both)
    return out
