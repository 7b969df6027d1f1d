"""The smooth curves that bound each mask, the same whatever the pixel size.

A ring of pixel edges is sampled at even steps, and ripples shorter than CUTOFF_UM, where the pixels'
staircase lies, are filtered out. Every shape feature is a sum or an extreme over the sides that result, in
any order, so holes and separate pieces are no special case.
"""

import math
from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.core.masks import Masks

STEP_UM = 0.5
# Coarse pixels leave some noise even so. Steps that are a little longer, 3% at 20x, make up for it.
STEP_PX = 0.25
# Any shorter, and the staircase of a 20x scan shows in solidity and the higher harmonics.
CUTOFF_UM = 4.0
# A shorter ring gets shorter steps, and so less smoothing: a speck becomes a disc, and does not vanish.
LEAST_POINTS = 16

# Butterworth's response. Unlike a Gaussian's it is flat at first, so the tips of an ellipse are not blunted.
_REACH = 10
_RESPONSE = 1 / (1 + (CUTOFF_UM * np.fft.rfftfreq(128, STEP_UM)) ** 6)
_TAPS = np.roll(np.fft.irfft(_RESPONSE), _REACH)[: 2 * _REACH + 1].round(6)  # a CPU's last bits are dropped
_TAPS /= _TAPS.sum()


class Boundaries(NamedTuple):
    """The sides of many masks' polygons, which run clockwise on screen, and the other way round holes.

    A point is x + iy, in micrometres from its mask's centroid.
    """

    points: np.ndarray  # complex128 (sides,): where each side begins
    sides: np.ndarray  # complex128 (sides,): from there to its end
    starts: np.ndarray  # int64 (n + 1,): into both


def find_boundaries(masks: Masks, centroids_um: np.ndarray, mpp_y: float, mpp_x: float) -> Boundaries:
    """Traces and smooths every ring of `masks`. Each keeps the area of its pixels.

    Args:
        masks: On level 0.
        centroids_um: x + iy of each, from the top left corner of its box.
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.
    """
    middles, edge_starts, areas_px, first_rings = _trace(
        masks.boxes, masks.starts, masks.pixels, mpp_y, mpp_x
    )
    spans_um, lengths_um = _spans(middles, edge_starts)
    step_um = math.hypot(STEP_UM, STEP_PX * max(mpp_y, mpp_x))
    counts = np.maximum(np.rint(lengths_um / step_um), LEAST_POINTS).astype(np.int64)
    ring_starts = np.concatenate([[0], counts.cumsum()])
    rough = _evenly_spaced(middles, edge_starts, spans_um, lengths_um / counts, ring_starts)
    points, sides = _smoothed(rough, ring_starts, areas_px * (mpp_y * mpp_x), _TAPS)
    starts = ring_starts[first_rings]
    points -= centroids_um.repeat(np.diff(starts))
    return Boundaries(points, sides, starts)


@subkernel
def cross(a: complex, b: complex) -> float:
    """Twice the area of the triangle of the origin, `a` and `b`; positive if clockwise on screen."""
    return a.real * b.imag - a.imag * b.real


@subkernel
def length(a: complex) -> float:
    """`abs(a)`, which is several times slower for its care about overflow."""
    return math.sqrt(a.real * a.real + a.imag * a.imag)


@kernel
def _trace(
    boxes: np.ndarray, mask_starts: np.ndarray, pixels: np.ndarray, mpp_y: float, mpp_x: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Lists the pixel edges of every ring in order.

    Args:
        boxes: int64 (n, 4).
        mask_starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (mask_starts[-1],).
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.

    Returns:
        The edges' middles within their boxes, complex128 (edges,); where each ring begins in those, int64
            (rings + 1,); the pixels inside it, negative for a hole, int64 (rings,); and each mask's first
            ring, int64 (n + 1,).
    """
    room = 0
    for i in range(len(boxes)):
        room += 2 * (boxes[i, 2] - boxes[i, 0] + 1) * (boxes[i, 3] - boxes[i, 1] + 1)
    middles, starts = np.empty(room, np.complex128), np.empty(room // 4 + 1, np.int64)
    areas, first_rings = np.empty(room // 4, np.int64), np.zeros(len(boxes) + 1, np.int64)
    starts[0] = rings = 0
    for i in range(len(boxes)):
        height, width = boxes[i, 2] - boxes[i, 0] + 2, boxes[i, 3] - boxes[i, 1] + 2
        framed = _framed(pixels[mask_starts[i] :], height, width)
        # Every ring passes the left side of some pixel.
        waiting, beside = np.empty(len(framed) - 1, np.uint8), framed[1:]
        for k in range(len(waiting)):
            waiting[k] = beside[k] > framed[k]
        for k in range(len(waiting)):
            if waiting[k]:
                count, areas[rings] = _walk(
                    framed, width, k + 1, waiting, mpp_y, mpp_x, middles[starts[rings] :]
                )
                starts[rings + 1] = starts[rings] + count
                rings += 1
                if not _has_any(waiting):  # Most masks have one ring.
                    break
        first_rings[i + 1] = rings
    return middles[: starts[rings]], starts[: rings + 1], areas[:rings], first_rings


@subkernel
def _has_any(flags: np.ndarray) -> bool:
    """Whether any of the uint8 `flags` is set. Unlike `flags.any()`, it is vectorised."""
    found = np.uint8(0)
    for k in range(len(flags)):
        found = np.uint8(found | flags[k])
    return bool(found)


@subkernel
def _framed(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """uint8 (height * width,): the flat uint8 `mask`, with one empty pixel added all round it."""
    framed = np.zeros(height * width, np.uint8)
    for y in range(height - 2):
        source, target = mask[y * (width - 2) :], framed[(y + 1) * width + 1 :]
        for x in range(width - 2):
            target[x] = source[x]
    return framed


@subkernel
def _walk(
    framed: np.ndarray,
    width: int,
    first: int,
    waiting: np.ndarray,
    mpp_y: float,
    mpp_x: float,
    out: np.ndarray,
) -> tuple[int, int]:
    """Goes once round a ring, joining pixels that meet at a corner. Returns its edges and its signed area.

    Args:
        framed: uint8 (height * width,), from `_framed`.
        width: That of `framed`.
        first: A pixel whose left side is on the ring.
        waiting: uint8 (height * width - 1,). It is cleared before each pixel whose left side is passed.
        mpp_y: A pixel's height in micrometres.
        mpp_x: Its width.
        out: complex128 (room,), filled from its start with the edges' middles.
    """
    y, x = divmod(first, width)
    dy, dx, count, area = 0, -1, 0, 0  # dy and dx point out of the mask
    while count == 0 or y * width + x != first or dx != -1:
        at = y * width + x
        waiting[np.uint64(at - 1)] &= dx != -1
        out[count] = complex((x + (dx - 1) / 2) * mpp_x, (y + (dy - 1) / 2) * mpp_y)
        count, area = count + 1, area + dx * x + (dx == 1)
        ahead = at + dx * width - dy
        if framed[np.uint64(ahead + dy * width + dx)]:
            y, x, dy, dx = y + dx + dy, x - dy + dx, -dx, dy
        elif framed[np.uint64(ahead)]:
            y, x = y + dx, x - dy
        else:
            dy, dx = dx, -dy
    return count, area


@kernel
def _spans(middles: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of its ring lies between each middle and the one before, and each ring's whole length.

    Three steps are averaged, since a staircase is longer than its slope. `middles` is complex128 (edges,),
    and `starts`, int64 (rings + 1,), cuts it into rings.
    """
    spans, lengths = np.empty(len(middles)), np.zeros(len(starts) - 1)
    for r in range(len(lengths)):
        ring, own, total = middles[starts[r] : starts[r + 1]], spans[starts[r] : starts[r + 1]], 0.0
        for k in range(-1, len(ring) - 1):
            own[k] = span = length(ring[k + 1] + ring[k] - ring[k - 1] - ring[k - 2]) / 4
            total += span
        lengths[r] = total
    return spans, lengths


@kernel
def _evenly_spaced(
    middles: np.ndarray, edge_starts: np.ndarray, spans: np.ndarray, steps: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """complex128 (starts[-1],): each ring's mean position over each of its equal steps.

    Args:
        middles: complex128 (edges,).
        edge_starts: int64 (rings + 1,), into `middles`.
        spans: float64 (edges,), from `_spans`.
        steps: float64 (rings,), the length of each ring's steps.
        starts: int64 (rings + 1,), into the result.
    """
    points = np.empty(starts[-1], np.complex128)
    for r, step in enumerate(steps):
        ring, own = middles[edge_starts[r] : edge_starts[r + 1]], spans[edge_starts[r] :]
        at, total, wanted = starts[r], 0j, step
        for k in range(len(ring)):
            here, left = ring[k - 1], own[k]
            while left > wanted and at < starts[r + 1] - 1:
                there = here + (ring[k] - here) * (wanted / left)
                points[at] = (total + (here + there) * wanted) * (0.5 / step)
                here, left, at, total, wanted = there, left - wanted, at + 1, 0j, step
            total, wanted = total + (here + ring[k]) * left, wanted - left
        points[at] = total * (0.5 / step)
    return points


@kernel
def _smoothed(
    rough: np.ndarray, starts: np.ndarray, areas: np.ndarray, taps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `points` and `sides` of `Boundaries`, though not yet from the centroids.

    Args:
        rough: complex128 (points,), evenly spaced.
        starts: int64 (rings + 1,), into `rough`.
        areas: float64 (rings,), the signed area that each must enclose.
        taps: float64 (2 * _REACH + 1,).
    """
    points, sides = np.zeros(len(rough), np.complex128), np.empty(len(rough), np.complex128)
    for r, area in enumerate(areas):
        own = slice(starts[r], starts[r + 1])
        source, ring, ring_sides = rough[own], points[own], sides[own]
        wrapped = np.empty(len(ring) + 2 * _REACH, np.complex128)
        for k in range(-_REACH, len(ring) + _REACH):
            wrapped[k + _REACH] = source[k - len(ring) if k >= len(ring) else k]
        # As plain numbers, so that vector instructions take them.
        numbers, sums = wrapped.view(np.float64), ring.view(np.float64)
        for shift, tap in enumerate(taps):
            shifted = numbers[2 * shift :]
            for k in range(len(sums)):
                sums[k] += tap * shifted[k]
        _restore_area(ring, area, ring_sides)
        for k in range(len(ring)):
            ring_sides[k - 1] = ring[k] - ring[k - 1]
    return points, sides


@subkernel
def _restore_area(ring: np.ndarray, area: float, normals: np.ndarray) -> None:
    """Moves a `ring` outwards or inwards until it encloses `area`. `normals` is spare room of its size."""
    for k in range(-1, len(ring) - 1):
        normals[k] = (ring[k + 1] - ring[k - 1]) * -1j
    # Twice the area is a quadratic in the shift.
    constant, linear, square = -2 * area, 0.0, 0.0
    for k in range(len(ring)):
        constant += cross(ring[k - 1], ring[k])
        linear += cross(ring[k - 1], normals[k]) + cross(normals[k - 1], ring[k])
        square += cross(normals[k - 1], normals[k])
    shift = -2 * constant / (linear + math.sqrt(max(linear * linear - 4 * square * constant, 0.0)))
    for k in range(len(ring)):
        ring[k] += shift * normals[k]
