"""Operations on boolean maps with square windows, whose side is 2 x radius + 1."""

import cv2
import numpy as np


def grow(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def shrink(mask: np.ndarray, radius: int) -> np.ndarray:
    return ~grow(~mask, radius)


def without_specks(mask: np.ndarray, radius: int) -> np.ndarray:
    return grow(shrink(mask, radius), radius)


def without_gaps(mask: np.ndarray, radius: int) -> np.ndarray:
    """Closes gaps, but not those between the mask and the border."""
    inner = slice(radius + 1, -radius - 1)
    return shrink(grow(np.pad(mask, radius + 1), radius), radius)[inner, inner]


def local_mean(values: np.ndarray, radius: int) -> np.ndarray:
    return cv2.blur(values.astype(np.float32, copy=False), (2 * radius + 1,) * 2)


def joined_to(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The seeds, and every part of the mask that touches one."""
    if not seeds.any():
        return seeds
    count, labels = cv2.connectedComponents((mask | seeds).view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[labels[seeds]] = True
    return seeded[labels]
