"""A slide's table of nuclei, read by place, by row and by column."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from nucleiflow.export.selection import SavedNuclei
from nucleiflow.export.wkb import outlines_in, runs
from nucleiflow.viewer.tiles import Window

_PART_ROWS = 100_000
_BANDS_KEPT = 20  # of about 3 MB. On a large slide, a view and the tiles round it cross as many.


class Points(NamedTuple):
    """The closed rings of some nuclei, one after another."""

    xy: np.ndarray  # (points, 2)
    counts: np.ndarray  # of the points of each nucleus

    def take(self, nuclei: np.ndarray) -> "Points":
        """Those at the indices `nuclei`."""
        starts = self.counts.cumsum() - self.counts
        return Points(self.xy.take(runs(starts[nuclei], self.counts[nuclei]), 0), self.counts[nuclei])


class Nuclei:
    """Rows run down the slide, so a place is found by bisection. Threads may share it.

    Args:
        path: nuclei.parquet. It stays open, so a run may replace it.
        beside: Tables with further columns for the same rows.
    """

    def __init__(self, path: Path, beside: Sequence[Path] = ()) -> None:
        saved = SavedNuclei(path)
        self.about, self.legend = saved.about, saved.legend
        self.mpp, self._turn = np.array([self.about.mpp_x, self.about.mpp_y]), threading.RLock()
        self._tables = [pq.ParquetFile(table, pre_buffer=False) for table in (path, *beside)]
        self._table_of: dict[str, pq.ParquetFile] = {}
        self.kinds: dict[str, pa.DataType] = {}
        """Of each column that describes a nucleus, in order."""
        for table in self._tables:
            for field in table.schema_arrow:
                if field.name not in (*self.kinds, "slide", "geometry"):
                    self.kinds[field.name], self._table_of[field.name] = field.type, table
        self.x_um, self.y_um = (
            (self.column(name).to_numpy() * mpp).astype(np.float32)
            for name, mpp in zip(("x_px", "y_px"), self.mpp, strict=True)
        )
        self.reach_um = float(
            np.nanmax(self.column("radius_max_um").to_numpy(), initial=0) + 2 * self.mpp.max()
        )
        """No outline lies farther than this from its centroid."""

    def __len__(self) -> int:
        return len(self.x_um)

    def column(self, name: str) -> pa.ChunkedArray:
        """The column `name`, for every nucleus."""
        with self._turn:
            return self._table_of[name].read([name], use_threads=False)[name]

    def bands(self) -> list[range]:
        """The rows of each row group."""
        starts = _starts(self._tables[0]).tolist()
        return list(map(range, starts, starts[1:]))

    def band(self, index: int, names: list[str]) -> pa.Table:
        """The columns `names` of the row group at `index`."""
        with self._turn:
            return self._tables[0].read_row_group(index, names, use_threads=False)

    def parts_near(self, window: Window, margin_um: float) -> Iterator[np.ndarray]:
        """The rows whose centroids lie in `window`, or within `margin_um` of it, a few at a time."""
        bounds_um = window.bounds_um + np.array([-1, -1, 1, 1]) * margin_um
        top, left, bottom, right = bounds_um.astype(np.float32)  # Wider ones would make numpy copy `y_um`.
        start, stop = self.y_um.searchsorted([top, bottom])
        for first in range(start, stop, _PART_ROWS):
            x_um = self.x_um[first : min(first + _PART_ROWS, stop)]
            yield first + np.flatnonzero((x_um >= left) & (x_um < right))

    def shapes(self, rows: np.ndarray) -> np.ndarray:
        """The outlines at the ascending `rows`, in micrometres."""
        wkb = [one for band, own in self._by_band(rows) for one in self._wkb(band).take(own).to_pylist()]
        return shapely.transform(shapely.from_wkb(np.array(wkb, object)), lambda points: points * self.mpp)

    def points(self, rows: np.ndarray) -> Points:
        """The same in level-0 pixels, without an object for each, which would slow a pan."""
        parts = [Points(np.empty((0, 2)), np.empty(0, int))]
        for band, own in self._by_band(rows):
            with self._turn:
                parts.append(_points(self, band).take(own))
        return Points(*map(np.concatenate, zip(*parts, strict=True)))

    def _by_band(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        starts = _starts(self._tables[0])
        bands = starts.searchsorted(rows, "right") - 1
        return ((band, rows[bands == band] - starts[band]) for band in np.unique(bands).tolist())

    def _wkb(self, band: int) -> pa.Array:
        return self.band(band, ["geometry"])["geometry"].combine_chunks()

    def measurements(self, row: int) -> dict[str, Any]:
        """Every column's value at `row`."""
        values: dict[str, Any] = {}
        for table in self._tables:
            starts = _starts(table)
            band = int(starts.searchsorted(row, "right")) - 1
            names = [name for name in self.kinds if self._table_of[name] is table]
            with self._turn:
                columns = table.read_row_group(band, names, use_threads=False)
            values |= {name: _as_written(columns[name][row - starts[band]]) for name in names}
        return values


def _as_written(cell: pa.Scalar) -> Any:
    """As in the CSV file, without the digits that widening to 64 bits would add."""
    value = cell.as_py()
    return float(str(np.float32(value))) if cell.is_valid and cell.type == pa.float32() else value


@lru_cache(8)
def _starts(table: pq.ParquetFile) -> np.ndarray:
    return np.cumsum([0, *(table.metadata.row_group(band).num_rows for band in range(table.num_row_groups))])


@lru_cache(_BANDS_KEPT)
def _points(nuclei: Nuclei, band: int) -> Points:
    found = outlines_in(nuclei._wkb(band))
    return Points(
        found.points.astype(np.float32), np.diff(found.ring_starts[found.part_starts[found.starts]])
    )
