"""Optical density, and its split into two dyes (Ruifrok and Johnston 2001)."""

from typing import NamedTuple

import numpy as np

Glass = tuple[float, float, float]  # the red, green and blue of an empty part of the slide


class Dyes(NamedTuple):
    """A slide's two dyes, each by its optical density of red, green and blue."""

    haematoxylin: tuple[float, float, float]
    second: tuple[float, float, float]
    second_name: str  # as the columns have it

    @property
    def vectors(self) -> np.ndarray:
        """(3, 3): a row of unit length for each dye, and one for the colour that is neither."""
        rows = np.array([self.haematoxylin, self.second, np.cross(self.haematoxylin, self.second)])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    @property
    def unmix(self) -> np.ndarray:
        """Optical density @ this gives haematoxylin, the second dye and what is left."""
        return np.linalg.inv(self.vectors)


H_AND_E = Dyes((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), "eosin")
STAINS, UNMIX = H_AND_E.vectors, H_AND_E.unmix


def density_table(glass: Glass) -> np.ndarray:
    """(3, 256): the base-10 optical density against `glass` of each 8-bit value of each channel."""
    return np.log10(np.asarray(glass, float)[:, None] / np.maximum(np.arange(256), 1))


def is_pigment(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Where these optical densities are carbon's or melanin's, which absorb blue. Both stains pass it."""
    return (blue > 0.4) & (blue > 0.8 * np.maximum(red, green))
