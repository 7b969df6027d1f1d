"""Which kind of tissue lies where."""

from enum import IntEnum

import numpy as np
from PIL import Image


class Tissue(IntEnum):
    """The kinds of tissue that can be drawn."""

    GLASS = 0
    STROMA = 1
    EPITHELIUM = 2
    LYMPHOCYTES = 3
    FAT = 4


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain_px: float) -> np.ndarray:
    """Smooth noise of `shape` from `rng`, with a deviation near 1 and bumps about `grain_px` wide."""
    height, width = np.array(shape) / max(grain_px, 1)
    coarse = Image.fromarray(rng.standard_normal((int(height) + 2, int(width) + 2), np.float32))
    return 1.2 * np.asarray(
        coarse.resize((shape[1], shape[0]), Image.Resampling.BICUBIC, (0, 0, width, height))
    )


def draw_layout(
    shape: tuple[int, int], mpp: float, seed: int, *, margin: float = 0.0, epithelium: float = 0.35
) -> np.ndarray:
    """Stroma with nests of epithelium, lymphocytes and fat, as a `Tissue` for each pixel.

    Args:
        shape: Height and width, in pixels.
        mpp: Micrometres per pixel.
        seed: The same seed gives the same layout.
        margin: The share of each side that is glass. Above 0, the tissue is a rounded fragment.
        epithelium: Its share of the area, before lymphocytes and fat cover some.
    """
    rng = np.random.default_rng([seed, 0])
    layout = np.full(shape, Tissue.STROMA, np.uint8)
    for kind, share, grain_um in (
        (Tissue.EPITHELIUM, epithelium, 110),
        (Tissue.LYMPHOCYTES, 0.1, 160),
        (Tissue.FAT, 0.14, 260),
    ):
        relief = noise(rng, shape, grain_um / mpp)
        layout[relief > np.quantile(relief[::4, ::4], 1 - share)] = kind
    if margin:
        y, x = (np.abs(np.linspace(-1, 1, side, dtype=np.float32)) / (1 - 2 * margin) for side in shape)
        shore = 0.9 + 0.1 * np.tanh(noise(rng, shape, min(shape) / 4))
        layout[y[:, None] ** 3 + x**3 > shore**3] = Tissue.GLASS
    return layout
