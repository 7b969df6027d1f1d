"""Operations on boolean maps with square windows, whose side is 2 x radius + 1."""

import cv2
import numpy as np

from nucleiflow.core.grid import Box


def bounds_of(mask: np.ndarray) -> Box:
    """The least box that holds all of `mask`, which may also be uint8. It is empty if `mask` is."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(top, left, top + height, left + width)


def grow(mask: np.ndarray, radius: int) -> np.ndarray:
    """`mask` dilated by `radius`."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def shrink(mask: np.ndarray, radius: int) -> np.ndarray:
    """`mask` eroded by `radius`. The map's border erodes nothing."""
    return ~grow(~mask, radius)


def without_specks(mask: np.ndarray, radius: int) -> np.ndarray:
    """`mask` opened by `radius`: the parts too small to hold a window go."""
    return grow(shrink(mask, radius), radius)


def without_gaps(mask: np.ndarray, radius: int) -> np.ndarray:
    """`mask` closed by `radius`. Gaps between it and the border stay open."""
    inner = slice(radius + 1, -radius - 1)
    return shrink(grow(np.pad(mask, radius + 1), radius), radius)[inner, inner]


def local_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """The float32 mean of `values` within `radius`."""
    return cv2.blur(values.astype(np.float32, copy=False), (2 * radius + 1,) * 2)


def mean_among(values: np.ndarray, mask: np.ndarray, radius: int) -> np.ndarray:
    """The float32 mean of the `values` in `mask` within `radius`; 0 where there are none."""
    return local_mean(values * mask, radius) / np.maximum(local_mean(mask, radius), np.float32(1e-4))


def joined_to(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The `seeds`, and every piece of `mask` that touches one, if only at a corner."""
    if not seeds.any():
        return seeds
    count, labels = cv2.connectedComponents((mask | seeds).view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[labels[seeds]] = True
    return seeded[labels]
