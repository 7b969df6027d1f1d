"""ASAP's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from nucleiflow.slides.annotations.shapes import points_of, polygon
from nucleiflow.tissue.regions import Annotation


def read_asap(root: Element) -> Iterator[Annotation]:
    """The shapes and points under the `root` of a file, in level-0 pixels."""
    for element in root.iter("Annotation"):
        ordered = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        points, kind, group = points_of(ordered), element.get("Type"), element.get("PartOfGroup", "None")
        if kind in ("Dot", "PointSet"):
            geometry = shapely.MultiPoint(points)
        else:
            geometry = polygon(_spline(points) if kind == "Spline" else points)
        yield Annotation(element.get("Name", ""), "" if group == "None" else group, geometry)


def _spline(points: np.ndarray) -> np.ndarray:
    """The closed Catmull-Rom curve that ASAP draws through its points."""
    a, b, c, d = (np.roll(points, -shift, 0)[:, None] for shift in (-1, 0, 1, 2))
    t = np.linspace(0, 1, 8, endpoint=False)[:, None]
    return (b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))).reshape(-1, 2)
