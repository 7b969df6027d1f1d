"""Tells boxes, nuclei and regions apart by their shapes. Geometries are valid, in level-0 pixels."""

import math

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.grid import Grid
from nucleiflow.tissue.regions import polygons_of
from nucleiflow.tissue.squares import SQUARE_UM

MAX_NUCLEUS_UM, MAX_NUCLEUS_UM2 = 80, 3000
MIN_BOX_UM2 = 25  # A smaller rectangle may be the outline of a few pixels.
MAX_SLIT_UM = 1.5  # between the pieces of a nucleus that were merged
# A shape round this many nuclei, which fill less than this share of it, is a region.
REGION_NUCLEI, REGION_FILL = 3, 0.6


def area_um2(shape: BaseGeometry, grid: Grid) -> float:
    """The area of `shape` on the slide of `grid`."""
    return shape.area * grid.mpp_x * grid.mpp_y


def size_um(shape: BaseGeometry, grid: Grid) -> tuple[float, float]:
    """The width and height of `shape` on the slide of `grid`."""
    left, top, right, bottom = shape.bounds
    return (right - left) * grid.mpp_x, (bottom - top) * grid.mpp_y


def is_rectangle(shape: BaseGeometry, grid: Grid) -> bool:
    """Whether `shape` is one or more rectangles, at any angle, that are large enough for boxes on `grid`."""
    return all(
        area_um2(part, grid) >= MIN_BOX_UM2
        and shapely.Polygon(part.exterior).area > 0.97 * part.oriented_envelope.area
        for part in shapely.get_parts(shape)
    )


def could_be_nucleus(shape: BaseGeometry, grid: Grid) -> bool:
    """Whether `shape` is small enough for a nucleus on `grid`."""
    return max(size_um(shape, grid)) <= MAX_NUCLEUS_UM and area_um2(shape, grid) <= MAX_NUCLEUS_UM2


def nuclei_in(annotation: BaseGeometry, grid: Grid) -> list[BaseGeometry]:
    """The nuclei that an `annotation` outlines on `grid`: none if it is a region.

    QuPath's brush and Merge make annotations of several parts. Those that nearly touch are one nucleus.
    """
    parts = list(shapely.get_parts(annotation))
    if not all(could_be_nucleus(part, grid) for part in parts):
        return []
    if is_rectangle(annotation, grid) or _follows_squares(annotation, grid):
        return []
    if len(parts) > 1:
        radius_px = MAX_SLIT_UM / 2 / min(grid.mpp_x, grid.mpp_y)
        groups = shapely.get_parts(annotation.buffer(radius_px))
        parts = [polygons_of(group.buffer(-radius_px) | (annotation & group)) for group in groups]
    return parts if all(could_be_nucleus(part, grid) for part in parts) else []


def without_doubles(drawn: list[BaseGeometry], detected: list[BaseGeometry]) -> list[BaseGeometry]:
    """One outline for each nucleus, from the annotations `drawn` and the detections `detected`.

    Of two that share over half of the smaller one, an annotation beats a detection, and else the larger wins.
    Winners come first in the result.
    """
    by_size = [sorted(shapes, key=lambda shape: (-shape.area, shape.bounds)) for shapes in (drawn, detected)]
    shapes = np.array(by_size[0] + by_size[1], object)
    areas, is_kept = shapely.area(shapes), np.ones(len(shapes), bool)
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    first, second = first[first != second], second[first != second]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))

    holds = (shared > areas[second] / 2) & (areas[first] > areas[second])
    held, filled = (np.bincount(first[holds], weights, len(shapes)) for weights in (None, shared[holds]))
    is_kept[(held >= REGION_NUCLEI) & (filled < REGION_FILL * areas)] = False
    doubles = (first < second) & (shared > np.minimum(areas[first], areas[second]) / 2)
    for winner, loser in sorted(zip(first[doubles], second[doubles], strict=True)):
        is_kept[loser] &= not is_kept[winner]
    return list(shapes[is_kept])


def cut_up(box: BaseGeometry, side_um: float, grid: Grid) -> list[BaseGeometry]:
    """`box` in equal parts of at most `side_um` a side on `grid`, row by row."""
    columns, rows = (math.ceil(length / side_um) for length in size_um(box, grid))
    left, top, right, bottom = box.bounds
    x, y = np.meshgrid(np.linspace(left, right, columns + 1), np.linspace(top, bottom, rows + 1))
    cells = np.ravel(shapely.box(x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]))
    return [polygons_of(part) for part in shapely.intersection(cells, box) if part.area >= 1]


def _follows_squares(shape: BaseGeometry, grid: Grid) -> bool:
    """Whether every corner lies on the map of squares, as those of exported tissue classes do."""
    corners = shapely.get_coordinates(shape) * (grid.mpp_x, grid.mpp_y) / SQUARE_UM
    return bool(np.abs(corners - corners.round()).max() < 0.002)
