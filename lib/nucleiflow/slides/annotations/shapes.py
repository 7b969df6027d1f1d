"""Shapes from the points that the programs write."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.refusal import RefusedError
from nucleiflow.slides.annotations.unused import Drawn, Unused
from nucleiflow.tissue.regions import polygons_of

# An open stroke whose ends are nearer than this share of its length may be meant as an outline.
_MIN_LINE_GAP = 0.5
_MIN_WIDTH_PX = 0.1  # on average. Points along a line enclose a sliver once they are rounded.


def number(text: str) -> float:
    """The value of `text`, which may have the decimal comma of the computer's locale."""
    return float(text.replace(",", "."))


def flag(text: str) -> bool | None:
    """What `text` says as an XML boolean, or None if it is not one."""
    return {"0": False, "false": False, "1": True, "true": True}.get(text.strip().lower())


def is_negative(region: Element, called: str) -> bool:
    """Whether the `region` that messages know as `called` was drawn with the negative pen."""
    stated = region.get("NegativeROA", "0")
    if (negative := flag(stated)) is None:
        raise ValueError(f"{called} has NegativeROA='{stated}', which is neither 0 nor 1")
    return negative


def points_of(elements: Iterable[Element]) -> np.ndarray:
    """(n, 2): the X and Y attributes of `elements`."""
    points = [[number(element.attrib[axis]) for axis in "XY"] for element in elements]
    return np.asarray_chkfinite(points).reshape(-1, 2)


def polygon(points: np.ndarray) -> BaseGeometry:
    """The closed outline through `points`. It is empty if they are fewer than three."""
    return shapely.Polygon(points if len(points) >= 3 else None)


def rectangle(points: np.ndarray) -> BaseGeometry:
    """The rectangle that `points` give, as two opposite corners or as its outline."""
    return shapely.box(*points.min(0), *points.max(0)) if len(points) == 2 else polygon(points)


def pen_stroke(points: np.ndarray, called: str, max_outline_gap: float) -> BaseGeometry:
    """The outline or the line that a pen drew. A stroke that could be either is refused.

    Args:
        points: (n, 2) along the stroke.
        called: What messages call it.
        max_outline_gap: How far apart an outline's ends may be, as a share of its length.
    """
    if len(points) < 2:
        return shapely.MultiPoint(points)
    line, gap = shapely.LineString(points), np.hypot(*(points[-1] - points[0]))
    if gap <= max_outline_gap * line.length:
        return polygon(points)
    if gap < _MIN_LINE_GAP * line.length:
        raise RefusedError(
            f"{called} does not end where it starts, so it may be a line or a region. Close it, or delete it."
        )
    return line


def ellipse(low: np.ndarray, high: np.ndarray) -> BaseGeometry:
    """The ellipse that fills the box with the corners `low` and `high`."""
    return affinity.scale(shapely.Point((low + high) / 2).buffer(1, 64), *(high - low) / 2)


def is_area(geometry: BaseGeometry) -> bool:
    """Whether the valid `geometry` encloses more than a sliver."""
    return geometry.area > _MIN_WIDTH_PX * geometry.length / 2


def sorted_out(drawn: Iterable[Drawn]) -> Iterator[Drawn]:
    """Splits each shape in `drawn` into a valid area, its points, and a note of each other part."""
    for one in drawn:
        if isinstance(one, Unused):
            yield one
            continue
        for part in _parts(shapely.force_2d(one.geometry)):
            yield part if isinstance(part, Unused) else replace(one, geometry=part)


def _parts(geometry: BaseGeometry) -> Iterator[BaseGeometry | Unused]:
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    if geometry.is_empty:
        yield Unused.NO_AREA
    elif geometry.geom_type in ("Point", "MultiPoint"):
        yield geometry
    elif geometry.geom_type in ("LineString", "MultiLineString"):
        yield from [Unused.LINE] * shapely.get_num_geometries(geometry)
    elif geometry.geom_type == "GeometryCollection":
        areas = []
        for part in (part for member in shapely.get_parts(geometry) for part in _parts(member)):
            if isinstance(part, Unused) or not is_area(part):
                yield part
            else:
                areas.append(part)
        if areas:
            yield shapely.union_all(areas)
    else:
        area = _made_valid(geometry)
        yield area if is_area(area) else Unused.NO_AREA


def _made_valid(polygons: BaseGeometry) -> BaseGeometry:
    """An outline that crosses itself keeps every loop."""
    if polygons.is_valid:
        return polygons
    return polygons_of(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
