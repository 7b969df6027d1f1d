"""The parts of one tile that hold no picture: absent, transparent, or zeros as an unfinished copy leaves."""

from functools import lru_cache, reduce
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.slides.blame import VariantError, is_damage
from nucleiflow.slides.source import Level

GLANCE = np.s_[::4, ::16]  # the pixels that are looked at in every tile
RUN_PX = 49  # the shortest run of zeros that is a hole, and not a dark spot


class Tile(NamedTuple):
    """A tile cut to the edge of its level."""

    rgb: np.ndarray
    holes: np.ndarray | None  # bool, of the same shape; None if there are none
    is_blank: bool = False  # all of it is a hole
    opaque: np.ndarray | None = None  # bool for each pixel, if some are transparent
    has_alpha: bool = False  # so that black is not padding
    is_unreadable: bool = False


def examine(level: Level, row: int, column: int, pixels: np.ndarray | None) -> Tile:
    """Finds the holes in `pixels`, which `level` decoded at `row` and `column`."""
    height, width = level.tile_box(row, column).shape
    shape = height, width, 3
    if pixels is None or (not pixels[0, 0, 0] and not pixels.max()):
        return _blank(shape)
    pixels = pixels[:height, :width]
    rgb = pixels[..., :3]
    has_transparency = pixels.shape[2] == 4 and not pixels[GLANCE][..., 3].all()
    opaque = pixels[..., 3] > 0 if has_transparency else None
    found = [
        level.absent(row, column, rgb) if level.absent else None,
        None if opaque is None else ~opaque[..., np.newaxis],
        _black_runs(pixels),
        _zero_rows(rgb) if level.is_planar else None,
    ]
    masks = [mask for mask in found if mask is not None and mask.any()]
    if not masks:
        return Tile(rgb, None)
    holes = reduce(np.logical_or, masks)
    return Tile(rgb, np.broadcast_to(holes, shape), bool(holes.all()), opaque, pixels.shape[2] == 4)


def peek(level: Level, row: int, column: int) -> Tile:
    """The tile of `level` at `row` and `column`, as evidence on another. An unreadable one is blank."""
    try:
        pixels = level.read(row, column)
    except Exception as error:
        if not (is_damage(error) or isinstance(error, VariantError)):
            raise
        return examine(level, row, column, None)._replace(is_unreadable=True)
    return examine(level, row, column, pixels)


def is_stained(rgb: np.ndarray) -> np.ndarray:
    """Which pixels of `rgb` are plainly tissue, whatever the glass: well coloured, or tinted and uneven."""
    red, green, blue = cv2.split(np.ascontiguousarray(rgb))
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    colour = brightest - darkest
    is_uneven = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 12
    return (brightest > 60) & ((colour > 24) | ((colour > 10) & is_uneven))


@lru_cache(16)
def _blank(shape: tuple[int, int, int]) -> Tile:
    return Tile(np.broadcast_to(np.uint8(0), shape), np.broadcast_to(True, shape), True)


def _black_runs(pixels: np.ndarray) -> np.ndarray | None:
    seen = pixels[GLANCE]
    if np.count_nonzero(seen[..., 2]) == seen.shape[0] * seen.shape[1]:  # H&E lets some blue through
        return None
    seen = (seen[..., 0] | seen[..., 1] | seen[..., 2]) == 0
    if not (seen[:, 2:] & seen[:, 1:-1] & seen[:, :-2]).any():
        return None
    black = cv2.inRange(pixels, (0, 0, 0, 0), (0, 0, 0, 255))
    return cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((1, RUN_PX), np.uint8))[..., np.newaxis] > 0


def _zero_rows(rgb: np.ndarray) -> np.ndarray | None:
    """Whole rows only, since dense ink may empty one colour."""
    if rgb.shape[1] < RUN_PX or rgb[GLANCE].any(axis=1).all():
        return None
    return cv2.reduce(np.ascontiguousarray(rgb), 1, cv2.REDUCE_MAX) == 0
