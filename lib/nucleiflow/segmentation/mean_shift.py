"""Mean-shift segmentation of a grey image, in position and value jointly."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nucleiflow.core.kernel import kernel
from nucleiflow.core.partition import LEFT, TOP, crack_edges, regions_between

MAX_STEPS = 20
SETTLED_LEVELS = 0.1


def mean_shift(grey: np.ndarray, spatial_px: int, range_levels: float, min_area_px: int = 20) -> np.ndarray:
    """Cuts an image into connected regions of like modes.

    Args:
        grey: uint8 (h, w).
        spatial_px: The radius of the window in position.
        range_levels: Its radius in grey levels. Regions part where modes differ by about half of it.
        min_area_px: A smaller region joins the neighbour that is most like it.

    Returns:
        int32 labels, from 1 in raster order.
    """
    edges = crack_edges(find_modes(grey, spatial_px, range_levels), range_levels / 2)
    while True:
        regions = regions_between(edges)
        areas = np.bincount(regions.ravel())
        if len(areas) == 2 or areas[1:].min() >= min_area_px:
            return regions
        means = np.bincount(regions.ravel(), grey.ravel()) / np.maximum(areas, 1)
        _open_small_regions(regions, areas < min_area_px, means, edges)


def find_modes(grey: np.ndarray, spatial_px: int, range_levels: float) -> np.ndarray:
    """The float32 grey level at which each pixel settles.

    Args:
        grey: uint8 (h, w). It is mirrored at the border.
        spatial_px: The radius of the window in position. Windows are centred on whole pixels.
        range_levels: Its radius in grey levels.
    """
    # In this layout every window is one run of memory, which the compiler vectorises.
    padded = np.pad(grey, spatial_px, "symmetric")
    bands = sliding_window_view(padded, 2 * spatial_px + 1, axis=1).transpose(1, 0, 2).copy()
    dy, dx = (
        np.mgrid[-spatial_px : spatial_px + 1, -spatial_px : spatial_px + 1].reshape(2, -1).astype(np.int16)
    )
    disc = (np.hypot(dy, dx) <= spatial_px).astype(np.int16)
    modes = np.array(grey.T, np.float32, order="C")
    _climb(bands.reshape(len(bands), -1), disc, dy, dx, bands.shape[2], float(range_levels), modes)
    return modes.T


@kernel
def _climb(
    bands: np.ndarray,
    disc: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    side: int,
    range_levels: float,
    modes: np.ndarray,
) -> None:
    """Moves each pixel's window to the mean of the pixels in it, until it settles.

    Args:
        bands: uint8 (w, (h + side - 1) * side): for each column, the padded image's `side` columns round it,
            row by row.
        disc: int16 (side * side,), 1 within the window's radius.
        dy: int16 (side * side,), each place's offset from the window's centre.
        dx: Likewise.
        side: That of the window.
        range_levels: The window's radius in grey levels.
        modes: float32 (w, h), the transposed image on entry and its modes on return.
    """
    width, height = modes.shape
    for start_x in range(width):
        for start_y in range(height):
            x, y, value = start_x, start_y, np.float64(modes[start_x, start_y])
            for _ in range(MAX_STEPS):
                low, high = np.int32(np.ceil(value - range_levels)), np.int32(np.floor(value + range_levels))
                window = bands[x, y * side :]
                count = total = pull_y = pull_x = np.int32(0)
                for k in range(len(disc)):
                    level = np.int32(window[k])
                    near = np.int32(disc[k] * ((low <= level) & (level <= high)))
                    count, total = np.int32(count + near), np.int32(total + near * level)
                    pull_y, pull_x = np.int32(pull_y + near * dy[k]), np.int32(pull_x + near * dx[k])
                if count == 0:
                    break
                next_y = min(max(y + round(pull_y / count), 0), height - 1)
                next_x = min(max(x + round(pull_x / count), 0), width - 1)
                settled = next_x == x and next_y == y and abs(total / count - value) < SETTLED_LEVELS
                x, y, value = next_x, next_y, total / count
                if settled:
                    break
            modes[start_x, start_y] = value


@kernel
def _open_small_regions(regions: np.ndarray, small: np.ndarray, means: np.ndarray, edges: np.ndarray) -> None:
    """Removes one edge of each small region, towards the neighbour most like it.

    Args:
        regions: int32 (h, w), from 1.
        small: bool (regions + 1,).
        means: float64 (regions + 1,), grey levels.
        edges: uint8 (h, w), the LEFT and TOP bits of each pixel.
    """
    contrasts = np.full(len(small), np.inf)
    doors = np.zeros((len(small), 3), np.int64)
    for y in range(regions.shape[0]):
        for x in range(regions.shape[1]):
            for side in (LEFT, TOP):
                here = regions[y, x]
                there = regions[y, max(x - 1, 0)] if side == LEFT else regions[max(y - 1, 0), x]
                contrast = abs(means[here] - means[there])
                for region in (here, there):
                    if here != there and small[region] and contrast < contrasts[region]:
                        contrasts[region] = contrast
                        doors[region, 0], doors[region, 1], doors[region, 2] = y, x, side
    for region in range(len(small)):
        edges[doors[region, 0], doors[region, 1]] &= ~doors[region, 2]
