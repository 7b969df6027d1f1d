"""A class map as polygons that follow its squares' edges, so that their areas are the map's."""

from collections.abc import Iterator

import numpy as np
import shapely

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box

_BLOCK_SQUARES = 512  # keeps each shape small enough for a viewer, and memory flat


def class_polygons(codes: np.ndarray) -> Iterator[tuple[int, shapely.MultiPolygon]]:
    """A shape for each class in each block of the map, in squares."""
    for block in blocks(Box(0, 0, *codes.shape), _BLOCK_SQUARES):
        if codes[block.slices].any():
            cracks = _cracks(codes[block.slices]) + np.array([block.left, block.top])
            faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(cracks)))
            x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
            face_codes = codes[y, x]
            for code in np.unique(face_codes[face_codes > 0]):
                yield int(code), shapely.multipolygons(shapely.simplify(faces[face_codes == code], 0))


def _cracks(codes: np.ndarray) -> np.ndarray:
    """(n, 2 ends, x and y): the unit edges between squares that differ."""
    padded = np.pad(codes, 1)
    across = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None, ::-1] + [[0, 0], [1, 0]]
    down = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None, ::-1] + [[0, 0], [0, 1]]
    return np.concatenate([across, down])
