"""A slide's own pixels, near its tissue."""

import weakref
from functools import lru_cache
from pathlib import Path

import numpy as np

from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record
from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Grid
from nucleiflow.errors import InputError
from nucleiflow.slides.content import Stamp, slide_sha256
from nucleiflow.slides.slide import open_slide
from nucleiflow.tissue.surroundings import Surroundings
from nucleiflow.viewer.tiles import Window


class Scan:
    """The file that a slide's results were made from. Threads may share it.

    Args:
        record: Where the slide was last seen.
        published: Its results.
        grid: Their size and pixel size.

    Raises:
        InputError: If the file is gone, unreadable, or no longer the one that was analysed.
    """

    def __init__(self, record: Record, published: Published, grid: Grid) -> None:
        self.path = record.path
        try:
            is_same = _is_unchanged(record, published)
        except OSError as error:
            raise InputError(f"{self.path.name} cannot be opened: {error.strerror}.") from error
        if not is_same:
            raise InputError(f"{self.path.name} has changed since it was analysed.")
        self.slide = open_slide(self.path, sheet_mpp=grid.mpp_x, skip_damage=True)
        weakref.finalize(self, self.slide.close)
        if self.slide.source.levels[0].shape != (grid.height_px, grid.width_px):
            raise InputError(f"{self.path.name} no longer opens at the size at which it was analysed.")
        self.slide.grid = grid
        self.glass = tuple(published.summary[f"glass_{colour}"] for colour in ("red", "green", "blue"))
        self.slide.set_glass(self.glass)

    def read(self, window: Window, shown: Surroundings) -> np.ndarray:
        """The uint8 RGB of `window`. Outside what is `shown`, it is bare glass."""
        is_shown = shown.under(window.bounds_um, window.box.shape)
        rgb = np.empty((*window.box.shape, 3), np.uint8)
        for block in blocks(window.box, *self.slide.block_shape(window.pixel_um)):
            if is_shown[within(block, window.box)].any():
                rgb[within(block, window.box)] = self.slide.read_reduced(block, window.pixel_um)
        return shown.blanked(rgb, window.bounds_um, self.glass)


def _is_unchanged(record: Record, published: Published) -> bool:
    stamp, key = Stamp.of(record.path), published.slide.content_key
    if stamp.signature == key or (stamp.signature == record.signature and record.content_key in ("", key)):
        return True
    return stamp.size == published.slide.size and _checksum(record.path, stamp) == published.sha256


@lru_cache(1024)
def _checksum(path: Path, _: Stamp) -> str:
    return slide_sha256(path)
