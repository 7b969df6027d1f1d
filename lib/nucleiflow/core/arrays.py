"""Checks on the images that users pass to the Python functions."""

import numpy as np

from nucleiflow.core.grid import Grid
from nucleiflow.errors import InputError

# Wider than what slides may have, but a size in other units still falls outside.
MIN_MPP, MAX_MPP = 0.01, 5.0


def checked_image(rgb: np.ndarray, mpp: float | tuple[float, float]) -> tuple[np.ndarray, Grid]:
    """The image without any alpha channel, and its grid. `mpp` is one size, or a height and a width."""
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


def checked_labels(labels: np.ndarray, grid: Grid) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.shape != (grid.height_px, grid.width_px):
        raise InputError(
            f"The labels have shape {labels.shape}, but the image {(grid.height_px, grid.width_px)}."
        )
    if labels.dtype.kind not in "iu":
        raise InputError(
            f"The labels are {labels.dtype}. Pass integer ids, as skimage.measure.label makes from a mask."
        )
    if labels.min() < 0:
        raise InputError(
            "Some labels are negative. Pass 0 for background and a positive id for each nucleus."
        )
    return labels


def checked_glass(glass: tuple[float, float, float]) -> tuple[float, float, float]:
    if np.shape(glass) != (3,) or not all(1 < value <= 255 for value in glass):
        raise InputError(f"glass is {glass!r}. Pass its red, green and blue, each above 1 and up to 255.")
    return glass
