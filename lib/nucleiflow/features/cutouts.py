"""Each nucleus cut out of the analysis grid: its stains, and which pixels are nucleus, rim and ring."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.core.masks import Masks, box_starts
from nucleiflow.features.catalogue import RING_UM
from nucleiflow.stain.density import Dyes, Glass, density_table

# A cutout has a margin as wide as the ring, so no kernel has to mind its borders.
_MARGIN_PX = round(RING_UM / ANALYSIS_MPP)
_RING_HALF_WIDTHS = tuple(math.isqrt(_MARGIN_PX**2 - dy**2) for dy in range(_MARGIN_PX + 1))
# Densities are whole multiples of this, so that their sums are exact in any order.
QUANTUM_OD = 2.0**-20
# The "ground" says of each pixel whether it is free to be part of a ring, and if not, why.
_FREE, _UNANALYSED, _TAKEN = 0, 1, 2


@dataclass(frozen=True)
class Pixels:
    """A list of pixels for each nucleus, as indices into the cutouts."""

    at: np.ndarray  # uint64
    starts: np.ndarray  # (n + 1,): into `at`

    @classmethod
    def where(cls, chosen: np.ndarray, cutout_starts: np.ndarray) -> Self:
        """Lists the true pixels of the flat mask `chosen`, which `cutout_starts` divides into cutouts."""
        at = np.flatnonzero(chosen)
        return cls(at.view(np.uint64), at.searchsorted(cutout_starts))

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many pixels each nucleus has in its list."""
        return np.diff(self.starts)


@dataclass(frozen=True)
class Cutouts:
    """The cutouts lie row by row, one after another, so that a nucleus's pixels are close in memory."""

    starts: np.ndarray  # (n + 1,): into the stains
    widths: np.ndarray
    haematoxylin: np.ndarray  # flat float32 optical density
    second: np.ndarray  # eosin, or DAB
    nuclei: Pixels
    rims: Pixels
    rings: Pixels
    meets_unanalysed: np.ndarray  # bool (n,)


class Scene:
    """A window of the analysis grid. A pixel belongs to the nucleus that covers its centre.

    Args:
        masks: All the nuclei in the window, on level 0.
        rgb: The uint8 pixels of `window`.
        analysed: Which of them are analysed.
        window: In analysis pixels.
        grid: The slide's grid.
        glass: The colour at which optical density is zero.
        dyes: The colours of the slide's stains.
    """

    def __init__(
        self,
        masks: Masks,
        rgb: np.ndarray,
        analysed: np.ndarray,
        window: Box,
        grid: Grid,
        glass: Glass,
        dyes: Dyes,
    ) -> None:
        self._masks = _on_analysis_grid(masks, window, grid)
        self._rgb = np.require(rgb, np.uint8, ["C", "W"]).reshape(-1)
        self._ground = np.logical_not(analysed, order="C").view(np.uint8)
        _mark_taken(self._masks.boxes, self._masks.starts, self._masks.pixels, self._ground)
        # Each channel's share of both dyes, as one complex number: one look-up gets both.
        shares = density_table(glass) * (dyes.unmix[:, :2] @ [[1], [1j]])
        self._shares = (np.rint(shares / QUANTUM_OD) * QUANTUM_OD).astype(np.complex64).ravel()

    def cutouts(self, indices: np.ndarray) -> Cutouts:
        """The cutouts of the masks at `indices`."""
        masks = self._masks.take(indices)
        boxes = masks.boxes + np.array([-1, -1, 1, 1]) * _MARGIN_PX
        starts, widths = box_starts(boxes), boxes[:, 3] - boxes[:, 1]
        stains, ground = _cut(boxes, starts, self._rgb, self._ground, self._shares)
        inside, rim, ring, meets_unanalysed = _zones(masks.starts, masks.pixels, starts, widths, ground)
        nuclei, rims, rings = (Pixels.where(zone, starts) for zone in (inside, rim, ring))
        return Cutouts(starts, widths, stains[0], stains[1], nuclei, rims, rings, meets_unanalysed)


def _on_analysis_grid(masks: Masks, window: Box, grid: Grid) -> Masks:
    rows = ((np.arange(window.top, window.bottom) + 0.5) * grid.step_y).astype(np.int64)
    columns = ((np.arange(window.left, window.right) + 0.5) * grid.step_x).astype(np.int64)
    boxes = np.empty_like(masks.boxes)
    for axis, centres in enumerate((rows, columns)):
        first, stop = centres.searchsorted(masks.boxes[:, axis::2].T)
        boxes[:, axis] = np.minimum(first, len(centres) - 1)
        boxes[:, axis + 2] = np.maximum(stop, boxes[:, axis] + 1)
    pixels = _sample(masks.boxes, masks.starts, masks.pixels, boxes, box_starts(boxes), rows, columns)
    return Masks(boxes, pixels)


@kernel
def _sample(
    fine_boxes: np.ndarray,
    fine_starts: np.ndarray,
    fine_pixels: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """uint8 (starts[-1],): the masks on the analysis grid, by the level-0 pixel under each centre.

    Args:
        fine_boxes: int64 (n, 4), on level 0.
        fine_starts: int64 (n + 1,), into `fine_pixels`.
        fine_pixels: uint8 (fine_starts[-1],).
        boxes: int64 (n, 4), in the window.
        starts: int64 (n + 1,), into the result.
        rows: int64 (h,), the level-0 row under the centre of each row of the window.
        columns: int64 (w,), likewise.
    """
    pixels = np.zeros(starts[-1], np.uint8)
    for i in range(len(boxes)):
        top, left, bottom, right = fine_boxes[i, 0], fine_boxes[i, 1], fine_boxes[i, 2], fine_boxes[i, 3]
        own, own_columns, found = pixels[starts[i] :], columns[boxes[i, 1] : boxes[i, 3]], 0
        if top <= rows[boxes[i, 0]] < bottom and left <= own_columns[0] < right:
            for y in range(boxes[i, 2] - boxes[i, 0]):
                line = fine_starts[i] + (rows[boxes[i, 0] + y] - top) * (right - left) - left
                for x, column in enumerate(own_columns):
                    own[y * len(own_columns) + x] = value = fine_pixels[line + column]
                    found += value
        if not found:  # A speck that covers no centre takes a pixel beside it.
            own[0] = 1
    return pixels


@kernel
def _mark_taken(boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray, ground: np.ndarray) -> None:
    """Sets _TAKEN under every mask.

    Args:
        boxes: int64 (n, 4), in the window.
        starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (starts[-1],).
        ground: uint8 (h, w).
    """
    for i in range(len(boxes)):
        at = np.uint64(starts[i])
        for y in range(np.uint64(boxes[i, 0]), np.uint64(boxes[i, 2])):
            for x in range(np.uint64(boxes[i, 1]), np.uint64(boxes[i, 3])):
                ground[y, x] |= _TAKEN * pixels[at]
                at += np.uint64(1)


@kernel
def _cut(
    boxes: np.ndarray, starts: np.ndarray, rgb: np.ndarray, ground: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cuts boxes out of the window. Beyond it the nearest pixel is repeated, and counts as taken.

    Args:
        boxes: int64 (n, 4), in the window.
        starts: int64 (n + 1,), into the results.
        rgb: uint8 (h * w * 3,).
        ground: uint8 (h, w).
        shares: complex64 (3 * 256,), the two dyes in each value of each channel.

    Returns:
        The two dyes, float32 (2, starts[-1]); and the ground, uint8 (starts[-1],).
    """
    stains, grounds = np.empty((2, starts[-1]), np.float32), np.empty(starts[-1], np.uint8)
    height, width = ground.shape
    for i in range(len(boxes)):
        left, right = boxes[i, 1], boxes[i, 3]
        first, stop = max(left, 0), min(right, width)
        for y in range(boxes[i, 0], boxes[i, 2]):
            row, line = min(max(y, 0), height - 1), starts[i] + (y - boxes[i, 0]) * (right - left) - left
            source, at = np.uint64(3 * (row * width + first)), np.uint64(line + first)
            for x in range(np.uint64(first), np.uint64(stop)):
                red, green, blue = rgb[source], rgb[source + np.uint64(1)], rgb[source + np.uint64(2)]
                both = shares[red] + shares[256 + green] + shares[512 + blue]
                stains[0, at], stains[1, at] = both.real, both.imag
                grounds[at] = ground[np.uint64(row), x] if row == y else _TAKEN
                source, at = source + np.uint64(3), at + np.uint64(1)
            for beyond, nearest in ((range(left, first), first), (range(stop, right), stop - 1)):
                for k in beyond:
                    stains[0, line + k] = stains[0, line + nearest]
                    stains[1, line + k] = stains[1, line + nearest]
                    grounds[line + k] = _TAKEN
    return stains, grounds


@kernel
def _zones(
    mask_starts: np.ndarray, pixels: np.ndarray, starts: np.ndarray, widths: np.ndarray, ground: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Finds which pixels of each cutout are nucleus, rim and ring.

    Args:
        mask_starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (mask_starts[-1],), the masks on the analysis grid.
        starts: int64 (n + 1,), into `ground`.
        widths: int64 (n,), of the cutouts.
        ground: uint8 (starts[-1],).

    Returns:
        The three zones, each bool (starts[-1],); and bool (n,), whether a nucleus meets unanalysed ground.
    """
    zones = np.zeros((3, len(ground)), np.bool_)
    inside, rim, ring = zones[0], zones[1], zones[2]
    meets_unanalysed = np.zeros(len(widths), np.bool_)
    for i, width in enumerate(widths):
        cutout = slice(starts[i], starts[i + 1])
        own, mask = inside[cutout], pixels[mask_starts[i] : mask_starts[i + 1]]
        mask_width = width - 2 * _MARGIN_PX
        for y in range(len(mask) // mask_width):
            source, target = mask[y * mask_width :], own[(y + _MARGIN_PX) * width + _MARGIN_PX :]
            for x in range(mask_width):
                target[x] = source[x]
        meets_unanalysed[i] = _find_rim(own, ground[cutout], width, rim[cutout])
        _find_ring(own, ground[cutout], width, ring[cutout])
    return inside, rim, ring, meets_unanalysed


@subkernel
def _find_rim(own: np.ndarray, ground: np.ndarray, width: int, rim: np.ndarray) -> bool:
    """Marks the nucleus's pixels that share a side with something else.

    `own` and `rim` are bool, and `ground` is uint8: each is one flat cutout of `width`. Returns whether any
    pixel beside one of the nucleus's is unanalysed.
    """
    centre, target, beside = own[width:-width], rim[width:], np.uint8(0)
    for offset in (0, width - 1, width + 1, 2 * width):
        other, other_ground = own[offset:], ground[offset:]
        for k in range(len(centre)):
            target[k] |= centre[k] & ~other[k]
            beside |= np.uint8(centre[k]) & other_ground[k]
    return bool(beside & _UNANALYSED)


@subkernel
def _find_ring(own: np.ndarray, ground: np.ndarray, width: int, ring: np.ndarray) -> None:
    """Dilates by a disc, from its narrowest rows to its widest, and keeps what is free.

    `own` and `ring` are bool, and `ground` is uint8: each is one flat cutout of `width`.
    """
    widened, reached = own.copy(), 0
    for dy in range(_MARGIN_PX, -1, -1):
        for dx in range(reached + 1, _RING_HALF_WIDTHS[dy] + 1):
            _spread(own, dx, widened)
        reached = _RING_HALF_WIDTHS[dy]
        _spread(widened, dy * width, ring)
    for k in range(len(ring)):
        ring[k] &= ground[k] == _FREE


@subkernel
def _spread(source: np.ndarray, shift: int, target: np.ndarray) -> None:
    """Adds `source` to `target`, both bool (pixels,), moved by `shift` each way."""
    later_source, later_target = source[shift:], target[shift:]
    for k in range(len(later_source)):
        target[k] |= later_source[k]
    for k in range(len(later_source)):
        later_target[k] |= source[k]
