"""The same tissue as another day's stain and another scanner might show it."""

import cv2
import numpy as np
import simplejpeg

from nucleiflow.stain.density import STAINS, UNMIX, Glass, density_table

# Deviations of the logarithm of a gain: on all density, on each stain, and on each of red, green and blue.
_THICKNESS, _STAIN, _HUE = 0.2, 0.2, 0.08
_GLASS_OD = 0.008  # the deviation of an error in the colour of glass
_SOFTENING = (-0.7, 0.9)  # how far towards a blurred copy; below 0 sharpens
_JPEG_QUALITY, _COMPRESSED_SHARE = (30, 100), 0.5


def other_stain(rng: np.random.Generator) -> np.ndarray:
    """(3, 4), drawn from `rng`: an affine map of the optical density of red, green and blue."""
    gains = np.exp(rng.normal(0, _THICKNESS) + rng.normal(0, (_STAIN, _STAIN, 0)))
    mixing = UNMIX * gains @ STAINS * np.exp(rng.normal(0, _HUE, 3))
    return np.c_[mixing.T, rng.normal(0, _GLASS_OD) + rng.normal(0, _GLASS_OD / 2, 3)]


def restained(rgb: np.ndarray, glass: Glass, rng: np.random.Generator) -> np.ndarray:
    """uint8 `rgb` on `glass`, with its stains, hue, sharpness and compression drawn anew from `rng`."""
    density = cv2.LUT(rgb, np.ascontiguousarray(density_table(glass).T[:, None], np.float32))
    light = cv2.transform(np.exp(cv2.transform(density, -np.log(10) * other_stain(rng))), np.diag(glass))
    light += rng.uniform(*_SOFTENING) * (cv2.GaussianBlur(light, (0, 0), 1) - light)
    rgb = (light + 0.5).clip(0, 255).astype(np.uint8)
    if rng.random() > _COMPRESSED_SHARE:
        return rgb
    return simplejpeg.decode_jpeg(
        simplejpeg.encode_jpeg(rgb, int(rng.integers(*_JPEG_QUALITY)), "RGB", "420")
    )
