"""Shapes of many parts, used a place at a time so that the far parts cost nothing."""

import numpy as np
import shapely

from nucleiflow.core.grid import Box, Grid


class Rings:
    """Finds the outer and inner outlines that bear on a place.

    Args:
        shapes: Polygons and multipolygons, in level-0 pixels.
        grid: The slide's grid.
    """

    def __init__(self, shapes: np.ndarray, grid: Grid) -> None:
        self._rings, self._shape_of_ring = oriented_rings(shapes)
        self._grid, self._tree = grid, shapely.STRtree(self._rings)

    def near(self, window: Box) -> tuple[np.ndarray, np.ndarray]:
        """The rings whose bounds meet the analysis `window`, and the index of each one's shape."""
        x, y = self._grid.step_x, self._grid.step_y
        found = self._tree.query(
            shapely.box(window.left * x, window.top * y, window.right * x, window.bottom * y)
        )
        return self._rings[found], self._shape_of_ring[found]

    def nearest_shapes(self, points: np.ndarray) -> np.ndarray:
        """The index of the shape whose outline is nearest to each of `points`, in level-0 pixels."""
        return self._shape_of_ring[self._tree.query_nearest(points, all_matches=False)[1]]


def oriented_rings(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rings of `shapes`, with holes running against outer rings, and the index of each one's shape."""
    parts, shape_of_part = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    return rings, shape_of_part[part_of_ring]
