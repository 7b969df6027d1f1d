"""Checks on the images and labels that users give."""

from collections.abc import Sequence

import numpy as np

from nucleiflow.core.grid import Box, Grid
from nucleiflow.errors import InputError

# Wider than what slides may have, but a size in other units still falls outside.
MIN_MPP, MAX_MPP = 0.01, 5.0


def checked_image(rgb: np.ndarray, mpp: float | tuple[float, float]) -> tuple[np.ndarray, Grid]:
    """The image without any alpha channel, and its grid. Anything unusable raises InputError.

    Args:
        rgb: uint8 of shape (height, width, 3 or 4).
        mpp: Micrometres per pixel: one number, or a (y, x) pair.
    """
    rgb = np.asarray(rgb)
    if rgb.ndim != 3 or rgb.shape[2] not in (3, 4) or rgb.dtype != np.uint8 or not rgb.size:
        raise InputError(
            f"The image is {rgb.dtype} of shape {rgb.shape}. Pass 8-bit RGB of shape (height, width, 3)."
        )
    sizes = np.ravel(mpp)
    if (
        sizes.dtype.kind not in "iuf"
        or len(sizes) not in (1, 2)
        or not np.all(sizes.clip(MIN_MPP, MAX_MPP) == sizes)
    ):
        raise InputError(
            f"mpp is {mpp!r}. Pass micrometres per pixel, {MIN_MPP:g} to {MAX_MPP:g}, or a (y, x) pair."
        )
    return rgb[..., :3], Grid(rgb.shape[0], rgb.shape[1], float(sizes[0]), float(sizes[-1]))


def checked_labels(
    labels: np.ndarray, shape: tuple[int, ...] | None, *, allow_mask: bool = False
) -> np.ndarray:
    """A label image as an array: 2-D integers, with 0 for background. Anything else raises InputError.

    Args:
        labels: What the user gave.
        shape: The height and width of the image that they label; None if there is no image.
        allow_mask: Whether booleans will do, as one label.
    """
    labels = np.asarray(labels)
    if labels.ndim != 2:
        raise InputError(f"The labels have shape {labels.shape}. Give a 2-D image: one channel of ids.")
    if shape is not None and labels.shape != shape:
        raise InputError(f"The labels' shape {labels.shape} is not the image's, {shape}. Give both one size.")
    if labels.dtype.kind not in ("biu" if allow_mask else "iu"):
        raise InputError(
            f"The labels are {labels.dtype}. Give integer ids, as skimage.measure.label makes from a mask."
        )
    if labels.min(initial=0) < 0:
        raise InputError(
            "Some labels are negative. Give 0 for background and a positive id for each nucleus."
        )
    return labels


def checked_glass(glass: tuple[float, float, float]) -> tuple[float, float, float]:
    """`glass`, if it is a red, green and blue on the 8-bit scale. Anything else raises InputError."""
    if np.shape(glass) != (3,) or not all(1 < value <= 255 for value in glass):
        raise InputError(f"glass is {glass!r}. Pass its red, green and blue, each above 1 and up to 255.")
    return glass


def checked_box(box: Sequence[int], grid: Grid) -> Box:
    """The part that lies on the slide of `grid`, of a level-0 `box` given as x, y, width and height."""
    numbers = np.asarray(box)
    if (
        numbers.shape != (4,)
        or numbers.dtype.kind not in "iuf"
        or (numbers % 1).any()
        or min(numbers[2:]) < 1
    ):
        raise InputError(f"The box is {box!r}. Give x, y, width and height, in whole pixels of level 0.")
    x, y, width, height = map(int, numbers)
    inside = Box(y, x, y + height, x + width).clipped((grid.height_px, grid.width_px))
    if min(inside.shape) < 1:
        raise InputError(
            f"The box lies outside the slide, which is {grid.width_px} x {grid.height_px} pixels. "
            "Give x, y, width and height at level 0."
        )
    return inside
