"""ImageScope's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.negative_pen import with_holes_cut
from nucleiflow.slides.annotations.refusal import unknown_shape
from nucleiflow.slides.annotations.shapes import (
    ellipse,
    is_negative,
    pen_stroke,
    points_of,
    polygon,
    rectangle,
)
from nucleiflow.slides.annotations.unused import Drawn, Unused
from nucleiflow.tissue.regions import Annotation

_PEN, _RECTANGLE, _ELLIPSE, _ARROW, _RULER, _COUNTER = "012345"
_MAX_OUTLINE_GAP = 0.2  # of its length. The pen seldom ends just where it started.
_MAX_LAST_SIDE = 1.5  # times the longest other. Scripts do not repeat a polygon's first corner.


def read_imagescope(root: Element) -> Iterator[Drawn]:
    """The shapes and points under the `root` of a file, in level-0 pixels."""
    for place, layer in enumerate(root.iter("Annotation"), 1):
        attributes = [attribute.get("Name", "") for attribute in layer.iterfind("Attributes/Attribute")]
        class_name = layer.get("Name") or next((name for name in attributes if name != "Description"), "")
        drawn = []
        for number, region in enumerate(layer.iter("Region"), 1):
            called = f"shape {number} of " + (f"the layer '{class_name}'" if class_name else f"layer {place}")
            shape = _shape(region.get("Type", _PEN), points_of(region.iter("Vertex")), called)
            drawn.append(Annotation(region.get("Text", ""), class_name, shape, is_negative(region, called)))
        yield from with_holes_cut(drawn)
        yield from (Unused.LINE for _ in layer.iter("Plot"))


def _shape(kind: str, points: np.ndarray, called: str) -> BaseGeometry:
    if kind == _COUNTER or len(points) <= 1:
        return shapely.MultiPoint(points)
    if kind in (_ARROW, _RULER):
        return shapely.LineString(points)
    if kind == _ELLIPSE and len(points) <= 4:  # by the corners of its box
        return ellipse(points.min(0), points.max(0))
    if kind in (_RECTANGLE, _ELLIPSE):
        return rectangle(points)
    if kind != _PEN:
        raise unknown_shape(called, kind)
    *sides, last_side = np.hypot(*(points - np.roll(points, -1, 0)).T)
    if len(points) > 2 and last_side <= _MAX_LAST_SIDE * max(sides):
        return polygon(points)
    return pen_stroke(points, called, _MAX_OUTLINE_GAP)
