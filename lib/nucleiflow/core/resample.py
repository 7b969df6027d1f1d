"""Resampling onto the analysis grid. A pixel's value does not depend on the window that asks for it."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.kernel import kernel

WEIGHT_BITS = 11
EXTRA_BITS = 6  # of precision, kept between the two passes
# Below this reduction, averaging by area would blur in bands, as the two grids drift out of phase.
MIN_AREA_STEP = 1.5


def resample(read: Callable[[Box], np.ndarray], grid: Grid, window: Box) -> np.ndarray:
    """The uint8 RGB pixels of a window of the analysis grid.

    Args:
        read: Gives the uint8 RGB pixels of a level-0 box. It is never asked for any beyond level 0.
        grid: How the analysis grid lies on level 0.
        window: In analysis pixels. Beyond the slide, the pixels at its edge are repeated.
    """
    if grid.step_y == grid.step_x and grid.step_x in (1, 2):
        source = scaled(window, grid.step_x)
        if source == source.clipped((grid.height_px, grid.width_px)):  # OpenCV gives the same values faster
            return cv2.resize(read(source), window.shape[::-1], interpolation=cv2.INTER_AREA)
    top, bottom, rows, row_weights = _taps(window.top, window.bottom, grid.step_y, grid.height_px)
    left, right, columns, column_weights = _taps(window.left, window.right, grid.step_x, grid.width_px)
    pixels = np.require(read(Box(top, left, bottom, right)), np.uint8, ["C", "W"])
    # Whole rows are mixed with vector instructions, so the columns are turned into rows for their pass.
    turned = _mixed_and_turned(pixels, rows, row_weights, WEIGHT_BITS - EXTRA_BITS, np.int16)
    return _mixed_and_turned(turned, columns, column_weights, WEIGHT_BITS + EXTRA_BITS, np.uint8)


def resample_image(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    """The whole of a level-0 image `rgb`, on the analysis grid of `grid`."""
    return resample(lambda box: rgb[box.slices], grid, Box(0, 0, *grid.shape))


@lru_cache(128)
def _taps(start: int, stop: int, step: float, size: int) -> tuple[int, int, np.ndarray, np.ndarray]:
    """The source's range; then indices into it and fixed-point weights, one row for each output pixel."""
    centres = (np.arange(start, stop)[:, None] + 0.5) * step
    reach = int(step / 2) + 2
    indices = centres.astype(np.int64) + np.arange(-reach, reach + 1)
    distance = np.abs(indices + 0.5 - centres)
    if step >= MIN_AREA_STEP:
        weights = np.clip((step + 1) / 2 - distance, 0, 1)
    else:  # Catmull-Rom
        far = np.where(distance < 2, -0.5 * (distance - 1) * (distance - 2) ** 2, 0)
        weights = np.where(distance < 1, 1 + distance**2 * (1.5 * distance - 2.5), far)
    # Rounding the running sum keeps each row's total exact.
    running = np.rint(weights.cumsum(1) / weights.sum(1, keepdims=True) * 2**WEIGHT_BITS)
    fixed = np.diff(running, prepend=0).astype(np.int16)
    # Leading zero weights are dropped, so that the kernel has fewer taps to add.
    kept = (fixed != 0).argmax(1)[:, None] + np.arange(int(step) + 2 if step >= MIN_AREA_STEP else 4)
    fixed = np.take_along_axis(np.pad(fixed, ((0, 0), (0, 4))), kept, 1)
    used = fixed.any(0)
    indices = (indices[:, :1] + kept[:, used]).clip(0, size - 1)
    first, last = int(indices.min()), int(indices.max())
    return (
        first,
        last + 1,
        np.ascontiguousarray(indices - first, np.uint32),
        np.ascontiguousarray(fixed[:, used]),
    )


def _mixed_and_turned(
    image: np.ndarray, rows: np.ndarray, weights: np.ndarray, shift: int, dtype: type
) -> np.ndarray:
    out, limits = np.empty((len(rows), image.shape[1] * 3), dtype), np.iinfo(dtype)
    _mix_rows(image.reshape(len(image), -1), rows, weights, shift, limits.min, limits.max, out)
    return cv2.transpose(out.reshape(len(out), -1, 3))


@kernel
def _mix_rows(
    image: np.ndarray, rows: np.ndarray, weights: np.ndarray, shift: int, low: int, high: int, out: np.ndarray
) -> None:
    """Makes each row of `out` a weighted sum of rows of `image`, in fixed point.

    Args:
        image: uint8 in the first pass and int16 in the second, (source rows, values).
        rows: uint32 (rows, taps), into `image`.
        weights: int16 (rows, taps).
        shift: The bits that are rounded off each sum.
        low: The least value that `out` can hold.
        high: The greatest.
        out: int16 in the first pass and uint8 in the second, (rows, values).
    """
    sums = np.empty(image.shape[1], np.int32)
    for y in range(len(out)):
        for i in range(len(sums)):
            sums[i] = 1 << (shift - 1)
        for tap in range(rows.shape[1]):
            source, weight = image[rows[y, tap]], weights[y, tap]
            for i in range(len(sums)):
                sums[i] += weight * np.int16(source[i])
        target = out[y]
        for i in range(len(sums)):
            target[i] = min(max(np.int32(sums[i] >> (shift & 31)), np.int32(low)), np.int32(high))
