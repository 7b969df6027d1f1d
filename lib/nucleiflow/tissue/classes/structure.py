"""Describes the edges, blobs and fibres in each window, from the size of a nucleolus to that of a gland."""

from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np

from nucleiflow.core.kernel import kernel

FINE_PER_SQUARE, COARSE_PER_SQUARE = 8, 4  # pixels to a square's side
REACH_SQUARES = 3  # how far beyond its window a square's description looks
_SUMS = 10
_MIRROR = cv2.BORDER_REFLECT
_FLAT = 0.004  # slopes and curvatures this small are noise, as on glass
_UNSTAINED = 0.15  # a density this small has no hue to speak of
_LEAST_DEVIATION = 0.02


def describe_structure(fine_red: np.ndarray, density: np.ndarray, window_squares: int) -> np.ndarray:
    """Describes the window round each square. Most values are ratios, which stain strength hardly moves.

    Args:
        fine_red: float32 optical density of red, at FINE_PER_SQUARE. Haematoxylin absorbs red; eosin hardly.
        density: That of red, green and blue, at COARSE_PER_SQUARE.
        window_squares: The side of a window; odd.

    Returns:
        (rows, columns, 81): 9 values at each of four scales of red and three of hue, then 18 of colour.
    """
    red, green, blue = cv2.split(np.maximum(density, 0))
    stained = (red + green + blue) / 3 + _UNSTAINED
    hue, yellow = (red - green) / stained, (blue - (red + green) / 2) / stained
    return np.dstack(
        [
            *_at_each_scale(fine_red, FINE_PER_SQUARE, window_squares),
            *_at_each_scale(hue, COARSE_PER_SQUARE, window_squares),
            _moments(cv2.merge([red, np.log(green + _UNSTAINED), hue, yellow]), window_squares),
        ]
    )


def window_mean(image: np.ndarray, pixels_per_square: int, window_squares: int) -> np.ndarray:
    """The centre-weighted mean of `image` in a window of `window_squares` round each of its squares."""
    per_square = _shrunk(image, pixels_per_square)
    return cv2.GaussianBlur(per_square, (window_squares, window_squares), 0, borderType=_MIRROR)


def _shrunk(image: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _moments(colours: np.ndarray, window_squares: int) -> np.ndarray:
    """The mean, deviation and skew of four channels, and the correlation of each pair."""

    def mean(image: np.ndarray) -> np.ndarray:
        return window_mean(image, COARSE_PER_SQUARE, window_squares)

    average, squared = mean(colours), colours * colours
    variance = np.maximum(mean(squared) - average**2, 0)
    deviation = np.sqrt(variance + _LEAST_DEVIATION**2)
    skew = (mean(squared * colours) - average * (3 * variance + average**2)) / deviation**3
    planes, (first, second) = cv2.split(colours), np.triu_indices(4, 1)
    products = np.dstack([mean(planes[i] * planes[j]) for i, j in combinations(range(4), 2)])
    covariance = products - average[..., first] * average[..., second]
    correlation = covariance / (deviation[..., first] * deviation[..., second])
    return np.dstack([average, np.log(deviation), np.arcsinh(skew), correlation])


def _at_each_scale(image: np.ndarray, pixels_per_square: int, window_squares: int) -> Iterator[np.ndarray]:
    """`_shapes` of a pyramid of `image`, halved until a pixel is a square."""
    for scale in range(pixels_per_square.bit_length()):
        image = cv2.GaussianBlur(_shrunk(image, 2) if scale else image, (3, 3), 0, borderType=_MIRROR)
        yield _shapes(image, pixels_per_square >> scale, window_squares)


def _shapes(image: np.ndarray, pixels_per_square: int, window_squares: int) -> np.ndarray:
    """How steep `image` is in each window, and how much of that is blobs, ridges and parallel fibres."""
    sums = np.zeros((*np.floor_divide(image.shape, pixels_per_square), _SUMS), np.float32)
    _add_derivatives(cv2.copyMakeBorder(image, 1, 1, 1, 1, _MIRROR), pixels_per_square, sums)
    sums = np.dstack([sums, np.hypot(sums[..., -2], sums[..., -1])]) / pixels_per_square**2
    slope, slope_squared, ridge, bend, bend_squared, signed, peaks, pits, along, across, aligned = (
        np.moveaxis(window_mean(sums, 1, window_squares), 2, 0).copy()
    )
    slope, bend = slope + _FLAT, bend + _FLAT
    return np.dstack(
        [
            np.log(slope),
            np.log((ridge + _FLAT) / slope),
            np.log(bend / slope),
            np.log((np.sqrt(slope_squared) + _FLAT) / slope),  # few strong edges, or many weak ones
            np.sqrt((peaks + _FLAT / 10) / bend),
            np.sqrt((pits + _FLAT / 10) / bend),
            signed / (bend_squared + _FLAT**2),
            np.hypot(along, across) / slope,  # one direction over the window
            aligned / slope,  # and within each square
        ]
    )


@kernel
def _add_derivatives(image: np.ndarray, side: int, sums: np.ndarray) -> None:
    """Sums functions of Sobel's gradient and Hessian that turning the image does not change.

    Args:
        image: float32, padded by one pixel.
        side: That of a square, in pixels.
        sums: float32 (rows, columns, _SUMS), added to. The last two are the gradient at twice its angle.
    """
    for y in range(image.shape[0] - 2):
        above, level, below = image[y], image[y + 1], image[y + 2]
        for column in range(sums.shape[1]):
            out = sums[y // side, column]
            for x in range(column * side, (column + 1) * side):
                left = above[x] + 2 * level[x] + below[x]
                right = above[x + 2] + 2 * level[x + 2] + below[x + 2]
                top = above[x] + 2 * above[x + 1] + above[x + 2]
                bottom = below[x] + 2 * below[x + 1] + below[x + 2]
                dx, dy = (right - left) / 8, (bottom - top) / 8
                dxx = (left + right - 2 * (above[x + 1] + 2 * level[x + 1] + below[x + 1])) / 4
                dyy = (top + bottom - 2 * (level[x] + 2 * level[x + 1] + level[x + 2])) / 4
                dxy = (above[x] + below[x + 2] - above[x + 2] - below[x]) / 4
                slope = np.sqrt(dx * dx + dy * dy)
                # The Hessian's eigenvalues are bend + ridge and bend - ridge.
                bend, ridge = (dxx + dyy) / 2, np.sqrt((dxx - dyy) ** 2 / 4 + dxy * dxy)
                out[0] += slope
                out[1] += slope * slope
                out[2] += ridge
                out[3] += abs(bend)
                out[4] += bend * bend
                out[5] += bend * abs(bend)
                out[6] += max(-bend - ridge, 0)
                out[7] += max(bend - ridge, 0)
                out[8] += (dx * dx - dy * dy) / (slope + _FLAT)
                out[9] += 2 * dx * dy / (slope + _FLAT)
