"""A class map as polygons that follow its squares' edges, so that their areas are the map's."""

from collections.abc import Iterator

import numpy as np
import shapely

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box
from nucleiflow.core.polygons import polygons_by_code

_BLOCK_SQUARES = 512  # keeps each shape small enough for a viewer, and memory flat


def class_polygons(codes: np.ndarray) -> Iterator[tuple[int, shapely.MultiPolygon]]:
    """Each class's code and shape in each block of the map `codes`, measured in squares."""
    for block in blocks(Box(0, 0, *codes.shape), _BLOCK_SQUARES):
        yield from polygons_by_code(codes[block.slices], (block.left, block.top))
