"""Colours that no bright-field stain gives, and the mistakes in saving an image that do.

Swapped red and blue need a closer look at the tissue: see `swapped_colours`.
"""

import math

import cv2
import numpy as np

MAX_SAMPLES = 100_000
LEAST_EDGE, FEWEST_EDGES = 5, 30  # grey levels between neighbours; how many such pairs can be judged

_READ_AS_RGB = "YCbCr was read as RGB, which turns glass salmon"
_CONVERTED_AS_YCBCR = "RGB was converted as if it were YCbCr, which turns glass magenta and nuclei green"
_REMEDY = "Convert the scanner's own file again to 8-bit RGB, and check that it looks right in a viewer."


def false_colours(overview: np.ndarray) -> str | None:
    """Why the colours of a uint8 RGB `overview` are impossible, with the remedy; or None."""
    stride = 1 + math.isqrt(overview.size // 3 // MAX_SAMPLES)
    sample = np.ascontiguousarray(overview[::stride, ::stride])
    scanned, levels = ~_is_padding(sample), sample.astype(np.int16)
    pixels, edges = levels[scanned], _edges(levels, scanned)
    cause = _misread_glass(pixels) if len(pixels) else None
    if cause is None and len(edges) >= FEWEST_EDGES:
        cause = _misread_tissue(pixels, edges) or _constant_channel(pixels) or _inverted(pixels)
    return cause and f"its colours are impossible: {cause}. {_REMEDY}"


def _is_padding(rgb: np.ndarray) -> np.ndarray:
    """Pure black or white, and the pixels that are mixed with it. A reader may add it after the mistake."""
    black, white = (cv2.inRange(rgb, (low,) * 3, (low + 2,) * 3) for low in (0, 253))
    return cv2.dilate(cv2.bitwise_or(black, white), np.ones((3, 3), np.uint8)) > 0


def _edges(levels: np.ndarray, scanned: np.ndarray) -> np.ndarray:
    """(n, 3): the differences of at least LEAST_EDGE between `scanned` neighbours."""
    down = (levels[1:] - levels[:-1])[scanned[1:] & scanned[:-1]]
    across = (levels[:, 1:] - levels[:, :-1])[scanned[:, 1:] & scanned[:, :-1]]
    differences = np.concatenate([down, across])
    return differences[np.maximum.reduce(np.abs(differences.T)) >= LEAST_EDGE].astype(float)


def _misread_glass(pixels: np.ndarray) -> str | None:
    """Both mistakes with YCbCr leave the green of glass near 128, so that nothing in view is white."""
    red, green, blue = pixels.T
    if np.mean(green > 215) > 0.1:
        return None
    if np.mean((red > 250) & (np.abs(green - 122) < 30) & (blue > 250)) > 0.1:
        return _CONVERTED_AS_YCBCR
    if np.mean((red > 215) & (np.abs(green - 128) < 14) & (np.abs(blue - 128) < 14)) > 0.4:
        return _READ_AS_RGB
    return None


def _misread_tissue(pixels: np.ndarray, edges: np.ndarray) -> str | None:
    """Stains darken green with the other channels. Either mistake leaves it out of the tissue's texture."""
    low, middle, high = np.quantile(pixels, (0.02, 0.5, 0.98), axis=0)
    moments = edges.T @ edges
    leading = 0 if moments[0, 0] > moments[2, 2] else 2
    _, green, blue = moments.diagonal() / max(moments[leading, leading], 1)
    if not 85 < middle[1] < 215 or green > 0.5 or moments[leading, 1] > 0.3 * moments[leading, leading]:
        return None
    # Chroma stays near 128 and is smooth, while red holds the brightness.
    if leading == 0 and low[1:].min() > 100 and high[1] < 200 and high[2] < 210 and blue < 0.5:
        return _READ_AS_RGB if green < 0.25 else None
    # Red and blue both gain a large share of the brightness, so they move together unless blue is clipped.
    least_correlation = 0 if low[2] < 5 or high[2] > 250 else 0.7
    if moments[0, 2] >= least_correlation * math.sqrt(moments[0, 0] * moments[2, 2]):
        return _CONVERTED_AS_YCBCR
    return None


def _constant_channel(pixels: np.ndarray) -> str | None:
    low, middle, high = np.quantile(pixels, (0.001, 0.5, 0.999), axis=0)
    constant = (high - low <= 3) | (middle < 10)  # JPEG leaks into an empty channel
    if constant.sum() != 1 or (high - low)[~constant].min() < 40:
        return None
    # Fluorescence leaves channels empty too, but is dark. A pale stain can leave one saturated.
    if middle[~constant].min() < 80 or (middle[constant] > 200 and low[~constant].min() > 100):
        return None
    return f"the {('red', 'green', 'blue')[constant.argmax()]} channel is missing or constant"


def _inverted(pixels: np.ndarray) -> str | None:
    """Glass turns nearly black, and H&E a green with some red and blue, which fluorescein lacks."""
    red, green, blue = pixels.T
    brightest, darkest = np.maximum.reduce(pixels.T), np.minimum.reduce(pixels.T)
    lit = brightest > 60
    is_negative = lit & (green > 1.05 * np.maximum(red, blue)) & (darkest > 0.25 * green)
    if lit.mean() < 0.7 and (darkest > 200).mean() < 0.02 and is_negative.sum() > 0.8 * lit.sum() > 0:
        return "the image is inverted, like a negative"
    return None
