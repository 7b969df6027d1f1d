"""Scanners' own formats and DICOM, through OpenSlide."""

import re
import threading
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from nucleiflow.core.grid import Box
from nucleiflow.slides.blame import VariantError
from nucleiflow.slides.scenes import count_hidden
from nucleiflow.slides.source import Level, Source

TILE_PX = 512

# OpenSlide has one kind of error, so only its words tell a variant from damage.
_VARIANT = re.compile(
    r"unsupported|not supported|Bad direction attribute|Unrecognized (subblock dimension|image format)"
    r"|Inconsistent main image|multiple macro images|Slide contains unexpected image",
    re.IGNORECASE,
)


def open_with_openslide(path: Path) -> Source:
    """The slide at `path`. For DICOM, that is any one of its files."""
    try:
        handle = _Handle(path)
    except openslide.OpenSlideUnsupportedFormatError:  # says "unsupported" of any file that it cannot place
        raise
    except openslide.OpenSlideError as error:
        if _VARIANT.search(str(error)):
            raise VariantError(str(error)) from error
        raise
    header = handle.slide.properties
    levels = [
        Level((height, width), _tile_shape(handle.slide, level), partial(handle.decode, level))
        for level, (width, height) in enumerate(handle.slide.level_dimensions)
    ]
    mpp_y, mpp_x = (float(header.get(f"openslide.mpp-{axis}", 0)) or None for axis in "yx")
    x, y, width, height = (
        int(header.get(f"openslide.bounds-{key}", 0)) for key in ("x", "y", "width", "height")
    )
    return Source(
        levels,
        (mpp_y, mpp_x),
        lambda: handle.slide.close(),
        (x, y, width, height) if width else None,
        count_hidden(_regions(handle.slide)),
        _centre_nm(handle.slide),
    )


def _regions(slide: openslide.OpenSlide) -> list[Box]:
    """Where the scans lie that OpenSlide draws into one image."""
    header, regions = dict(slide.properties), list[Box]()
    while f"{(name := f'openslide.region[{len(regions)}]')}.x" in header:
        x, y, width, height = (int(header[f"{name}.{key}"]) for key in ("x", "y", "width", "height"))
        regions.append(Box(y, x, y + height, x + width))
    return regions


def _centre_nm(slide: openslide.OpenSlide) -> tuple[float, float] | None:
    try:
        x, y = (float(slide.properties[f"hamamatsu.{axis}OffsetFromSlideCentre"]) for axis in "XY")
    except (KeyError, ValueError):
        return None
    return x, y


def _tile_shape(slide: openslide.OpenSlide, level: int) -> tuple[int, int]:
    """The file's own tiles where they are of a useful size, so that damage is placed exactly."""
    height, width = (
        int(slide.properties.get(f"openslide.level[{level}].tile-{side}", 0)) for side in ("height", "width")
    )
    return (height, width) if 128 <= min(height, width) <= max(height, width) <= 2048 else (TILE_PX, TILE_PX)


class _Handle:
    """One failed read spoils an OpenSlide handle for every thread, so each failure is tried again alone."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._retrying = threading.Lock()
        self.slide = openslide.OpenSlide(path)
        self._levels = [
            (downsample, _tile_shape(self.slide, level))
            for level, downsample in enumerate(self.slide.level_downsamples)
        ]

    def decode(self, level: int, row: int, column: int) -> np.ndarray:
        downsample, (height, width) = self._levels[level]
        corner = round(column * width * downsample), round(row * height * downsample)
        try:
            return np.asarray(self.slide.read_region(corner, level, (width, height)))
        except openslide.OpenSlideError:
            with self._retrying:
                fresh = openslide.OpenSlide(self._path)
                pixels = np.asarray(fresh.read_region(corner, level, (width, height)))
                self.slide = fresh
            return pixels
