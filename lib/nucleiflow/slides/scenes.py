"""Which of the other images in a file are scans, not levels, focal planes, labels or previews."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.core.boxes import blocks, overlap, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.slides.holes import peek
from nucleiflow.slides.pixel_size import COARSEST_MPP, PLAUSIBLE_MPP
from nucleiflow.slides.source import Level

COMPARED_PX, LARGEST_WINDOW_PX = 32, 2048
LEAST_CONTRAST, LEAST_CORRELATION = 4, 0.5
LEAST_UNSIZED_SHARE = 1 / 16  # of the scan's pixels

_PREVIEW = re.compile(r"(\b|_)(label|macro|overview|thumbnail|preview)( image)?$", re.IGNORECASE)


class Outline(NamedTuple):
    """What a header says of an image."""

    shape: tuple[int, int]
    mpp: float | None


def is_named_as_preview(name: str) -> bool:
    """Whether an image's `name` is that of a label, macro image or thumbnail."""
    return bool(_PREVIEW.search(name.strip()))


def may_be_scan(image: Outline, scan: Outline) -> bool:
    """Whether `image` is fine enough, or failing a pixel size large enough, to be a scan beside `scan`."""
    if _is_plausible(image.mpp):
        return (image.mpp or 0) <= COARSEST_MPP
    if _is_plausible(scan.mpp) and image.mpp:
        return False
    return bool(np.prod(image.shape) >= LEAST_UNSIZED_SHARE * np.prod(scan.shape))


def has_proportions(shape: tuple[int, int], of: tuple[int, int]) -> bool:
    """Whether `shape` could be the shape `of` a larger image, reduced and rounded."""
    return abs(shape[0] - of[0] * shape[1] / of[1]) <= 1 + of[0] / of[1]


def shows_the_same(small: Level, large: Level) -> bool:
    """Whether `small` is `large` reduced, or in another focus. So it is taken to be if nothing tells."""
    if not has_proportions(small.shape, large.shape):
        return False
    steps = np.divide(large.shape, small.shape)
    side = int(min(8 * COMPARED_PX, max(COMPARED_PX // 2, LARGEST_WINDOW_PX / steps.max()), *small.shape))
    tops, lefts = ({int((length - side) * share) for share in (0.2, 0.5, 0.8)} for length in small.shape)
    windows = [Box(top, left, top + side, left + side) for top, left in product(sorted(tops), sorted(lefts))]
    size = min(side, COMPARED_PX)
    views = [(view, window) for window in windows if (view := _view(small, window, size)) is not None]
    correlations = []
    for view, window in sorted(views, key=lambda pair: -pair[0].std())[:3]:
        if view.std() < LEAST_CONTRAST:
            break
        if (other := _view(large, scaled(window, *steps).clipped(large.shape), size)) is not None:
            correlations.append(np.corrcoef(view, other)[0, 1] if other.std() else 0)
            if correlations[-1] >= LEAST_CORRELATION:
                return True
    return not correlations


def count_hidden(scenes: Sequence[Box]) -> int:
    """How many of the `scenes`, which are drawn into one image, lie in the place of another."""

    def coincide(a: Box, b: Box) -> bool:
        shared = np.prod(np.maximum(overlap(a, b).shape, 0))
        return a[:2] == b[:2] or bool(shared > 0.5 * max(np.prod(a.shape), np.prod(b.shape)))

    return sum(any(coincide(scene, other) for other in scenes[:i]) for i, scene in enumerate(scenes))


def _is_plausible(mpp: float | None) -> bool:
    return mpp is not None and PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]


def _view(level: Level, window: Box, size: int) -> np.ndarray | None:
    """The green of `window`, as `size` by `size` values in a row. None if part of it is missing."""
    height, width = level.tile_shape
    green = np.empty(window.shape, np.uint8)
    for part in blocks(window, height, width):
        place = part.top // height, part.left // width
        tile, inside = peek(level, *place), within(part, level.tile_box(*place))
        if tile.holes is not None and tile.holes[inside].any():
            return None
        green[within(part, window)] = tile.rgb[inside][..., 1]
    return cv2.resize(green, (size, size), interpolation=cv2.INTER_AREA).ravel()
