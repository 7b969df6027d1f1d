"""The random numbers and textures that training crops are changed with."""

from functools import cache

import cv2
import numpy as np

_TEXTURE_PX = 1024


class Chance:
    """A stream of random draws that follows from `seed`."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def happens(self, chance: float) -> bool:
        """True with that `chance`."""
        return self.rng.random() < chance

    def between(self, low: float, high: float) -> float:
        """Uniform from `low` to `high`."""
        return self.rng.uniform(low, high)

    def factor(self, low: float, high: float) -> float:
        """From `low` to `high`, uniform in its logarithm."""
        return low * (high / low) ** self.rng.random()

    def colour(self, low: float, high: float) -> np.ndarray:
        """float32 (3, 1, 1), each from `low` to `high`."""
        return self.rng.uniform(low, high, (3, 1, 1)).astype(np.float32)

    def noise(self, grain_px: float, side_px: int) -> np.ndarray:
        """A float32 square of `side_px`: smooth noise of unit spread, with blobs about `grain_px` wide."""
        top, left = self.rng.integers(_TEXTURE_PX - side_px, size=2)
        return _texture(round(2 * np.log2(grain_px)))[top : top + side_px, left : left + side_px]


@cache
def _texture(half_octaves: int) -> np.ndarray:
    white = np.random.default_rng(half_octaves).standard_normal((_TEXTURE_PX, _TEXTURE_PX), np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), 0.4 * 2 ** (half_octaves / 2))
    return smooth / smooth.std()
