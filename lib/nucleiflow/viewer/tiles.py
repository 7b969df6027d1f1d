"""The pyramid of tiles in which the page asks for every layer."""

from typing import NamedTuple

import numpy as np

from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.sampling import values_under

TILE_PX = 512


class Window(NamedTuple):
    """A `box` of a slide, in square pixels of `pixel_um` that start at the corner of level 0."""

    box: Box
    pixel_um: float

    @classmethod
    def of_tile(cls, grid: Grid, level: int, column: int, row: int) -> "Window":
        """The tile at `column` and `row`. At `level` 0 it has the pixels of `grid`; each level halves it."""
        return cls(scaled(Box(row, column, row + 1, column + 1), TILE_PX), finest_um(grid) * 2.0**level)

    @property
    def bounds_um(self) -> np.ndarray:
        """Top, left, bottom and right."""
        return np.multiply(self.box, self.pixel_um)

    def sample(self, cells: np.ndarray, cell_um: float) -> np.ndarray:
        """The value under each pixel, of a map of `cells` with sides of `cell_um`. It is 0 beyond the map."""
        return values_under(cells, cell_um, self.bounds_um, self.box.shape)


def finest_um(grid: Grid) -> float:
    """The side of a pixel in the tiles of level 0, for a slide with this `grid`."""
    return min(grid.mpp_x, grid.mpp_y)


def whole_slide(grid: Grid, pixel_um: float) -> Box:
    """The pixels of `pixel_um` that cover the slide of `grid`."""
    return scaled(Box(0, 0, grid.height_px, grid.width_px), grid.mpp_y / pixel_um, grid.mpp_x / pixel_um)
