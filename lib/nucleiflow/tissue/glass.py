"""The colour of an empty part of the slide, against which optical density is measured."""

import math

import cv2
import numpy as np

from nucleiflow.stain.density import Glass

MAX_SAMPLES = 250_000
AVERAGED_PX = 4  # evens out noise and JPEG artefacts
SCANNER_GLASS = 240.0  # scanners set glass close to this
DIMMEST_SCANNER = 185  # anything dimmer was taken with a camera's own exposure


def estimate_glass(rgb: np.ndarray) -> Glass:
    """The commonest flat, bright, unstained colour. Where none is in view, the brightest light seen."""
    stride = max(1, math.isqrt(rgb.shape[0] * rgb.shape[1] // MAX_SAMPLES) // AVERAGED_PX)
    sample = np.ascontiguousarray(rgb[::stride, ::stride, :3])
    size = tuple(max(1, side // AVERAGED_PX) for side in sample.shape[1::-1])
    colours = cv2.resize(sample, size, interpolation=cv2.INTER_AREA)
    spread = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    red, green, blue = colours.reshape(-1, 3).T.astype(np.int32)
    brightest = np.maximum(np.maximum(red, green), blue)
    darkest = np.minimum(np.minimum(red, green), blue)

    unstained = ((red + blue) / 2 - green < 0.04 * brightest) & (darkest > 0.8 * brightest) & (darkest > 90)
    flat = unstained & (cv2.cvtColor(spread, cv2.COLOR_RGB2GRAY).ravel() <= 5)
    # Scanners pad with pure white where they did not scan, so real glass goes before it.
    for seen, least_share, dimmest in ((darkest < 254, 0.02, 215), (darkest >= 0, 0.002, 0)):
        top = np.quantile(brightest[seen], 0.99) if seen.any() else 255
        candidates = flat & seen & (brightest >= max(0.92 * top, dimmest))
        if candidates.sum() >= max(4, least_share * seen.sum()):
            commonest = np.convolve(
                np.bincount(green[candidates], minlength=256), [1, 2, 3, 2, 1], "same"
            ).argmax()
            plateau = candidates & (np.abs(green - commonest) <= 3)
            return tuple(float(np.median(channel[plateau])) for channel in (red, green, blue))  # type: ignore[return-value]

    # Eosin lets nearly all red through, so even solid tissue shows how bright the lamp is.
    level = float(np.quantile(cv2.max(cv2.max(sample[..., 0], sample[..., 1]), sample[..., 2]), 0.999))
    level = max(level, SCANNER_GLASS) if level >= DIMMEST_SCANNER else max(level, 1.0)
    return level, level, level
