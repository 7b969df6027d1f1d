"""Size, fitted ellipse and boundary descriptors, from the level-0 masks."""

import math

import numpy as np

from nucleiflow.features.catalogue import HARMONICS
from nucleiflow.features.hull import measure_hulls
from nucleiflow.kernel import kernel, subkernel
from nucleiflow.masks import Masks

_LAST_HARMONIC = HARMONICS[-1]


def shape_features(masks: Masks, mpp_y: float, mpp_x: float) -> dict[str, np.ndarray]:
    arrays = masks.boxes, masks.starts, masks.pixels
    top, left, bottom, right = masks.boxes.T
    pixels, y, x, var_y, var_x, covariance = _moments(*arrays)
    area = pixels * mpp_y * mpp_x
    perimeter = _crofton_perimeter(_count_runs(*arrays), mpp_y, mpp_x)
    convex_pixels, convex_perimeter, feret_max, feret_min = measure_hulls(*arrays, mpp_y, mpp_x)

    # A line of pixels has no variance across it, so it is given that of a pixel's own square.
    var_y, var_x = np.maximum(var_y, 1 / 12), np.maximum(var_x, 1 / 12)
    covariance = np.copysign(np.minimum(abs(covariance), _greatest_covariance(var_y, var_x)), covariance)
    deviation = _elliptical_deviation(*arrays, pixels, y, x, var_y, var_x, covariance)
    radius_mean, radius_sd, radius_min, radius_max, *harmonics = _radii(*arrays, y, x, mpp_y, mpp_x)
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
        "elliptical_deviation": deviation,
        "radius_mean_um": radius_mean,
        "radius_sd_um": radius_sd,
        "radius_min_um": radius_min,
        "radius_max_um": radius_max,
        **{f"harmonic_{k}": harmonics[k - 1] for k in HARMONICS},
    }


def _greatest_covariance(var_y: np.ndarray, var_x: np.ndarray) -> np.ndarray:
    """The covariance at which the variance along the minor axis falls to a pixel's."""
    return np.sqrt((var_y - 1 / 12) * (var_x - 1 / 12))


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


def _crofton_perimeter(runs: np.ndarray, mpp_y: float, mpp_x: float) -> np.ndarray:
    """Runs in each direction, times the spacing of its lines and the angle that it stands for."""
    across, down, diagonal = runs
    slant = math.atan2(mpp_y, mpp_x)
    diagonal_spacing = mpp_y * mpp_x / math.hypot(mpp_y, mpp_x)
    return (
        across * mpp_y * slant + down * mpp_x * (np.pi / 2 - slant) + diagonal * diagonal_spacing * np.pi / 4
    )


@subkernel
def _framed(box: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A mask with one empty pixel all round it."""
    height, width = box[2] - box[0], box[3] - box[1]
    framed = np.zeros((height + 2, width + 2), np.uint8)
    for y in range(height):
        source, target = pixels[y * width :], framed[y + 1, 1:]
        for x in range(width):
            target[x] = source[x]
    return framed


@kernel
def _moments(boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Pixel count, centroid within the box (y, x), variances (y, x) and covariance."""
    out = np.empty((6, len(boxes)))
    for i in range(len(boxes)):
        width = boxes[i, 3] - boxes[i, 1]
        n = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0
        for y in range(boxes[i, 2] - boxes[i, 0]):
            row = pixels[starts[i] + y * width :]
            row_n = row_x = 0
            for x in range(width):
                row_n += row[x]
                row_x += row[x] * x
                sum_xx += row[x] * x * x
            n, sum_y, sum_x = n + row_n, sum_y + row_n * y, sum_x + row_x
            sum_yy, sum_xy = sum_yy + row_n * y * y, sum_xy + row_x * y
        # Dividing last leaves a symmetric shape with no rounding error to give it a direction.
        m, total_y, total_x = float(n), float(sum_y), float(sum_x)
        out[0, i], out[1, i], out[2, i] = m, total_y / m + 0.5, total_x / m + 0.5
        out[3, i] = (m * sum_yy - total_y * total_y) / (m * m)
        out[4, i] = (m * sum_xx - total_x * total_x) / (m * m)
        out[5, i] = (m * sum_xy - total_y * total_x) / (m * m)
    return out


@kernel
def _count_runs(boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """How many runs of pixels lie along rows, along columns, and along both diagonals."""
    out = np.empty((3, len(boxes)))
    for i in range(len(boxes)):
        framed = _framed(boxes[i], pixels[starts[i] :])
        here, width = framed.reshape(-1), framed.shape[1]
        right, below_left, below, below_right = here[1:], here[width - 1 :], here[width:], here[width + 1 :]
        across = down = diagonal = 0
        for k in range(len(below_right)):
            across += here[k] > right[k]
            down += here[k] > below[k]
            diagonal += (here[k] > below_left[k]) + (here[k] > below_right[k])
        out[0, i], out[1, i], out[2, i] = across, down, diagonal
    return out


@kernel
def _elliptical_deviation(
    boxes: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    counts: np.ndarray,
    centre_y: np.ndarray,
    centre_x: np.ndarray,
    var_y: np.ndarray,
    var_x: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    """Counts the pixel centres within each ellipse, which is a Mahalanobis distance of 2, row by row."""
    out = np.empty(len(boxes))
    for i in range(len(boxes)):
        height, width = boxes[i, 2] - boxes[i, 0], boxes[i, 3] - boxes[i, 1]
        shear, reach = covariance[i] / var_y[i], 2 * math.sqrt(var_y[i])
        row_variance = var_x[i] - shear * covariance[i]
        in_ellipse = in_both = 0
        for y in range(math.ceil(centre_y[i] - 0.5 - reach), math.floor(centre_y[i] - 0.5 + reach) + 1):
            dy = y + 0.5 - centre_y[i]
            middle = centre_x[i] - 0.5 + shear * dy
            half = math.sqrt(max(row_variance * (4 - dy * dy / var_y[i]), 0.0))
            first, stop = math.ceil(middle - half), math.floor(middle + half) + 1
            in_ellipse += stop - first
            if 0 <= y < height:
                row = pixels[starts[i] + y * width + max(first, 0) :]
                for x in range(min(stop, width) - max(first, 0)):
                    in_both += row[x]
        out[i] = 1 - in_both / (counts[i] + in_ellipse - in_both)
    return out


@kernel
def _radii(
    boxes: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    centre_y: np.ndarray,
    centre_x: np.ndarray,
    mpp_y: float,
    mpp_x: float,
) -> np.ndarray:
    """Mean, deviation, least and greatest radius, then harmonics from 1 up.

    Each pixel edge of the boundary adds r·dθ·exp(ikθ) to harmonic k. The sum needs no order, so holes
    and separate pieces are no special case: r(θ) is then the length of nucleus along the ray.
    """
    out = np.empty((4 + _LAST_HARMONIC, len(boxes)))
    for i in range(len(boxes)):
        edges = _boundary_edges(
            _framed(boxes[i], pixels[starts[i] :]), centre_y[i], centre_x[i], mpp_y, mpp_x
        )
        radii, sines, cosines, real = edges[0], edges[1], edges[2], edges[3]
        total = squares = greatest = swept = 0.0
        least = math.inf
        for e, radius in enumerate(radii):
            total, squares, swept = total + radius, squares + radius * radius, swept + real[e]
            least, greatest = min(least, radius), max(greatest, radius)
        mean = total / len(radii)
        out[0, i], out[1, i] = mean, math.sqrt(max(squares / len(radii) - mean * mean, 0.0))
        out[2, i], out[3, i] = least, greatest
        imaginary = np.zeros(len(radii))
        for k in range(1, _LAST_HARMONIC + 1):
            real_sum = imaginary_sum = 0.0
            for e in range(len(radii)):
                a, b = (
                    real[e] * cosines[e] - imaginary[e] * sines[e],
                    real[e] * sines[e] + imaginary[e] * cosines[e],
                )
                real[e], imaginary[e], real_sum, imaginary_sum = a, b, real_sum + a, imaginary_sum + b
            out[3 + k, i] = 2 * math.sqrt(real_sum * real_sum + imaginary_sum * imaginary_sum) / swept
    return out


@subkernel
def _boundary_edges(
    framed: np.ndarray, centre_y: float, centre_x: float, mpp_y: float, mpp_x: float
) -> np.ndarray:
    """For the middle of each pixel edge on the boundary: r, sin θ, cos θ and r·dθ."""
    flat, width = framed.reshape(-1), framed.shape[1]
    found, n, sides = np.empty(2 * len(flat), np.uint32), np.uint64(0), np.uint64(0)
    for step in (1, width):
        sides, beside = n, flat[step:]
        for k in range(len(beside)):
            found[n] = k
            n += np.uint64(flat[k] != beside[k])
    edges = np.empty((4, n))
    for e in range(n):
        row, column = divmod(found[e], np.uint32(width))
        is_side = e < sides
        y = (row - 0.5 * is_side - centre_y) * mpp_y
        x = (column - 0.5 * (not is_side) - centre_x) * mpp_x
        edges[0, e] = radius = math.sqrt(y * y + x * x)
        inverse = 1 / max(radius, 1e-9)
        edges[1, e], edges[2, e] = y * inverse, x * inverse
        edges[3, e] = (2 * flat[found[e]] - 1) * inverse * (x * mpp_y if is_side else y * mpp_x)
    return edges
