"""One pass over nuclei.parquet gathers what a slide's page shows, in memory that does not grow with it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq
import shapely

from nucleiflow.core.grid import Box, Grid
from nucleiflow.features.catalogue import FLAGS

PLOTTED = {
    "area_um2": "Area",
    "circularity": "Circularity",
    "eccentricity": "Eccentricity",
    "solidity": "Solidity",
    "haematoxylin_mean_od": "Haematoxylin",
    "eosin_mean_od": "Eosin",
    "nearest_neighbour_um": "Nearest neighbour",
    "agreement": "Agreement",
}
_MAX_SAMPLE = 100_000
_ODD_MEDIANS, _ODD_SOLIDITY = 1.5, 0.93


class Tally:
    """Sums over bins with sides of `side_um`, which cover the slide of `grid`."""

    def __init__(self, grid: Grid, side_um: float) -> None:
        self.side_um, self._grid = side_um, grid
        extent_um = np.array([grid.height_px * grid.mpp_y, grid.width_px * grid.mpp_x])
        self.sums = np.zeros(np.ceil(extent_um / side_um).astype(int))

    def add(self, x_px: np.ndarray, y_px: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        """Adds `weights` to the bins that hold the level-0 points `x_px`, `y_px`."""
        rows, columns = y_px * (self._grid.mpp_y / self.side_um), x_px * (self._grid.mpp_x / self.side_um)
        bins = np.ravel_multi_index((rows.astype(int), columns.astype(int)), self.sums.shape, "clip")
        np.add.at(self.sums.ravel(), bins, np.asarray(weights, float))


@dataclass(frozen=True)
class TableScan:
    """What `scan` gathers. The last four tallies are by candidate field."""

    sample: dict[str, np.ndarray]  # the PLOTTED features that the table has, of some unflagged nuclei
    density: Tally  # nuclei, for the density map
    spoilt: Tally  # nuclei that are out of focus or in a fold
    sharp: Tally  # the others
    doubt: Tally  # their sum of 1 - agreement
    odd: Tally  # those of them that are large and dented


def scan(
    table: pq.ParquetFile, grid: Grid, density_um: float, field_um: float, median_area_um2: float
) -> TableScan:
    """Reads the nuclei once, a row group at a time.

    Args:
        table: nuclei.parquet.
        grid: The slide's.
        density_um: The side of a bin of the density map.
        field_um: The side of a candidate field.
        median_area_um2: That of the slide's nuclei.
    """
    density, (spoilt, sharp, doubt, odd) = Tally(grid, density_um), (Tally(grid, field_um) for _ in range(4))
    stride = table.metadata.num_rows // _MAX_SAMPLE + 1
    parts = {name: [np.empty(0, np.float32)] for name in PLOTTED if name in table.schema.names}
    for group in range(table.num_row_groups):
        columns = read_group(table, group, ["x_px", "y_px", *FLAGS, *parts])
        place, is_spoilt = (columns["x_px"], columns["y_px"]), columns["out_of_focus"] | columns["in_fold"]
        is_large = columns["area_um2"] > _ODD_MEDIANS * median_area_um2
        density.add(*place)
        spoilt.add(*place, is_spoilt)
        sharp.add(*place, ~is_spoilt)
        doubt.add(*place, ~is_spoilt * np.nan_to_num(1 - columns["agreement"]))
        odd.add(*place, ~is_spoilt & is_large & (columns["solidity"] < _ODD_SOLIDITY))
        unflagged = np.flatnonzero(~np.any([columns[flag] for flag in FLAGS], 0))[::stride]
        for name, values in parts.items():
            values.append(columns[name][unflagged])
    sample = {name: np.concatenate(values) for name, values in parts.items()}
    finite = {name: values[np.isfinite(values)] for name, values in sample.items()}
    return TableScan(finite, density, spoilt, sharp, doubt, odd)


def nuclei_in(table: pq.ParquetFile, box: Box, names: Iterable[str] = ()) -> dict[str, np.ndarray]:
    """The `outline` and the columns `names` of the nuclei in `table` with centroids in the level-0 `box`."""
    parts: dict[str, list[np.ndarray]] = {name: [np.empty(0, object)] for name in ("outline", *names)}
    y_column = table.schema.names.index("y_px")
    for group in range(table.num_row_groups):
        y_range = table.metadata.row_group(group).column(y_column).statistics
        if y_range and y_range.has_min_max and y_range.min < box.bottom and y_range.max >= box.top:
            columns = read_group(table, group, ["x_px", "y_px", *parts.keys() - {"outline"}])
            x, y = columns["x_px"], columns["y_px"]
            rows = np.flatnonzero((x >= box.left) & (x < box.right) & (y >= box.top) & (y < box.bottom))
            for name, values in parts.items():
                values.append(outlines_at(table, group, rows) if name == "outline" else columns[name][rows])
    return {name: np.concatenate(values) for name, values in parts.items()}


def outlines_at(table: pq.ParquetFile, group: int, rows: np.ndarray) -> np.ndarray:
    """The outlines at these `rows` of a row `group` of `table`."""
    geometry = table.read_row_group(group, ["geometry"], use_threads=False)["geometry"]
    return shapely.from_wkb([geometry[row].as_py() for row in rows])


def read_group(table: pq.ParquetFile, group: int, names: list[str]) -> dict[str, np.ndarray]:
    """The columns `names` of a row `group` of `table`."""
    columns = table.read_row_group(group, names, use_threads=False)
    return {name: columns[name].to_numpy() for name in names}
