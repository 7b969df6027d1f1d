"""One pass over nuclei.parquet gathers what a slide's page shows, in memory that does not grow with it."""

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
        np.add.at(self.sums.ravel(), bins, weights)


@dataclass(frozen=True)
class TableScan:
    """What `scan` gathers."""

    density: Tally  # nuclei, for the density map
    nuclei: Tally  # nuclei in each candidate field
    doubt: Tally  # the sum there of 1 - agreement, which is 1 for a nucleus in a blurred or folded place
    sample: dict[str, np.ndarray]  # the PLOTTED features of an even sample of unflagged nuclei


def scan(table: pq.ParquetFile, grid: Grid, density_um: float, field_um: float) -> TableScan:
    """Reads the nuclei once, a row group at a time.

    Args:
        table: nuclei.parquet.
        grid: The slide's.
        density_um: The side of a bin of the density map.
        field_um: The side of a candidate field.
    """
    density, nuclei, doubt = Tally(grid, density_um), Tally(grid, field_um), Tally(grid, field_um)
    stride = table.metadata.num_rows // _MAX_SAMPLE + 1
    parts = {name: [np.empty(0, np.float32)] for name in PLOTTED}
    for group in range(table.num_row_groups):
        columns = read_group(table, group, ["x_px", "y_px", *FLAGS, *PLOTTED])
        place = columns["x_px"], columns["y_px"]
        density.add(*place)
        nuclei.add(*place)
        doubt.add(*place, _doubt(columns))
        unflagged = np.flatnonzero(~np.any([columns[flag] for flag in FLAGS], 0))[::stride]
        for name, values in parts.items():
            values.append(columns[name][unflagged])
    sample = {name: np.concatenate(values) for name, values in parts.items()}
    return TableScan(
        density, nuclei, doubt, {name: values[np.isfinite(values)] for name, values in sample.items()}
    )


def outlines_near(table: pq.ParquetFile, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The outlines in `table` whose centroids lie in the level-0 `box`, and whether each is flagged."""
    outlines, flagged = [np.empty(0, object)], [np.empty(0, bool)]
    y_column = table.schema.names.index("y_px")
    for group in range(table.num_row_groups):
        y_range = table.metadata.row_group(group).column(y_column).statistics
        if y_range and y_range.has_min_max and y_range.min < box.bottom and y_range.max >= box.top:
            columns = read_group(table, group, ["x_px", "y_px", *FLAGS])
            x, y = columns["x_px"], columns["y_px"]
            rows = np.flatnonzero((x >= box.left) & (x < box.right) & (y >= box.top) & (y < box.bottom))
            outlines.append(outlines_at(table, group, rows))
            flagged.append(np.any([columns[flag][rows] for flag in FLAGS], 0))
    return np.concatenate(outlines), np.concatenate(flagged)


def outlines_at(table: pq.ParquetFile, group: int, rows: np.ndarray) -> np.ndarray:
    """The outlines at these `rows` of a row `group` of `table`."""
    geometry = table.read_row_group(group, ["geometry"], use_threads=False)["geometry"]
    return shapely.from_wkb([geometry[row].as_py() for row in rows])


def read_group(table: pq.ParquetFile, group: int, names: list[str]) -> dict[str, np.ndarray]:
    """The columns `names` of a row `group` of `table`."""
    columns = table.read_row_group(group, names, use_threads=False)
    return {name: columns[name].to_numpy() for name in names}


def _doubt(columns: dict[str, np.ndarray]) -> np.ndarray:
    spoilt = columns["out_of_focus"] | columns["in_fold"]
    return np.where(spoilt, 1.0, 1 - np.nan_to_num(columns["agreement"].astype(float), nan=1))
