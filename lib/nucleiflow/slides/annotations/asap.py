"""ASAP's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.refusal import unknown_shape
from nucleiflow.slides.annotations.shapes import points_of, polygon, rectangle
from nucleiflow.slides.annotations.unused import Drawn, Unused
from nucleiflow.tissue.regions import Annotation

_SPLINE_STEPS = 16  # between two points


def read_asap(root: Element) -> Iterator[Drawn]:
    """The shapes and points under the `root` of a file, in level-0 pixels."""
    for number, element in enumerate(root.iter("Annotation"), 1):
        name, kind, group = (
            element.get("Name", ""),
            element.get("Type", ""),
            element.get("PartOfGroup", "None"),
        )
        ordered = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        if kind.casefold() == "measurement":
            yield Unused.LINE
        else:
            shape = _shape(kind, points_of(ordered), f"annotation {number} ('{name}')")
            yield Annotation(name, "" if group == "None" else group, shape)


def _shape(kind: str, points: np.ndarray, called: str) -> BaseGeometry:
    match kind.casefold():
        case "polygon":
            return polygon(points)
        case "rectangle":
            return rectangle(points)
        case "spline":
            return _spline(points)
        case other if other in ("dot", "pointset") or len(points) <= 1:
            return shapely.MultiPoint(points)
    raise unknown_shape(called, kind)


def _spline(points: np.ndarray) -> BaseGeometry:
    """The closed centripetal Catmull-Rom curve that ASAP draws through `points`."""
    points = points[(points != np.roll(points, 1, 0)).any(1) | (np.arange(len(points)) == 0)]
    if len(points) > 1 and np.array_equal(points[0], points[-1]):
        points = points[:-1]
    if not polygon(points).convex_hull.area:
        return shapely.Polygon()
    before, start, end, after = (np.roll(points, -shift, 0) for shift in (-1, 0, 1, 2))
    # ASAP leaves a corner at the last point: the curve meets it straight along each chord.
    after[-2], before[-1] = 2 * end[-2] - start[-2], 2 * start[-1] - end[-1]
    controls = np.stack([start, _handle(before, start, end), _handle(after, end, start), end], 1)
    t, powers = np.linspace(0, 1, _SPLINE_STEPS, endpoint=False)[:, None], np.arange(4)
    bezier_weights = np.array([1, 3, 3, 1]) * t**powers * (1 - t) ** (3 - powers)
    return polygon((bezier_weights @ controls).reshape(-1, 2))


def _handle(behind: np.ndarray, point: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """The Bézier control point beside each `point`, when a chord takes the square root of its length."""
    chord_in, chord_out = point - behind, ahead - point
    time_in, time_out = (
        np.linalg.norm(chord, axis=1, keepdims=True) ** 0.5 for chord in (chord_in, chord_out)
    )
    velocity = (chord_in / time_in * time_out + chord_out / time_out * time_in) / (time_in + time_out)
    return point + velocity * time_out / 3
