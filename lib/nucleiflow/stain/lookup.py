"""Normalisation and deconvolution, folded into one colour lookup table for a slide."""

from functools import lru_cache

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.stain.density import UNMIX, density_table
from nucleiflow.stain.reinhard import StainStatistics

LEVELS_PER_OD = 110
ZERO_LEVEL = 50
BINS = 63
# Closer together near the glass, where pale slides have all their contrast.
_BIN_DENSITIES = (1.9 * np.linspace(0, 1, BINS) ** 1.6 - 0.02).astype(np.float32)


class StainLookup:
    """8-bit RGB to the 8-bit amount of a mix of the stains, after Reinhard normalisation.

    Args:
        statistics: The slide's colours.
        mix: The weights of haematoxylin, eosin and the residual colour.
    """

    def __init__(self, statistics: StainStatistics, mix: tuple[float, float, float]) -> None:
        between = (_BIN_DENSITIES[1:] + _BIN_DENSITIES[:-1]) / 2
        bins = np.searchsorted(between, density_table(statistics.glass))
        self._offsets = (bins * [[BINS * BINS], [BINS], [1]]).astype(np.uint32)
        # Every other bin is interpolated. Working them all out would take longer than a small image does.
        light = np.stack(np.meshgrid(*[10 ** -_BIN_DENSITIES[::2]] * 3, indexing="ij"), -1)
        amount = -np.log10(statistics.normalised(light.reshape(-1, 3))) @ (UNMIX @ mix).astype(np.float32)
        levels = (ZERO_LEVEL + LEVELS_PER_OD * amount).clip(0, 255).reshape(light.shape[:3])
        for _ in range(3):
            doubled = levels.repeat(2, 0)
            levels = np.moveaxis((doubled[1:] + doubled[:-1]) / 2, 0, 2)
        self._table = np.rint(levels).astype(np.uint8).ravel()

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (h, w) for `rgb`: ZERO_LEVEL for no stain, and LEVELS_PER_OD more per unit of density."""
        out = np.empty(rgb.shape[:2], np.uint8)
        _look_up(np.require(rgb, np.uint8, ["C", "W"]).reshape(-1), self._offsets, self._table, out.ravel())
        return out


stain_lookup = lru_cache(maxsize=4)(StainLookup)


@kernel
def _look_up(rgb: np.ndarray, offsets: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Looks each pixel up in the table.

    Args:
        rgb: uint8 (3 * pixels,).
        offsets: uint32 (3, 256), what each value of each channel adds to an index into `table`.
        table: uint8 (BINS ** 3,).
        out: uint8 (pixels,).
    """
    red, green, blue = offsets[0], offsets[1], offsets[2]
    for i in range(len(out)):
        out[i] = table[red[rgb[3 * i]] + green[rgb[3 * i + 1]] + blue[rgb[3 * i + 2]]]
