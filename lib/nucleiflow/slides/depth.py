"""From 16-bit pixels to 8-bit ones. Cameras often fill only the lowest 10, 12 or 14 bits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nucleiflow.slides.blame import is_damage
from nucleiflow.slides.source import Level, to_8_bit

DEPTHS = (8, 10, 12, 14)
SAMPLED_PX, SAMPLE_SEED = 64_000_000, 0
AVERAGED_PX = 16
LEAST_MEDIAN = 0.4  # as a share of the peak: most of a bright-field image is bright, unlike fluorescence


def narrowed(levels: list[Level]) -> list[Level]:
    """The `levels`, finest first, with uint8 tiles. Those marked `is_16_bit` are all scaled alike."""
    wide = [level for level in levels if level.is_16_bit]
    # The smallest level may be empty in a file that was not copied whole.
    bits = next(filter(None, map(_bits_in_use, reversed(wide))), 16)
    return [
        replace(level, decode=partial(_decode, level, bits), is_16_bit=False) if level.is_16_bit else level
        for level in levels
    ]


def _decode(level: Level, bits: int, row: int, column: int) -> np.ndarray | None:
    pixels = level.decode(row, column)
    if pixels is None:
        return None
    # The sample may have missed the brightest pixels.
    return to_8_bit(np.minimum(pixels, (1 << bits) - 1) if bits < 16 else pixels, bits)


def _bits_in_use(level: Level) -> int | None:
    """Headers seldom say, so the pixels do. None if there are none."""
    peak, colours = 0, []
    for tile in _sample(level):
        peak = max(peak, int(tile.max()))
        if peak >> DEPTHS[-1]:
            return 16
        size = [-(-side // AVERAGED_PX) for side in tile.shape[1::-1]]
        colours.append(cv2.resize(tile, size, interpolation=cv2.INTER_AREA).reshape(-1, 3))
    if not peak:
        return None
    brightest = np.concatenate(colours).max(axis=1)
    lit = brightest[brightest > 0]
    if not lit.size or np.median(lit) < LEAST_MEDIAN * peak:
        return 16
    return next(bits for bits in DEPTHS if not peak >> bits)


def _sample(level: Level) -> Iterator[np.ndarray]:
    (height, width), (tile_height, tile_width) = level.shape, level.tile_shape
    rows, columns = level.tile_counts
    count = min(rows * columns, max(1, SAMPLED_PX // (tile_height * tile_width)))
    for index in np.random.default_rng(SAMPLE_SEED).choice(rows * columns, count, replace=False):
        row, column = divmod(int(index), columns)
        try:
            tile = level.decode(row, column)
        except Exception as error:
            if is_damage(error):  # It is reported if the analysis needs this tile.
                continue
            raise
        if tile is not None:
            inside = tile[: height - row * tile_height, : width - column * tile_width, :3]
            yield inside.astype(np.uint16)
