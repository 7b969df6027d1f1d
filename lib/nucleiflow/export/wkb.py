"""Outlines, read straight from their WKB. Shapely would make an object of each, in several times the time."""

import numpy as np
import pyarrow as pa
import shapely

from nucleiflow.features.outlines import Outlines

_HEADING_BYTES, _POINT_BYTES = 13, 16  # of a polygon with one ring


def outlines_in(wkb: pa.Array) -> Outlines:
    """The polygons and multipolygons in the little-endian `wkb`, which is not empty."""
    _, offsets, content = wkb.buffers()
    starts = np.frombuffer(offsets, np.int32, len(wkb), 4 * wkb.offset)
    data = np.frombuffer(content, np.uint8)
    integers = np.ndarray(len(data) - 3, "<u4", data, strides=[1])  # One begins at every byte.
    pairs = np.ndarray(len(data) - _POINT_BYTES + 1, "<c16", data, strides=[1])
    is_other = (integers[starts + 1] != shapely.GeometryType.POLYGON) | (integers[starts + 5] != 1)
    plain = starts[~is_other]
    sizes = integers[plain + 9].astype(np.int64)
    points = pairs[runs(plain + _HEADING_BYTES, sizes, _POINT_BYTES)].view("<f8").reshape(-1, 2)
    ones = np.arange(len(plain) + 1)
    outlines = Outlines(points, np.append(0, sizes.cumsum()), ones, ones)
    return _interleaved(outlines, _by_shapely(wkb.filter(is_other)), is_other) if is_other.any() else outlines


def runs(starts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """From each of `starts`, as many numbers as its one of the `counts`, which are `step` apart."""
    return (starts - step * (counts.cumsum() - counts)).repeat(counts) + step * np.arange(counts.sum())


def _by_shapely(wkb: pa.Array) -> Outlines:
    """For the few that have holes or several parts."""
    _, points, starts = shapely.to_ragged_array(shapely.from_wkb(wkb.to_numpy(zero_copy_only=False)))
    one_part_each = [np.arange(len(wkb) + 1)] if len(starts) == 2 else []
    return Outlines(points, *starts, *one_part_each)


def _interleaved(first: Outlines, second: Outlines, is_second: np.ndarray) -> Outlines:
    starts = []
    for level in ("starts", "part_starts", "ring_starts"):
        counts = np.empty(len(is_second), np.int64)
        counts[~is_second], counts[is_second] = (np.diff(getattr(one, level)) for one in (first, second))
        starts.append(np.append(0, counts.cumsum()))
        is_second = is_second.repeat(counts)
    places = np.flatnonzero(is_second)
    points = np.insert(
        first.points.view(complex), places - np.arange(len(places)), second.points.view(complex)[:, 0]
    )
    return Outlines(points.view(float).reshape(-1, 2), *reversed(starts))
