"""The colour of an empty part of the slide, against which optical density is measured."""

import math

import cv2
import numpy as np

from nucleiflow.stain.density import Glass

MAX_SAMPLES = 100_000
AVERAGED_PX = 4  # evens out noise and JPEG artefacts
WHITE, DIMMEST_BESIDE_WHITE = 253, 215
SCANNER_GLASS = 240  # scanners set glass close to this
DIMMEST_SCANNER = 185  # anything dimmer was taken with a camera's own exposure

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def estimate_glass(rgb: np.ndarray) -> Glass:
    """The colour of the brightest flat, unstained area of `rgb`; if there is none, a grey for the lamp."""
    stride = max(1, math.isqrt(rgb.shape[0] * rgb.shape[1] // MAX_SAMPLES) // AVERAGED_PX)
    height, width = (max(1, side // stride // AVERAGED_PX) for side in rgb.shape[:2])
    sample = rgb[::stride, ::stride, :3][: height * AVERAGED_PX, : width * AVERAGED_PX]
    colours = cv2.resize(np.ascontiguousarray(sample), (width, height), interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(colours)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    spread = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    purple = np.float32(0.5) * red + np.float32(0.5) * blue - green
    unstained = (
        (purple < np.float32(0.035) * brightest) & (darkest > np.float32(0.8) * brightest) & (darkest > 90)
    )

    # Scanners pad with pure white where they did not scan, so anything less white is tried first.
    scanned = (cv2.dilate(darkest, _NEIGHBOURS) < WHITE) & (brightest > 0)
    for seen in (scanned & (green >= DIMMEST_BESIDE_WHITE), brightest > 0):
        top = _quantile(green[seen], 0.995)
        # Pale tissue is fairly flat, so glass must be the brightest thing in view, or very flat and broad.
        for spread_levels, dimmest, least_share in ((3, top - 5, 0.02), (1, int(0.88 * top), 0.1)):
            plateau = seen & unstained & (spread <= spread_levels) & (green >= dimmest)
            if np.count_nonzero(plateau) > least_share * np.count_nonzero(scanned):
                r, g, b = (float(_quantile(channel[plateau], 0.5)) for channel in (red, green, blue))
                return r, g, b

    # Eosin lets nearly all red through, so even solid tissue shows how bright the lamp is.
    level = _quantile(brightest.ravel(), 0.999)
    return (float(max(level, SCANNER_GLASS if level >= DIMMEST_SCANNER else 1)),) * 3


def _quantile(levels: np.ndarray, share: float) -> int:
    return int(np.bincount(levels).cumsum().searchsorted(share * len(levels)))
