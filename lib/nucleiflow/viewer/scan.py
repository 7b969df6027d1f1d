"""A slide's own pixels, near its tissue. A scan may also hold a label or handwriting, which stay out."""

import math
import weakref
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record
from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Grid
from nucleiflow.errors import InputError
from nucleiflow.slides.content import Stamp, slide_sha256
from nucleiflow.slides.slide import open_slide
from nucleiflow.viewer.tiles import Window

CELL_UM = 32.0
MARGIN_UM = 100.0
GAP_UM = 1000.0  # The tissue under a stroke of ink is not on the map.


def surroundings(tissue: np.ndarray) -> np.ndarray:
    """Which cells of CELL_UM lie in `tissue`, in a gap in it, or within its margin."""
    reach = math.ceil(GAP_UM / 2 / CELL_UM)
    far = _distances(np.pad(tissue, reach + 1)) > reach
    closed = _distances(far)[reach + 1 : -reach - 1, reach + 1 : -reach - 1] > reach
    return _distances(closed | tissue) <= MARGIN_UM / CELL_UM


def _distances(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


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

    def read(self, window: Window, shown: np.ndarray) -> np.ndarray:
        """The uint8 RGB of `window`. Outside the cells of CELL_UM that are `shown`, it is bare glass."""
        is_shown, rgb = window.sample(shown, CELL_UM), np.empty((*window.box.shape, 3), np.uint8)
        for block in blocks(window.box, *self.slide.block_shape(window.pixel_um)):
            if is_shown[within(block, window.box)].any():
                rgb[within(block, window.box)] = self.slide.read_reduced(block, window.pixel_um)
        rgb[~is_shown] = np.rint(self.glass)
        return rgb


def _is_unchanged(record: Record, published: Published) -> bool:
    stamp, key = Stamp.of(record.path), published.slide.content_key
    if stamp.signature == key or (stamp.signature == record.signature and record.content_key in ("", key)):
        return True
    return stamp.size == published.slide.size and _checksum(record.path, stamp) == published.sha256


@lru_cache(1024)
def _checksum(path: Path, _: Stamp) -> str:
    return slide_sha256(path)
