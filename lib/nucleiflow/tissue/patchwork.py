"""Shapes of many parts, used a place at a time so that the far parts cost nothing."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.grid import Box, Grid


class Patchwork:
    """Cuts one shape out of many others.

    Args:
        whole: A valid geometry, such as a union.
    """

    def __init__(self, whole: BaseGeometry) -> None:
        self._whole, self._parts = whole, shapely.get_parts(whole)
        self._tree = shapely.STRtree(self._parts)

    def cut_from(self, geometry: BaseGeometry) -> BaseGeometry:
        """What `geometry - whole` gives, vertex for vertex."""
        if self._whole.geom_type != "MultiPolygon":
            return geometry - self._whole
        return geometry - shapely.MultiPolygon(list(self._parts[np.sort(self._tree.query(geometry))]))


class Rings:
    """Finds the outer and inner outlines that bear on a window.

    Args:
        shapes: One geometry or an array of them, in level-0 pixels.
        grid: The slide's grid.
    """

    def __init__(self, shapes: BaseGeometry | np.ndarray, grid: Grid) -> None:
        parts, shape_of_part = shapely.get_parts(shapes, return_index=True)
        self._rings, part_of_ring = shapely.get_rings(parts, return_index=True)
        self._shape_of_ring, self._grid = shape_of_part[part_of_ring], grid
        self._tree = shapely.STRtree(self._rings)

    def near(self, window: Box, index: int | None = None) -> np.ndarray:
        """The rings whose bounds meet the analysis `window`: all, or those of the shape at `index`."""
        x, y = self._grid.step_x, self._grid.step_y
        found = self._tree.query(
            shapely.box(window.left * x, window.top * y, window.right * x, window.bottom * y)
        )
        return self._rings[found if index is None else found[self._shape_of_ring[found] == index]]
