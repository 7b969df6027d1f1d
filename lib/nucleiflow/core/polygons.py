"""Rasters as polygons that follow the pixels' edges, so that their areas are the rasters'."""

from collections.abc import Iterator

import numpy as np
import shapely
from skimage import measure  # It loads SciPy only when it is used.

from nucleiflow.core.kernel import kernel, subkernel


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
    faces = measure.label(np.pad(codes, 1), connectivity=1).astype(np.int32, copy=False)
    x, y, ring = _corners(faces, 2 * border_length(codes)).T
    rings = shapely.linearrings(np.column_stack([x, y]) + corner - 1.0, indices=ring)
    # A ring starts at the top left of one of its face's pixels, and a face's outer ring is found first.
    starts = np.flatnonzero(np.diff(ring, prepend=-1))
    start_x, start_y = x[starts], y[starts]
    ring_faces = faces[start_y, start_x] - 1
    order = np.argsort(ring_faces, kind="stable")
    polygons = np.asarray(shapely.polygons(np.asarray(rings)[order], indices=ring_faces[order]))
    face_codes = np.empty(len(polygons), codes.dtype)
    face_codes[ring_faces] = codes[start_y - 1, start_x - 1]
    for code in np.unique(face_codes[face_codes > 0]):
        yield int(code), shapely.multipolygons(polygons[face_codes == code])


def border_length(codes: np.ndarray) -> int:
    """How many pixel edges `polygons_by_code` would trace for `codes`."""
    padded = np.pad(codes, 1)
    return int(
        np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    )


@kernel
def _corners(faces: np.ndarray, capacity: int) -> np.ndarray:
    """(n, 3): the x, y and ring of each corner of the 4-connected `faces`, which have a margin of 0."""
    corners, walked = np.empty((capacity, 3), np.int32), np.zeros(faces.shape, np.bool_)
    count = ring = 0
    for y in range(1, faces.shape[0]):
        for x in range(1, faces.shape[1]):
            if faces[y, x] and faces[y, x] != faces[y - 1, x] and not walked[y, x]:
                found = _walk(faces, x, y, walked, corners[count:])
                corners[count : count + found, 2] = ring
                count, ring = count + found, ring + 1
    return corners[:count]


@subkernel
def _walk(faces: np.ndarray, start_x: int, start_y: int, walked: np.ndarray, corners: np.ndarray) -> int:
    """Follows a ring from a pixel's top edge with the face on its right, and returns its count of corners."""
    face, x, y, dx, dy, count = faces[start_y, start_x], start_x, start_y, 1, 0, 1
    corners[0, 0], corners[0, 1] = x, y
    while True:
        if dx == 1:
            walked[y, x] = True
        x, y = x + dx, y + dy
        if x == start_x and y == start_y:
            return count
        # Left comes first, so a face that touches itself at a corner gets two rings, as validity demands.
        if faces[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == face:
            dx, dy = dy, -dx
        elif faces[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] != face:
            dx, dy = -dy, dx
        else:
            continue
        corners[count, 0], corners[count, 1] = x, y
        count += 1
