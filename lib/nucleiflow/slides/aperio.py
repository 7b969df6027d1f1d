"""What sets Aperio's files apart from other TIFFs: their JPEG 2000, their thumbnail, and dropped tiles."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from tifffile import COMPRESSION, TiffFile, TiffPage

from nucleiflow.core.boxes import blocks, scaled
from nucleiflow.core.grid import Box
from nucleiflow.slides.blame import BrokenFileError, VariantError, unchecked_fields
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.jpeg import looks_rgb
from nucleiflow.slides.scanners import open_with_openslide
from nucleiflow.slides.scenes import has_proportions
from nucleiflow.slides.source import Level, Source, UnsuitableError
from nucleiflow.slides.tiff_pages import as_level, layout, stored_segments, stream_at
from nucleiflow.slides.zero_runs import require_whole_jpeg_2000


def open_jpeg_2000(path: Path, pages: list[TiffPage]) -> Source:
    """The file at `path`, whose levels are `pages`. OpenSlide decodes it, as it knows the colour spaces."""
    source, by_shape = open_with_openslide(path), {(p.imagelength, p.imagewidth): p for p in pages}
    levels = [_checked(one, by_shape[one.shape]) if one.shape in by_shape else one for one in source.levels]
    return replace(source, levels=levels)


def thumbnail(tiff: TiffFile) -> Level | None:
    """The picture of the whole scan that Aperio keeps as the second page of `tiff`, if it is there."""
    pages = [page.aspage() for page in tiff.pages[:2]]
    shapes = [(page.imagelength, page.imagewidth) for page in pages]
    with suppress(BrokenFileError, UnsuitableError, VariantError), unchecked_fields():
        if "->" in pages[1].description and has_proportions(shapes[1], shapes[0]):
            return narrowed([as_level([pages[1]])])[0]
    return None


def without_spoilt_tiles(source: Source) -> Source:
    """`source`, less the tiles above any that a reduced level dropped: the encoder may have spoilt them."""

    @cache
    def dropped() -> list[tuple[int, Box]]:
        """Each such tile's level and its box in level 0."""
        base, boxes = source.levels[0], []
        scanned = base.stored() if base.stored else np.zeros(base.tile_counts, bool)
        for number, level in enumerate(source.levels[1:-1], 1):
            for row, column in np.argwhere(~level.stored()) if level.stored else ():
                box = scaled(level.tile_box(row, column), *source.steps[number])
                if scanned[scaled(box, *1 / np.array(base.tile_shape)).slices].all():
                    boxes.append((number, box))
        return boxes

    @cache
    def spoilt(number: int) -> set[tuple[int, int]]:
        height, width = source.levels[number].tile_shape
        above = (
            scaled(box, *1 / np.array(source.steps[number])) for finer, box in dropped() if finer < number
        )
        return {
            (part.top // height, part.left // width) for box in above for part in blocks(box, height, width)
        }

    def decode(number: int, row: int, column: int) -> np.ndarray | None:
        return None if (row, column) in spoilt(number) else source.levels[number].decode(row, column)

    coarse = [replace(level, decode=partial(decode, i)) for i, level in enumerate(source.levels) if i > 1]
    return replace(source, levels=source.levels[:2] + coarse)


def _checked(level: Level, page: TiffPage) -> Level:
    """OpenSlide finds no zeroed bytes in a tile, and hides what a reduced level shows over an empty one."""
    (height, width), (_, columns) = layout(page)
    is_same_grid = level.tile_shape == (height, width)

    def decode(row: int, column: int) -> np.ndarray | None:
        box = level.tile_box(row, column)
        for part in blocks(box, height, width):
            require_whole_jpeg_2000(stream_at(page, part.top // height * columns + part.left // width))
        pixels = level.decode(row, column)
        if not is_same_grid or pixels is None or pixels[1 : box.shape[0] - 1, 1 : box.shape[1] - 1, 3].all():
            return pixels
        own = as_level([page]).decode(row, column)
        if own is not None and page.compression == COMPRESSION.APERIO_JP2000_YCBC and looks_rgb(own) is False:
            return cv2.cvtColor(own[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        return own

    return replace(level, decode=decode, stored=partial(stored_segments, [page]) if is_same_grid else None)
