"""Which analysis pixels belong to each nucleus, to its rim, and to the ring around it."""

import math
from dataclasses import dataclass

import numpy as np

from nucleiflow.features.catalogue import RING_UM
from nucleiflow.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.kernel import kernel
from nucleiflow.masks import Masks

# Images get a margin as wide as the ring, so that no kernel has to mind their borders.
MARGIN_PX = round(RING_UM / ANALYSIS_MPP)
_RING_HALF_WIDTHS = tuple(math.isqrt(MARGIN_PX**2 - dy**2) for dy in range(-MARGIN_PX, MARGIN_PX + 1))
_FREE, _NOT_ANALYSED, _BEYOND_WINDOW = 0, -1, -2


@dataclass(frozen=True)
class Footprints:
    """A list of pixels for each nucleus, as indices into the flattened window with its margin."""

    at: np.ndarray
    starts: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


@dataclass(frozen=True)
class Layout:
    labels: np.ndarray  # flat; 1 + the index of each measured nucleus, and higher for their neighbours
    width: int
    nuclei: Footprints
    rims: Footprints
    rings: Footprints
    meets_unanalysed: np.ndarray


def lay_out(masks: Masks, neighbours: Masks, analysed: np.ndarray, window: Box, grid: Grid) -> Layout:
    """An analysis pixel belongs to the nucleus that covers its centre."""
    labels = np.full(window.grown(MARGIN_PX).shape, _BEYOND_WINDOW, np.int32)
    width, labels_within = labels.shape[1], labels[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    np.add(analysed, np.int32(_NOT_ANALYSED), out=labels_within)
    labels = labels.ravel()
    _claim_pixels(neighbours, len(masks) + 1, labels, window, grid)
    nuclei, spans = _claim_pixels(masks, 1, labels, window, grid)
    *rims, meets_unanalysed = _rims(nuclei.at, nuclei.starts, labels, width)
    ring = _room_for(spans, 2 * MARGIN_PX)
    ring_starts = _rings(nuclei.at, nuclei.starts, spans, labels, width, ring)
    rings = Footprints(ring[: ring_starts[-1]], ring_starts)
    return Layout(labels, width, nuclei, Footprints(*rims), rings, meets_unanalysed)


def _room_for(spans: np.ndarray, extra_px: int) -> np.ndarray:
    return np.empty(((spans[:, 1::2] - spans[:, ::2] + extra_px).prod(axis=1) + 1).sum(), np.int64)


def _claim_pixels(
    masks: Masks, first_label: int, labels: np.ndarray, window: Box, grid: Grid
) -> tuple[Footprints, np.ndarray]:
    """Paints the masks into `labels`. Also returns each one's top, bottom, left and right in the window."""
    rows = ((np.arange(window.top, window.bottom) + 0.5) * grid.step_y).astype(np.int64)
    columns = ((np.arange(window.left, window.right) + 0.5) * grid.step_x).astype(np.int64)
    spans = np.hstack([rows.searchsorted(masks.boxes[:, ::2]), columns.searchsorted(masks.boxes[:, 1::2])])
    at = _room_for(spans, 0)
    starts = _sample(masks.boxes, masks.starts, masks.pixels, spans, rows, columns, first_label, labels, at)
    return Footprints(at[: starts[-1]], starts), spans


@kernel
def _sample(
    boxes: np.ndarray,
    mask_starts: np.ndarray,
    pixels: np.ndarray,
    spans: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    first_label: int,
    labels: np.ndarray,
    at: np.ndarray,
) -> np.ndarray:
    """`rows` and `columns` hold the level-0 pixel under each centre, and `spans` those within each box."""
    starts = np.zeros(len(boxes) + 1, np.int64)
    width, n = len(columns) + 2 * MARGIN_PX, 0
    for i in range(len(boxes)):
        for y in range(spans[i, 0], spans[i, 1]):
            line = mask_starts[i] + (rows[y] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1]) - boxes[i, 1]
            for x in range(spans[i, 2], spans[i, 3]):
                at[n] = (y + MARGIN_PX) * width + x + MARGIN_PX
                n += pixels[line + columns[x]]
        for k in range(starts[i], n):
            labels[at[k]] = first_label + i
        if n == starts[i]:  # A speck between the centres borrows the next pixel.
            y, x = min(spans[i, 0], len(rows) - 1), min(spans[i, 2], len(columns) - 1)
            spans[i, 0], spans[i, 1], spans[i, 2], spans[i, 3] = y, y + 1, x, x + 1
            at[n] = (y + MARGIN_PX) * width + x + MARGIN_PX
            n += 1
        starts[i + 1] = n
    return starts


@kernel
def _rims(
    at: np.ndarray, starts: np.ndarray, labels: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels that share a side with something else, and whether that is ever unanalysed."""
    rim, rim_starts = np.empty(len(at) + 1, np.int64), np.zeros(len(starts), np.int64)
    meets_unanalysed = np.zeros(len(starts) - 1, np.bool_)
    n = 0
    for i in range(len(starts) - 1):
        for pixel in at[starts[i] : starts[i + 1]]:
            on_rim = meets = False
            for step in (-width, -1, 1, width):
                on_rim |= labels[pixel + step] != i + 1
                meets |= labels[pixel + step] == _NOT_ANALYSED
            rim[n] = pixel
            n += on_rim
            meets_unanalysed[i] |= meets
        rim_starts[i + 1] = n
    return rim[:n], rim_starts, meets_unanalysed


@kernel
def _rings(
    at: np.ndarray, starts: np.ndarray, spans: np.ndarray, labels: np.ndarray, width: int, ring: np.ndarray
) -> np.ndarray:
    """Dilates each run of a nucleus's pixels by a disc, and keeps what is free."""
    ring_starts, near = np.zeros(len(starts), np.int64), np.zeros(len(labels), np.bool_)
    n = 0
    for i in range(len(spans)):
        first = at[starts[i]]
        for k in range(starts[i] + 1, starts[i + 1] + 1):
            if k == starts[i + 1] or at[k] != at[k - 1] + 1:
                for row, half_width in enumerate(_RING_HALF_WIDTHS):
                    shift = (row - MARGIN_PX) * width
                    near[first + shift - half_width : at[k - 1] + shift + half_width + 1] = True
                first = at[min(k, len(at) - 1)]
        for y in range(spans[i, 0], spans[i, 1] + 2 * MARGIN_PX):
            for pixel in range(y * width + spans[i, 2], y * width + spans[i, 3] + 2 * MARGIN_PX):
                ring[n] = pixel
                n += near[pixel] & (labels[pixel] == _FREE)
                near[pixel] = False
        ring_starts[i + 1] = n
    return ring_starts
