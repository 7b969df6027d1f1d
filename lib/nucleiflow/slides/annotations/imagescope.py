"""ImageScope's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.negative_pen import with_holes_cut
from nucleiflow.slides.annotations.shapes import ellipse, made_valid, points_of, polygon
from nucleiflow.tissue.regions import Annotation


def read_imagescope(root: Element) -> Iterator[Annotation]:
    """The shapes and points under the `root` of a file, in level-0 pixels."""
    for layer in root.iter("Annotation"):
        attributes = [attribute.get("Name", "") for attribute in layer.iterfind("Attributes/Attribute")]
        class_name = layer.get("Name") or next((name for name in attributes if name != "Description"), "")
        drawn = [
            Annotation(region.get("Text", ""), class_name, _shape(region), region.get("NegativeROA") == "1")
            for region in layer.iter("Region")
        ]
        # Stored results hold these vertices, so another order needs a new version of `inspect`.
        yield from with_holes_cut(drawn, keep_vertex_order=True)


def _shape(region: Element) -> BaseGeometry:
    points, kind = points_of(region.iter("Vertex")), region.get("Type", "0")
    if kind in ("3", "4") or not len(points):  # arrows and rulers
        return shapely.Polygon()
    if len(points) == 1:
        return shapely.Point(points[0])
    low, high = points.min(0), points.max(0)
    if kind == "2" and len(points) <= 4:  # an ellipse, by the corners of its box
        return ellipse(low, high)
    return shapely.box(*low, *high) if kind == "1" and len(points) == 2 else made_valid(polygon(points))
