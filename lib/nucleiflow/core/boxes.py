"""Arithmetic on rectangles of pixels."""

import math
from itertools import pairwise

from nucleiflow.core.grid import Box


def overlap(a: Box, b: Box) -> Box:
    """The part that `a` and `b` share. A side of it is not positive where there is none."""
    return Box(max(a.top, b.top), max(a.left, b.left), min(a.bottom, b.bottom), min(a.right, b.right))


def within(part: Box, whole: Box) -> tuple[slice, slice]:
    """Where `part` lies in an array that covers `whole`."""
    top, left = whole.top, whole.left
    return slice(part.top - top, part.bottom - top), slice(part.left - left, part.right - left)


def scaled(box: Box, factor_y: float, factor_x: float | None = None) -> Box:
    """The smallest box that covers `box` on another grid.

    Args:
        box: On the first grid.
        factor_y: The other grid's rows for each row of the first.
        factor_x: Likewise for columns; by default the same.
    """
    factor_x = factor_x or factor_y
    return Box(
        math.floor(box.top * factor_y),
        math.floor(box.left * factor_x),
        math.ceil(box.bottom * factor_y),
        math.ceil(box.right * factor_x),
    )


def blocks(box: Box, height: int, width: int | None = None) -> list[Box]:
    """`box` cut along the multiples of `height` and of `width` (by default the same), in raster order."""
    rows, columns = _spans(box.top, box.bottom, height), _spans(box.left, box.right, width or height)
    return [Box(top, left, bottom, right) for top, bottom in rows for left, right in columns]


def _spans(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    return (
        list(pairwise([start, *range(start - start % step + step, stop, step), stop])) if start < stop else []
    )
