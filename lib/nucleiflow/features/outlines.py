"""Smooth polygons with few vertices, from masks.

Each pixel edge on a mask's boundary is a gate: the stretch from the centre of the pixel inside to the
centre of the one outside. Touching nuclei share out their gates. A polygon passes through all its gates
in order, so it is valid, overlaps no other, and covers exactly its mask's pixel centres. Vertices lie on
gates, at whole tenths of a pixel, so writing them rounds nothing.
"""

from dataclasses import dataclass

import numpy as np

from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.core.masks import Masks

DECIMALS = 1
# Lengths in the kernels are in tenths of a pixel.
_PIXEL = 10**DECIMALS
_MAX_SAG = 4  # how far inside the smoothed boundary a side may pass
_CONTACT_ROOM = 4  # kept from a neighbour, for the sides that bulge towards it
_FIRST_OUTSET = 2.3
_AREA_TOLERANCE, _AREA_TRIES = 0.01, 3

_POINTS_EXPECTED = 64
_MARGIN_PX = 2
# A label's low bits are its vote: 2 for the nucleus being traced, 0 for background, and 1 for anything else.
_VOTE_BITS = 7
_BEYOND_IMAGE = -1 << _VOTE_BITS | 1
_WEIGHTS = (1, 2, 2, 2, 1)  # along a boundary, for each of the four pixels across it
_LEFT, _RIGHT = 0, 2
_OUT_Y, _OUT_X = (0, -1, 0, 1), (-1, 0, 1, 0)  # Left, up, right and down: each is a turn clockwise.
# A gate's columns: the centre of its inside pixel, its direction, and three distances along it: its length,
# where the smoothed boundary crosses, and where its vertex lies.
_Y, _X, _DY, _DX, _REACH, _BOUNDARY, _VERTEX = range(7)


@dataclass(frozen=True)
class Outlines:
    """GeoArrow's layout of multipolygons. Rings are closed, and a part's outer ring comes first."""

    points: np.ndarray  # float64 (n, 2): x and y in level-0 pixels
    ring_starts: np.ndarray  # into points
    part_starts: np.ndarray  # into rings
    starts: np.ndarray  # into parts, for each nucleus


def trace_outlines(masks: Masks, indices: np.ndarray, shape: tuple[int, int]) -> Outlines:
    """Traces polygons that overlap no other nucleus.

    Args:
        masks: The nuclei to trace, and any that may touch them.
        indices: Those to trace, in the order of the result.
        shape: The height and width of level 0, which no outline leaves.
    """
    by_left = np.argsort(masks.boxes[:, 1])
    boxes, mask_starts, wanted = masks.boxes[by_left], masks.starts[by_left], by_left.argsort()[indices]
    widest = np.max(boxes[:, 3] - boxes[:, 1], initial=0)
    lefts = boxes[:, 1].copy()
    spans = lefts.searchsorted([lefts - widest - _MARGIN_PX, boxes[:, 3] + _MARGIN_PX])
    candidates = np.ascontiguousarray(spans.T[wanted])
    room, count = _POINTS_EXPECTED * len(wanted) + 1, -1
    while count < 0:
        points, rings = np.empty((room, 2)), np.zeros((room // 4 + 1, 2), np.int64)
        starts, count = _trace(boxes, mask_starts, masks.pixels, wanted, candidates, *shape, points, rings)
        room *= 4

    # Rings are found in raster order, but each part's holes must follow its outer ring.
    parts, stops = rings[1 : count + 1].T
    order = np.argsort(parts, kind="stable")
    sizes = np.diff(stops, prepend=0)[order]
    ring_starts = np.concatenate([[0], sizes.cumsum()])
    sources = np.repeat(stops[order] - ring_starts[1:], sizes) + np.arange(ring_starts[-1])
    part_starts = parts[order].searchsorted(np.arange(starts[-1] + 1))
    return Outlines(points.take(sources, axis=0), ring_starts, part_starts, starts)


@kernel
def _trace(
    boxes: np.ndarray,
    mask_starts: np.ndarray,
    pixels: np.ndarray,
    wanted: np.ndarray,
    candidates: np.ndarray,
    height: int,
    width: int,
    points: np.ndarray,
    rings: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Traces every ring of the wanted masks.

    Rings are told apart as Suzuki and Abe (1985) do: one first met at a left gate is a new part's outside,
    and one first met at a right gate is a hole in the part that the row last entered.

    Args:
        boxes: int64 (masks, 4), sorted by their left sides.
        mask_starts: int64 (masks,), into `pixels`.
        pixels: uint8 (mask pixels,).
        wanted: int64 (n,), into `boxes`.
        candidates: int64 (n, 2), the range of `boxes` that may come near each.
        height: That of level 0.
        width: That of level 0.
        points: float64 (room, 2), filled with x and y.
        rings: int64 (room / 4 + 1, 2), filled from row 1 with each ring's part and its end in `points`.

    Returns:
        Each nucleus's first part, int64 (n + 1,); and the number of rings, or -1 if room ran out.
    """
    starts = np.zeros(len(wanted) + 1, np.int64)
    ring_count = part_count = part = 0
    for i, own in enumerate(wanted):
        labels = _paint_labels(boxes, mask_starts, pixels, own, candidates[i], height, width)
        flat, next_along = labels.reshape(-1), labels.reshape(-1)[1:]
        traced = np.zeros((len(flat), 2), np.int32)  # 1 + the part, for each left and right gate
        gates = np.empty((2 * len(flat), 7), np.int32)
        label = _label(own, own)
        untraced = _count_side_gates(flat, label)
        for k in range(len(next_along)):
            enters, leaves = next_along[k] == label, flat[k] == label
            if enters == leaves:
                continue
            at, side = (k + 1, _LEFT) if enters else (k, _RIGHT)
            if not traced[at, side // 2]:
                if enters:
                    part = part_count = part_count + 1
                ring = gates[: _follow(flat, labels.shape[1], at, side, traced, part, gates)]
                start = rings[ring_count, 1]
                if start + len(ring) >= len(points):
                    return starts, -1
                stop = start + _fit_polygon(ring, boxes[own], points[start:])
                ring_count += 1
                rings[ring_count, 0], rings[ring_count, 1] = part - 1, stop
                for gate in range(len(ring)):
                    untraced -= abs(ring[gate, _DX])
                if not untraced:  # Most masks have one ring.
                    break
            part = traced[at, side // 2]
        starts[i + 1] = part_count
    return starts, ring_count


@subkernel
def _label(mask: int, own: int) -> np.int32:
    """What stands for the `mask` of that index, while `own` is traced."""
    return np.int32((mask + 1) << _VOTE_BITS | 1 + (mask == own))


@subkernel
def _paint_labels(
    boxes: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    own: int,
    candidates: np.ndarray,
    height: int,
    width: int,
) -> np.ndarray:
    """An int32 label image of the box of mask `own` and a margin: a `_label`, 0 or _BEYOND_IMAGE.

    `boxes`, `starts` and `pixels` are as for `_trace`, and `candidates` is one row of its own, int64 (2,).
    """
    top, left = boxes[own, 0] - _MARGIN_PX, boxes[own, 1] - _MARGIN_PX
    bottom, right = boxes[own, 2] + _MARGIN_PX, boxes[own, 3] + _MARGIN_PX
    labels = np.zeros((bottom - top, right - left), np.int32)
    if top < 0 or left < 0 or bottom > height or right > width:
        labels[:] = _BEYOND_IMAGE
        labels[max(-top, 0) : height - top, max(-left, 0) : width - left] = 0
    for k in range(candidates[0], candidates[1] + 1):
        k = k if k < candidates[1] else own  # Last, so that nothing covers it.
        if max(top, boxes[k, 0]) >= min(bottom, boxes[k, 2]):  # one branch, which is easy to predict
            continue
        first, stop, label = max(left, boxes[k, 1]), min(right, boxes[k, 3]), _label(k, own)
        for y in range(max(top, boxes[k, 0]), min(bottom, boxes[k, 2])):
            source = np.uint64(
                starts[k] + (y - boxes[k, 0]) * (boxes[k, 3] - boxes[k, 1]) + first - boxes[k, 1]
            )
            row, column = np.uint64(y - top), np.uint64(first - left)
            for x in range(np.uint64(max(stop - first, 0))):
                under = labels[row, column + x]
                labels[row, column + x] = label if pixels[source + x] else under
    return labels


@subkernel
def _count_side_gates(labels: np.ndarray, label: np.int32) -> int:
    """How many left and right gates `label` has in `labels`, int32 (h * w,) from `_paint_labels`."""
    following, count = labels[1:], np.int32(0)
    for k in range(len(following)):
        count = np.int32(count + ((following[k] == label) != (labels[k] == label)))
    return int(count)


@subkernel
def _follow(
    labels: np.ndarray,
    width: int,
    first: int,
    first_side: int,
    traced: np.ndarray,
    part: int,
    gates: np.ndarray,
) -> int:
    """Lists one ring's gates, with the nucleus on the right hand. Returns how many there are.

    Args:
        labels: int32 (h * w,), from `_paint_labels`.
        width: w.
        first: The pixel inside the first gate.
        first_side: The side of it that the gate is on.
        traced: int32 (h * w, 2). The left and right gates that are passed get `part`.
        part: The ring's part, from 1.
        gates: int32 (room, 7), filled from its start.
    """
    own, at, side, n = labels[first], first, first_side, 0
    while n == 0 or at != first or side != first_side:
        if side in (_LEFT, _RIGHT):
            traced[at, side // 2] = part
        dy, dx = _OUT_Y[side], _OUT_X[side]
        outwards, forwards = dy * width + dx, dx * width - dy
        outside, ahead = labels[at + outwards], labels[at + forwards]

        boundary = _PIXEL * (8 + _balance(labels, at, forwards, outwards)) // 16
        reach = min(max(boundary, 2), _PIXEL - 2) if outside else _PIXEL
        y, x = divmod(np.uint32(at), np.uint32(width))
        gates[n, _Y], gates[n, _X], gates[n, _DY], gates[n, _DX] = y * _PIXEL, x * _PIXEL, dy, dx
        gates[n, _REACH], gates[n, _BOUNDARY] = reach, reach - _CONTACT_ROOM if outside else boundary
        n += 1

        # Pixels that meet at a corner are joined, unless that would cut through another nucleus.
        if labels[at + forwards + outwards] == own and not (outside and ahead == outside):
            at, side = at + forwards + outwards, (side - 1) & 3
        elif ahead == own:
            at += forwards
        else:
            side = (side + 1) & 3
    return n


@subkernel
def _balance(labels: np.ndarray, at: int, forwards: int, outwards: int) -> int:
    """How far the nucleus outweighs what lies outside a gate. Both nuclei at a shared gate agree on it.

    Args:
        labels: int32 (h * w,), from `_paint_labels`.
        at: The pixel inside the gate.
        forwards: The step along the boundary.
        outwards: The step through the gate.
    """
    own, outside, total = labels[np.uint64(at)], labels[np.uint64(at + outwards)], 0
    for along in range(5):
        for across in range(-1, 3):
            label = labels[np.uint64(at + (along - 2) * forwards + across * outwards)]
            total += _WEIGHTS[along] * (1 + int(label == own) - int(label == outside) if outside else label)
    return (total & (1 << _VOTE_BITS) - 1) - 32


@subkernel
def _fit_polygon(gates: np.ndarray, box: np.ndarray, points: np.ndarray) -> int:
    """Draws one closed ring on level 0, and returns its number of points.

    Smoothing and straight sides both lose area, so the vertices move outwards until it is right.

    Args:
        gates: int32 (gates, 7). Their vertices are set.
        box: int64 (4,), the mask's box.
        points: float64 (room, 2), filled from its start with x and y.
    """
    area = 0
    for k in range(len(gates)):
        area += gates[k, _DX] * (gates[k, _X] + gates[k, _DX] * _PIXEL // 2) * _PIXEL
    outset, n = _FIRST_OUTSET, 0
    for _ in range(_AREA_TRIES):
        for k in range(len(gates)):
            # The outset's fraction is spread over the gates, so that the area changes by small steps.
            gates[k, _VERTEX] = min(
                max(int(gates[k, _BOUNDARY] + outset + (k & 3) / 4), 1), gates[k, _REACH] - 1
            )
        n = _thread_gates(gates, points)
        missing = float(area)
        for k in range(1, n):
            missing -= (points[k - 1, 0] * points[k, 1] - points[k, 0] * points[k - 1, 1]) / 2
        if abs(missing) <= _AREA_TOLERANCE * abs(area):
            break
        outset += 1.7 * missing / (len(gates) * _PIXEL)
    for k in range(n):
        points[k, 0] = (points[k, 0] + (box[1] - _MARGIN_PX + 0.5) * _PIXEL) / _PIXEL
        points[k, 1] = (points[k, 1] + (box[0] - _MARGIN_PX + 0.5) * _PIXEL) / _PIXEL
    return n


@subkernel
def _thread_gates(gates: np.ndarray, points: np.ndarray) -> int:
    """From each vertex, goes to the farthest one in sight through the gates. Returns the number of points.

    `gates` is int32 (gates, 7), and `points`, float64 (room, 2), is filled in the gates' units.
    """
    at = n = 0
    while at < len(gates):
        y = gates[at, _Y] + gates[at, _VERTEX] * gates[at, _DY]
        x = gates[at, _X] + gates[at, _VERTEX] * gates[at, _DX]
        points[n, 0], points[n, 1] = x, y
        n += 1
        start = at
        inner_y = inner_x = outer_y = outer_x = 0  # the directions that bound the view
        for k in range(start + 1, len(gates) + 1):
            g = np.uint64(k if k < len(gates) else 0)
            to_y, to_x, dy, dx, vertex = (
                gates[g, _Y] - y,
                gates[g, _X] - x,
                gates[g, _DY],
                gates[g, _DX],
                gates[g, _VERTEX],
            )
            end_y, end_x = to_y + vertex * dy, to_x + vertex * dx
            is_in_sight = (end_x * inner_y > end_y * inner_x) & (end_x * outer_y < end_y * outer_x)
            at = k if is_in_sight | (k == start + 1) else at
            near, far = max(vertex - _MAX_SAG, 0), gates[g, _REACH]
            near_y, near_x, far_y, far_x = (
                to_y + near * dy,
                to_x + near * dx,
                to_y + far * dy,
                to_x + far * dx,
            )
            if near_x * inner_y >= near_y * inner_x:
                inner_y, inner_x = near_y, near_x
            if far_x * outer_y <= far_y * outer_x:
                outer_y, outer_x = far_y, far_x
            if (outer_x * inner_y <= outer_y * inner_x) | (far_x * near_y <= far_y * near_x):
                break
    points[n, 0], points[n, 1] = points[0, 0], points[0, 1]
    return n + 1
