"""Outlines as bare points, read straight from their WKB."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely

_HEADING_BYTES, _POINT_BYTES = 13, 16  # of a polygon with one ring


class Points(NamedTuple):
    """The closed rings of some nuclei, one after another."""

    xy: np.ndarray  # (points, 2)
    counts: np.ndarray  # of the points of each nucleus

    @classmethod
    def from_wkb(cls, wkb: pa.Array) -> "Points":
        """What shapely would find in the little-endian `wkb`, as float32, and several times as fast."""
        _, offsets, content = wkb.buffers()
        starts, data = (
            np.frombuffer(offsets, np.int32, len(wkb), 4 * wkb.offset),
            np.frombuffer(content, np.uint8),
        )
        integers = np.ndarray(len(data) - 3, "<u4", data, strides=[1])  # One begins at every byte.
        pairs = np.ndarray(len(data) - _POINT_BYTES + 1, "<c16", data, strides=[1])
        # The few with holes or several parts are left to shapely.
        is_other = (integers[starts + 1] != shapely.GeometryType.POLYGON) | (integers[starts + 5] != 1)
        others, counts = shapely.from_wkb(wkb.filter(is_other).to_pylist()), integers[starts + 9].astype(int)
        counts[is_other] = shapely.get_num_coordinates(others)
        xy = pairs[_runs(starts + _HEADING_BYTES, counts, _POINT_BYTES)].view("<f8").reshape(-1, 2)
        xy[is_other.repeat(counts)] = shapely.get_coordinates(others)
        return cls(xy.astype(np.float32), counts)

    def take(self, nuclei: np.ndarray) -> "Points":
        """Those at the indices `nuclei`."""
        starts = self.counts.cumsum() - self.counts
        return Points(self.xy.take(_runs(starts[nuclei], self.counts[nuclei], 1), 0), self.counts[nuclei])


def _runs(starts: np.ndarray, counts: np.ndarray, step: int) -> np.ndarray:
    """From each of `starts`, its count of numbers that are `step` apart."""
    return (starts - step * (counts.cumsum() - counts)).repeat(counts) + step * np.arange(counts.sum())
