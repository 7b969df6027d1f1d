"""Size, fitted ellipse and boundary descriptors, from the level-0 masks."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.core.masks import Masks
from nucleiflow.features.boundary import crofton_perimeter, find_boundaries, radial_features
from nucleiflow.features.hull import measure_hulls

_PIXEL_VARIANCE = 1 / 12


def shape_features(masks: Masks, mpp_y: float, mpp_x: float) -> dict[str, np.ndarray]:
    """The position and shape columns for `masks`, whose pixels are `mpp_y` high and `mpp_x` wide."""
    top, left, bottom, right = masks.boxes.T
    boundaries = find_boundaries(masks)
    runs = boundaries.edges, boundaries.starts, boundaries.upright_stops
    moments = _at_least_a_pixel_wide(_moments(*runs))
    pixels, y, x, var_y, var_x, covariance = moments
    area, perimeter = pixels * mpp_y * mpp_x, crofton_perimeter(boundaries, mpp_y, mpp_x)
    convex_pixels, convex_perimeter, feret_max, feret_min = measure_hulls(*runs, masks.boxes, mpp_y, mpp_x)
    return {
        "x_px": left + x,
        "y_px": top + y,
        "area_um2": area,
        "perimeter_um": perimeter,
        "equivalent_diameter_um": np.sqrt(4 / np.pi * area),
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
        "width_um": (right - left) * mpp_x,
        "height_um": (bottom - top) * mpp_y,
        "extent": pixels / np.diff(masks.starts),
        "convex_area_um2": convex_pixels * mpp_y * mpp_x,
        "solidity": pixels / convex_pixels,
        "convex_perimeter_um": convex_perimeter,
        "feret_max_um": feret_max,
        "feret_min_um": feret_min,
        **_ellipse(var_y * mpp_y**2, var_x * mpp_x**2, covariance * mpp_y * mpp_x),
        "elliptical_deviation": _elliptical_deviation(*runs, moments),
        **radial_features(boundaries, y, x, mpp_y, mpp_x),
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
def _moments(edges: np.ndarray, starts: np.ndarray, upright_stops: np.ndarray) -> np.ndarray:
    """float64 (6, n): pixel count, centroid within the box (y, x), variances (y, x) and covariance.

    Args:
        edges: int32 (edges, 3), as in `Boundaries`.
        starts: int64 (n + 1,), into `edges`.
        upright_stops: int64 (n,), where each mask's upright edges end.
    """
    out = np.empty((6, len(upright_stops)))
    for i in range(len(upright_stops)):
        n = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0.0
        for e in range(starts[i], upright_stops[i], 2):
            y, middle = edges[e, 0] / 2, (edges[e, 1] + edges[e + 1, 1]) / 4
            length = (edges[e + 1, 1] - edges[e, 1]) / 2
            n, sum_y, sum_x = n + length, sum_y + length * y, sum_x + length * middle
            sum_yy, sum_xy = sum_yy + length * y * y, sum_xy + length * middle * y
            sum_xx += length * middle * middle + (length**3 - length) / 12
        # Dividing last keeps the sums exact, so that rounding gives a symmetric shape no orientation.
        out[0, i], out[1, i], out[2, i] = n, sum_y / n, sum_x / n
        out[3, i], out[4, i] = (n * sum_yy - sum_y * sum_y) / (n * n), (n * sum_xx - sum_x * sum_x) / (n * n)
        out[5, i] = (n * sum_xy - sum_y * sum_x) / (n * n)
    return out


@kernel
def _elliptical_deviation(
    edges: np.ndarray, starts: np.ndarray, upright_stops: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """float64 (n,): one less the intersection over union of each mask and its ellipse.

    The ellipse is the pixel centres within a Mahalanobis distance of 2, counted row by row.

    Args:
        edges: int32 (edges, 3), as in `Boundaries`.
        starts: int64 (n + 1,), into `edges`.
        upright_stops: int64 (n,), where each mask's upright edges end.
        moments: float64 (6, n), as from `_moments`.
    """
    out = np.empty(len(upright_stops))
    for i in range(len(out)):
        count, centre_y, centre_x = moments[0, i], moments[1, i] - 0.5, moments[2, i] - 0.5
        var_y, var_x, covariance = moments[3, i], moments[4, i], moments[5, i]
        shear, reach = covariance / var_y, 2 * math.sqrt(var_y)
        in_ellipse, in_both, e = 0, 0, starts[i]
        for y in range(math.ceil(centre_y - reach), math.floor(centre_y + reach) + 1):
            middle = centre_x + shear * (y - centre_y)
            half = math.sqrt(max((var_x - shear * covariance) * (4 - (y - centre_y) ** 2 / var_y), 0.0))
            first, stop = math.ceil(middle - half), math.floor(middle + half) + 1
            in_ellipse += stop - first
            while e < upright_stops[i] and edges[e, 0] // 2 <= y:
                if edges[e, 0] // 2 == y:
                    in_both += max(min(edges[e + 1, 1] // 2, stop) - max(edges[e, 1] // 2, first), 0)
                e += 2
        out[i] = 1 - in_both / (count + in_ellipse - in_both)
    return out
