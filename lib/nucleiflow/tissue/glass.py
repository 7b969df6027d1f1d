"""The colour of an empty part of the slide, against which optical density is measured."""

import math

import cv2
import numpy as np

from nucleiflow.stain.density import Glass

MAX_SAMPLES = 100_000
AVERAGED_PX = 4  # evens out noise and JPEG artefacts
DIMMEST_BESIDE_WHITE = 215
SCANNER_GLASS = 240.0  # scanners set glass close to this
DIMMEST_SCANNER = 185  # anything dimmer was taken with a camera's own exposure


def estimate_glass(rgb: np.ndarray) -> Glass:
    """The colour of the brightest flat, unstained area; where none is in view, of the brightest light."""
    stride = max(1, math.isqrt(rgb.shape[0] * rgb.shape[1] // MAX_SAMPLES) // AVERAGED_PX)
    sample = np.ascontiguousarray(rgb[::stride, ::stride, :3])
    size = tuple(max(1, side // AVERAGED_PX) for side in sample.shape[1::-1])
    averaged = cv2.resize(sample, size, interpolation=cv2.INTER_AREA)
    spread = cv2.morphologyEx(averaged[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).ravel()
    colours = averaged.reshape(-1, 3)
    red, green, blue = colours.T.astype(np.float32)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    unstained = ((red + blue) / 2 - green < 0.035 * brightest) & (darkest > np.maximum(0.8 * brightest, 90))

    # Scanners pad with pure white where they did not scan, so real glass goes before it.
    scanned = cv2.dilate(darkest.reshape(size[::-1]), np.ones((3, 3), np.uint8)).ravel() < 253
    for seen in (scanned & (green >= DIMMEST_BESIDE_WHITE), brightest > 0):
        top = np.quantile(green[seen], 0.995) if seen.any() else 255
        # Pale tissue is fairly flat, so it must be the brightest thing in view, or very flat and broad.
        for spread_levels, dimmest, least_share in ((3, top - 5, 0.02), (1, 0.88 * top, 0.1)):
            plateau = seen & unstained & (spread <= spread_levels) & (green >= dimmest)
            if plateau.sum() > least_share * np.count_nonzero(scanned & (brightest > 0)):
                return tuple(np.median(colours[plateau], 0).tolist())

    # Eosin lets nearly all red through, so even solid tissue shows how bright the lamp is.
    level = max(1.0, round(float(np.quantile(brightest, 0.999)), 1))
    level = max(level, SCANNER_GLASS) if level >= DIMMEST_SCANNER else level
    return level, level, level
