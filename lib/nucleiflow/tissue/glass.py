"""The colour of an empty part of the slide, against which optical density is measured."""

import math

import cv2
import numpy as np

from nucleiflow.stain.density import Glass
from nucleiflow.tissue.morphology import grow

MAX_SAMPLES = 100_000
AVERAGED_PX = 4  # evens out noise and JPEG artefacts
WHITE, DIMMEST_BESIDE_WHITE = 253, 215
SCANNER_GLASS = 240  # scanners set glass close to this
DIMMEST_SCANNER = 185  # anything dimmer was taken with a camera's own exposure
STRONGEST_CAST = 0.7  # the glass's weakest channel, over its strongest
PALEST_SHARE, CLEAREST_CAST = 0.05, 0.82  # likewise, of tissue that may stand in for glass

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def estimate_glass(rgb: np.ndarray) -> Glass:
    """The colour of the brightest flat area of `rgb`, whatever its tint; if there is none, a grey."""
    sample = _sample(rgb)
    if seen := _plateau(sample):
        return seen
    # Eosin lets nearly all red through, so even solid tissue shows how bright the lamp is.
    level = _quantile(np.maximum.reduce(cv2.split(sample)).ravel(), 0.999)
    return (float(max(level, SCANNER_GLASS if level >= DIMMEST_SCANNER else 1)),) * 3


def glass_or_palest(rgb: np.ndarray) -> Glass:
    """As `estimate_glass`, for tissue that is colourless between its nuclei: its palest parts will serve."""
    sample = _sample(rgb)
    if seen := _plateau(sample):
        return seen
    pixels = sample.reshape(-1, 3)
    light = pixels.sum(1)
    red, green, blue = np.median(pixels[light >= np.quantile(light, 1 - PALEST_SHARE)], 0).tolist()
    is_clear = min(red, green, blue) > max(CLEAREST_CAST * max(red, green, blue), DIMMEST_SCANNER)
    return (red, green, blue) if is_clear else estimate_glass(rgb)


def _plateau(sample: np.ndarray) -> Glass | None:
    channels = cv2.split(sample)
    brightest, darkest = np.maximum.reduce(channels), np.minimum.reduce(channels)
    light = (np.add.reduce(channels, dtype=np.uint16) // 3).astype(np.uint8)
    spread = cv2.morphologyEx(light, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    clear = (darkest > np.float32(STRONGEST_CAST) * brightest) & (darkest > 90)

    # Scanners pad with pure white where they did not scan, so anything less white is tried first.
    white = darkest >= WHITE
    scanned = ~grow(white, 1) & (brightest > 0)
    for seen in (scanned, brightest > 0):
        top = _quantile(light[seen], 0.995)
        # Pale tissue is fairly flat, so glass must be the brightest thing in view, or very flat and broad.
        for spread_levels, dimmest, least_share in ((3, top - 5, 0.02), (1, int(0.88 * top), 0.1)):
            plateau = seen & clear & (spread <= spread_levels) & (light >= dimmest)
            if np.count_nonzero(plateau) > least_share * np.count_nonzero(scanned):
                red, green, blue = (float(_quantile(channel[plateau], 0.5)) for channel in channels)
                if seen is not scanned or _is_padding(white, plateau, (red, green, blue)):
                    return red, green, blue
    return None


def _sample(rgb: np.ndarray) -> np.ndarray:
    stride = max(1, math.isqrt(rgb.shape[0] * rgb.shape[1] // MAX_SAMPLES) // AVERAGED_PX)
    height, width = (max(1, side // stride // AVERAGED_PX) for side in rgb.shape[:2])
    sample = rgb[::stride, ::stride, :3][: height * AVERAGED_PX, : width * AVERAGED_PX]
    return cv2.resize(np.ascontiguousarray(sample), (width, height), interpolation=cv2.INTER_AREA)


def _is_padding(white: np.ndarray, plateau: np.ndarray, colour: Glass) -> bool:
    """Whether the white is padding. If it is glass, a plateau such as colloid is stained, and walled in."""
    red, green, blue = colour
    if green >= DIMMEST_BESIDE_WHITE and (red + blue) / 2 - green < 0.035 * max(colour):
        return True
    shore = grow(white, 3) & ~grow(white, 2)
    return bool(np.count_nonzero(shore & plateau) >= 0.25 * np.count_nonzero(shore))


def _quantile(levels: np.ndarray, share: float) -> int:
    return int(np.bincount(levels).cumsum().searchsorted(share * len(levels)))
