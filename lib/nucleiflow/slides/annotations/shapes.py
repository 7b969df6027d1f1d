"""Shapes from the points that the programs write."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from nucleiflow.tissue.regions import polygons_of


def number(text: str) -> float:
    """The value of `text`, which may have the decimal comma of the computer's locale."""
    return float(text.replace(",", "."))


def flag(text: str) -> bool | None:
    """What `text` says as an XML boolean, or None if it is not one."""
    return {"0": False, "false": False, "1": True, "true": True}.get(text.strip().lower())


def points_of(elements: Iterable[Element]) -> np.ndarray:
    """(n, 2): the X and Y attributes of `elements`."""
    points = [[number(element.attrib[axis]) for axis in "XY"] for element in elements]
    return np.asarray_chkfinite(points).reshape(-1, 2)


def polygon(points: np.ndarray) -> BaseGeometry:
    """The closed outline through `points`. It is empty if they are fewer than three."""
    return shapely.Polygon(points if len(points) >= 3 else None)


def ellipse(low: np.ndarray, high: np.ndarray) -> BaseGeometry:
    """The ellipse that fills the box with the corners `low` and `high`."""
    return affinity.scale(shapely.Point((low + high) / 2).buffer(1, 64), *(high - low) / 2)


def made_valid(geometry: BaseGeometry) -> BaseGeometry:
    """The points of `geometry`, or else its area, with every loop of an outline that crosses itself."""
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    if geometry.geom_type in ("Point", "MultiPoint"):
        return shapely.force_2d(geometry)
    valid = shapely.make_valid(shapely.force_2d(geometry), method="structure", keep_collapsed=False)
    return polygons_of(shapely.union_all(valid) if valid.geom_type == "GeometryCollection" else valid)
