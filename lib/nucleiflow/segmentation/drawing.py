"""From candidates of the analysis grid to smooth masks on level 0.

Each nucleus gets a small field that is positive inside it; level 0 samples that field. Two nuclei's
fields never sum to more than zero, so their masks cannot overlap.
"""

import math

import numpy as np

from nucleiflow.core.grid import Grid
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.core.masks import Masks, box_starts

MARGIN_PX = 2  # an outline lies less than this far outside its candidate
LEVELS_PER_NEIGHBOUR = 32.0  # how fast the field falls towards another nucleus, in 8-bit votes


def level0_masks(
    image: np.ndarray,
    numbers: np.ndarray,
    boxes: np.ndarray,
    vote: np.ndarray,
    level: float,
    corner: tuple[int, int],
    grid: Grid,
) -> tuple[Masks, np.ndarray]:
    """Draws nuclei on level 0.

    Args:
        image: int32, the candidates' numbers. It holds only the nuclei that are to be drawn.
        numbers: Those nuclei's numbers.
        boxes: (n, 4), their boxes in `image`, which has MARGIN_PX + 1 to spare round each.
        vote: uint8, the pooled vote, of the same shape as `image`.
        level: The vote, from 0 to 255, along which outlines run.
        corner: The row and column of the analysis grid at which `image` begins.
        grid: The slide's grid.

    Returns:
        The masks, and a bool for each nucleus: false where no pixel of it is left, so it has no mask.
    """
    boxes = boxes + MARGIN_PX * np.array([-1, -1, 1, 1])
    steps, origin = np.tile([grid.step_y, grid.step_x], 2), np.tile(corner, 2)
    # The level-0 pixels whose centres lie between those of the box's first and last pixels.
    fine = np.ceil((boxes + origin + [0.5, 0.5, -0.5, -0.5]) * steps - 0.5).astype(np.int64)
    fine = fine.clip(0, np.tile([grid.height_px, grid.width_px], 2))
    pixels = np.empty(box_starts(fine)[-1], np.uint8)
    used = _draw(image, numbers, boxes, vote, level, origin, steps, fine, pixels)
    drawn = fine[:, 2] > fine[:, 0]
    return Masks(fine[drawn], pixels[:used]), drawn


@kernel
def _draw(
    image: np.ndarray,
    numbers: np.ndarray,
    boxes: np.ndarray,
    vote: np.ndarray,
    level: float,
    origin: np.ndarray,
    steps: np.ndarray,
    fine: np.ndarray,
    pixels: np.ndarray,
) -> int:
    """Draws each mask, and returns how many of `pixels` were used.

    Args:
        image: int32 (h, w).
        numbers: int64 (n,).
        boxes: int64 (n, 4), in `image`, with the margin.
        vote: uint8 (h, w).
        level: The vote along which outlines run.
        origin: int64 (4,), the y and x of `image` on the analysis grid, twice over.
        steps: float64 (4,), level-0 pixels per analysis pixel in y and x, twice over.
        fine: int64 (n, 4), the boxes on level 0. Each is shrunk to its mask.
        pixels: uint8 (room for all of `fine`,), filled with the masks.
    """
    used = 0
    for i in range(len(numbers)):
        field = _field(image, numbers[i], boxes[i], vote, level)
        rows = _positions(fine[i, 0], fine[i, 2], steps[0], origin[0] + boxes[i, 0], field.shape[0])
        columns = _positions(fine[i, 1], fine[i, 3], steps[1], origin[1] + boxes[i, 1], field.shape[1])
        mask = _positive(field, rows, columns)
        if not _is_one_stack(mask):
            _keep_largest_piece(mask)
        used += _trim(mask, fine[i], pixels[used:])
    return used


@subkernel
def _field(image: np.ndarray, number: int, box: np.ndarray, vote: np.ndarray, level: float) -> np.ndarray:
    """float32, of the shape of `box`: positive inside the nucleus `number`.

    `image` is int32 (h, w), `box` is int64 (4,), and `vote` is uint8 (h, w), to be cut at `level`.
    """
    height, width = box[2] - box[0], box[3] - box[1]
    claims = np.empty((height + 2, width + 2), np.int32)
    for y in range(height + 2):
        row = image[box[0] - 1 + y, box[1] - 1 :]
        for x in range(width + 2):
            claims[y, x] = 2 * (row[x] == number) - (row[x] != 0)
    field, line = np.empty((height, width), np.float32), np.empty(width + 2, np.int32)
    for y in range(height):
        for x in range(width + 2):
            line[x] = claims[y, x] + 2 * claims[y + 1, x] + claims[y + 2, x]
        votes = vote[box[0] + y, box[1] :]
        for x in range(width):
            claim = line[x] + 2 * line[x + 1] + line[x + 2]  # 16 where all nine pixels are its own
            own = max(votes[x] - level, LEVELS_PER_NEIGHBOUR * (claim - 15.5))
            field[y, x] = min(own, LEVELS_PER_NEIGHBOUR * (claim - 0.5))
    return field


@subkernel
def _positions(start: int, stop: int, step: float, offset: int, size: int) -> np.ndarray:
    """float64 (stop - start,): where level-0 pixels' centres lie in a field of `size` from `offset`."""
    positions = np.empty(stop - start)
    for i in range(stop - start):
        positions[i] = min(max((start + i + 0.5) / step - 0.5 - offset, 0.0), size - 1.000001)
    return positions


@subkernel
def _positive(field: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where `field`, float32 (h, w), is above zero when interpolated linearly.

    It is sampled at `rows` and `columns`, float64 (r,) and (c,). Returns uint8 (r + 2, c + 2), with an empty
    border.
    """
    wide = np.empty((field.shape[0], len(columns)), np.float32)
    for x in range(len(columns)):
        left, right = np.uint32(columns[x]), np.uint32(columns[x] + 1)
        share = np.float32(columns[x] - left)
        for y in range(field.shape[0]):
            wide[y, x] = field[y, left] + share * (field[y, right] - field[y, left])
    mask = np.zeros((len(rows) + 2, len(columns) + 2), np.uint8)
    for y in range(len(rows)):
        top = math.floor(rows[y])
        share, upper, lower, out = np.float32(rows[y] - top), wide[top], wide[top + 1], mask[y + 1, 1:]
        for x in range(len(columns)):
            out[x] = upper[x] + share * (lower[x] - upper[x]) > 0
    return mask


@subkernel
def _is_one_stack(mask: np.ndarray) -> bool:
    """Whether each row of `mask`, uint8 (h, w), is one run that touches the next row's.

    Most nuclei are like that, and need no flood to show that they are one piece.
    """
    flat, width = mask.reshape(-1), mask.shape[1]
    right, below, corner = flat[1:], flat[width:], flat[width + 1 :]
    runs = joints = np.int32(0)
    for i in range(len(corner)):
        runs = np.int32(runs + (right[i] > flat[i]))
        joints = np.int32(joints + ((right[i] & corner[i]) > (flat[i] & below[i])))
    # Runs less joints equals pieces less holes. With one run a row, there can be no hole.
    top, bottom = _row_span(mask)
    return runs - joints == 1 and runs == bottom - top


@subkernel
def _row_span(mask: np.ndarray) -> tuple[int, int]:
    """The first row of `mask`, uint8 (h, w), that is not empty, and the row after the last."""
    flat, width = mask.reshape(-1), mask.shape[1]
    first, last = 0, len(flat)
    while first < last and not flat[np.uint32(first)]:
        first += 1
    while first < last and not flat[np.uint32(last - 1)]:
        last -= 1
    return first // width, (last + width - 1) // width


@subkernel
def _keep_largest_piece(mask: np.ndarray) -> None:
    """Clears all but the largest 4-connected piece of `mask`, uint8 (h, w) with an empty border."""
    flat, width = mask.reshape(-1), mask.shape[1]
    queue = np.empty(len(flat), np.int64)
    end = best_start = best_end = 0
    for seed in range(len(flat)):
        if flat[seed]:
            start = head = end
            queue[end], flat[seed] = seed, 0
            end += 1
            while head < end:
                at = queue[head]
                head += 1
                for other in (at - width, at - 1, at + 1, at + width):
                    if flat[other]:
                        queue[end], flat[other] = other, 0
                        end += 1
            if end - start > best_end - best_start:
                best_start, best_end = start, end
    for i in range(best_start, best_end):
        flat[queue[i]] = 1


@subkernel
def _trim(mask: np.ndarray, box: np.ndarray, out: np.ndarray) -> int:
    """Copies the tight part of a mask, and returns its size.

    Args:
        mask: uint8 (h, w), with an empty border.
        box: int64 (4,), the mask's place without that border. It is moved to the tight part.
        out: uint8 (room,), filled from its start.
    """
    (top, bottom), in_column = _row_span(mask), np.zeros(mask.shape[1], np.uint8)
    for y in range(top, bottom):
        for x in range(mask.shape[1]):
            in_column[x] |= mask[np.uint32(y), x]
    left, right = mask.shape[1], 0
    for x in range(mask.shape[1]):
        if in_column[x]:
            left, right = min(left, x), x + 1
    for y in range(top, bottom):
        row, target = mask[y, left:right], out[(y - top) * (right - left) :]
        for x in range(len(row)):
            target[x] = row[x]
    box[0], box[1], box[2], box[3] = (
        box[0] + top - 1,
        box[1] + left - 1,
        box[0] + bottom - 1,
        box[1] + right - 1,
    )
    return max(bottom - top, 0) * max(right - left, 0)
