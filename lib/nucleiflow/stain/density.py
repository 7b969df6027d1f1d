"""Optical density, and its split into haematoxylin and eosin (Ruifrok and Johnston 2001)."""

import numpy as np

Glass = tuple[float, float, float]  # the red, green and blue of an empty part of the slide

_HAEMATOXYLIN, _EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)
_ROWS = np.array([_HAEMATOXYLIN, _EOSIN, np.cross(_HAEMATOXYLIN, _EOSIN)])
STAINS = _ROWS / np.linalg.norm(_ROWS, axis=1, keepdims=True)
# Optical density @ UNMIX gives haematoxylin, eosin and what is left.
UNMIX = np.linalg.inv(STAINS)


def density_table(glass: Glass) -> np.ndarray:
    """(3, 256): the base-10 optical density against `glass` of each 8-bit value of each channel."""
    return np.log10(np.asarray(glass, float)[:, None] / np.maximum(np.arange(256), 1))


def is_pigment(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Where these optical densities are carbon's or melanin's, which absorb blue. Both stains pass it."""
    return (blue > 0.4) & (blue > 0.8 * np.maximum(red, green))
