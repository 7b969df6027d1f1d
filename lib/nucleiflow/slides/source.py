"""What each format's reader provides: a pyramid of tiled levels, and a pixel size if it has one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucleiflow.core.grid import Box
from nucleiflow.slides.blame import BrokenFileError, unchecked_fields

MAX_SIDE_PX = 1_000_000
MAX_TILE_PX = 150_000_000  # decoded in one piece: a picture, or one tile or strip

_UNITS_UM = {
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["µm", "μm", "um", r"\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["in", "inch"], 25_400.0),
    **dict.fromkeys(["m", "meter"], 1e6),
}


class UnsuitableError(Exception):
    """An intact image that cannot be analysed. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class Level:
    """One resolution of a slide. Both shapes are a height and a width, in its own pixels."""

    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    decode: Callable[[int, int], np.ndarray | None]
    """The uint8 RGB or RGBA tile at a row and column; None if never scanned. Raises if it is damaged."""
    is_16_bit: bool = False
    """Then `decode` gives uint16, until the reader passes its levels through `depth.narrowed`."""
    is_planar: bool = False
    """Whether the colours are stored apart, so that one can be lost alone."""
    blanks_when_lost: bool = False
    """Whether a tile that was not copied reads as blank, rather than raising."""
    stored: Callable[[], np.ndarray] | None = None
    """Which tiles the file holds, as a bool for each row and column, if that is known without decoding."""
    absent: Callable[[int, int, np.ndarray], np.ndarray | None] | None = None
    """Which values of the RGB tile at a row and column are a filling, for want of a file. None if none."""

    @property
    def tile_counts(self) -> tuple[int, int]:
        """How many tiles lie down and across."""
        return -(-self.shape[0] // self.tile_shape[0]), -(-self.shape[1] // self.tile_shape[1])

    def tile_box(self, row: int, column: int) -> Box:
        """Where the tile at `row` and `column` lies, cut to the level's edge."""
        height, width = self.tile_shape
        return Box(row * height, column * width, (row + 1) * height, (column + 1) * width).clipped(self.shape)

    def read(self, row: int, column: int) -> np.ndarray | None:
        """What `decode` gives at `row` and `column`, provided that it fills its place."""
        pixels, (height, width) = self.decode(row, column), self.tile_box(row, column).shape
        if pixels is not None and (len(pixels) < height or pixels.shape[1] < width):
            raise BrokenFileError("the tile is too small")
        return pixels


@dataclass(frozen=True)
class Source:
    """A slide's file, opened by the reader of its format."""

    levels: list[Level]  # finest first
    mpp: tuple[float | None, float | None]  # y, x
    close: Callable[[], None] = lambda: None
    bounds: tuple[int, int, int, int] | None = None  # x, y, width, height of the part that was scanned
    other_scenes: int = 0
    centre_nm: tuple[float, float] | None = None  # x, y of the image's centre, from the glass slide's
    thumbnail: Level | None = None  # never analysed, but it shows what level 0 should hold

    @cached_property
    def steps(self) -> list[tuple[float, float]]:
        """For each level, how many pixels of level 0 one of its own spans: down, then across."""
        base, found = np.array(self.levels[0].shape), []
        for level in self.levels:
            steps = base / level.shape
            if np.all(np.abs(base / steps.round() - level.shape) < 1):  # a whole factor, and a rounded size
                steps = steps.round()
            found.append((float(steps[0]), float(steps[1])))
        return found


def to_um(length: float | str | None, unit: str | None) -> float | None:
    """A `length` in the named `unit`, as micrometres. None if it is 0 or missing, or the unit is unknown."""
    factor = _UNITS_UM.get((unit or "").lower())
    with unchecked_fields():
        return float(length) * factor if length and factor else None


def require_rgb(channels: int, dtype: np.dtype | None) -> None:
    """Raises UnsuitableError unless `channels` and `dtype` are those of 8 or 16-bit RGB or RGBA."""
    if channels not in (3, 4):
        kind = "is greyscale" if channels < 3 else f"has {channels} channels, as fluorescence images do"
        raise UnsuitableError(f"the image {kind}. Use a colour bright-field scan of an H&E slide.")
    if dtype is None or dtype.kind != "u" or dtype.itemsize > 2:
        raise UnsuitableError(f"its pixels are of type {dtype}. Export it as 8-bit RGB.")


def require_size(shape: tuple[int, int], tile_shape: tuple[int, int]) -> None:
    """Raises UnsuitableError if an image's `shape` or `tile_shape`, in pixels, is beyond the limits."""
    if max(shape) > MAX_SIDE_PX:
        raise UnsuitableError(
            f"its header claims {shape[1]:,} x {shape[0]:,} pixels, and the limit is {MAX_SIDE_PX:,} a side. "
            "If the header is right, split the image; if not, copy or export the slide again."
        )
    if tile_shape[0] * tile_shape[1] > MAX_TILE_PX:
        raise UnsuitableError(
            f"it holds {tile_shape[1]:,} x {tile_shape[0]:,} pixels in one piece, and the limit is "
            f"{MAX_TILE_PX:,}. Save it as a tiled TIFF."
        )


def to_8_bit(pixels: np.ndarray, bits: int) -> np.ndarray:
    """`pixels` as uint8. Wider ones keep the highest 8 of the `bits` that they use."""
    return pixels if pixels.dtype == np.uint8 else (pixels >> (bits - 8)).astype(np.uint8)
