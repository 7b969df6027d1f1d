"""Resampling onto the analysis grid. A pixel's value does not depend on the window that asks for it."""

from collections.abc import Callable

import numpy as np

from nucleiflow.grid import Box, Grid
from nucleiflow.kernel import kernel

WEIGHT_BITS = 11
# Below this reduction, averaging by area would blur in bands, as the two grids drift out of phase.
MIN_AREA_STEP = 1.5


def resample(read: Callable[[Box], np.ndarray], grid: Grid, window: Box) -> np.ndarray:
    """The RGB pixels of an analysis window, given a function that reads a level-0 box."""
    rows, row_weights = _taps(window.top, window.bottom, grid.step_y, grid.height_px)
    columns, column_weights = _taps(window.left, window.right, grid.step_x, grid.width_px)
    source = Box(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)
    pixels = np.require(read(source), np.uint8, ["C", "W"]).reshape(source.shape[0], -1)
    out = np.empty((*window.shape, 3), np.uint8)
    offsets = (3 * (columns - source.left)).astype(np.uint32)
    _weighted_sums(pixels, rows - source.top, row_weights, offsets, column_weights, out)
    return out


def resample_image(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    return resample(lambda box: rgb[box.slices], grid, Box(0, 0, *grid.shape))


def _taps(start: int, stop: int, step: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Source indices and fixed-point weights, one row for each output pixel."""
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
    fixed = np.diff(running, prepend=0).astype(np.int32)
    used = fixed.any(0)
    return np.ascontiguousarray(indices[:, used].clip(0, size - 1)), np.ascontiguousarray(fixed[:, used])


@kernel
def _weighted_sums(
    pixels: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    offsets: np.ndarray,
    column_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    line = np.empty(pixels.shape[1], np.int32)
    for y in range(out.shape[0]):
        line[:] = 0
        for tap in range(rows.shape[1]):
            source, weight = pixels[rows[y, tap]], row_weights[y, tap]
            for i in range(len(line)):
                line[i] += weight * np.int32(source[i])
        for x in range(out.shape[1]):
            red = green = blue = 1 << (2 * WEIGHT_BITS - 1)
            for tap in range(offsets.shape[1]):
                at, weight = offsets[x, tap], column_weights[x, tap]
                red += weight * line[at]
                green += weight * line[at + 1]
                blue += weight * line[at + 2]
            out[y, x, 0] = min(max(red >> (2 * WEIGHT_BITS), 0), 255)
            out[y, x, 1] = min(max(green >> (2 * WEIGHT_BITS), 0), 255)
            out[y, x, 2] = min(max(blue >> (2 * WEIGHT_BITS), 0), 255)
