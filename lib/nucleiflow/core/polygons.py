"""Rasters as polygons that follow the pixels' edges, so that their areas are the rasters'."""

from collections.abc import Iterator

import numpy as np
import shapely


def polygons_by_code(
    codes: np.ndarray, corner: tuple[int, int] = (0, 0)
) -> Iterator[tuple[int, shapely.MultiPolygon]]:
    """Each code above 0, in ascending order, with the shape of its pixels.

    Time and memory grow with the length of the borders, so trace a large or speckled raster in blocks.

    Args:
        codes: (height, width) integers.
        corner: The x and y that the raster's top left corner has in the shapes. A pixel measures 1.
    """
    if not codes.any():
        return
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(_cracks(codes) + corner)))
    x, y = (shapely.get_coordinates(shapely.point_on_surface(faces)) - corner).astype(int).T
    face_codes = codes[y, x]
    for code in np.unique(face_codes[face_codes > 0]):
        yield int(code), shapely.multipolygons(shapely.simplify(faces[face_codes == code], 0))


def border_length(codes: np.ndarray) -> int:
    """How many pixel edges `polygons_by_code` would trace for `codes`."""
    return sum(int(np.count_nonzero(differs)) for differs in _differences(codes))


def _differences(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a pixel differs from the one above it, and from the one to its left. Outside is 0."""
    padded = np.pad(codes, 1)
    return padded[1:, 1:-1] != padded[:-1, 1:-1], padded[1:-1, 1:] != padded[1:-1, :-1]


def _cracks(codes: np.ndarray) -> np.ndarray:
    """(n, 2 ends, x and y): the unit edges between pixels that differ."""
    from_above, from_left = _differences(codes)
    across = np.argwhere(from_above)[:, None, ::-1] + [[0, 0], [1, 0]]
    down = np.argwhere(from_left)[:, None, ::-1] + [[0, 0], [0, 1]]
    return np.concatenate([across, down])
