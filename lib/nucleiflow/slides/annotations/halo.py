"""HALO's .annotations XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.negative_pen import with_holes_cut
from nucleiflow.slides.annotations.refusal import RefusedError, unknown_shape
from nucleiflow.slides.annotations.shapes import ellipse, flag, made_valid, points_of, polygon
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

# An open stroke whose ends are nearer than this share of its length may be meant as an outline.
MIN_LINE_GAP = 0.5


def is_halo(root: Element) -> bool:
    """Whether the vertices under `root` are HALO's. The rest of its layout is also ImageScope's."""
    return root.find(".//V") is not None and root.find(".//Vertex") is None


def read_halo(root: Element, slide: Slide) -> Iterator[Annotation]:
    """The shapes and pins under the `root` of a file, in the level-0 pixels of `slide`."""
    if any(slide.origin_px):
        raise RefusedError(
            f"the scan in {slide.path.name} starts at x={slide.origin_px[0]}, y={slide.origin_px[1]}, and on "
            "such a slide the corner that HALO counts from is not known. Bring the regions into QuPath, "
            "check their place, and export them as GeoJSON."
        )
    for layer in root.iter("Annotation"):
        drawn = [
            _annotation(region, number, layer.get("Name", ""))
            for number, region in enumerate(layer.iter("Region"), 1)
        ]
        yield from with_holes_cut([a for a in drawn if a.geometry.area > 0])
        yield from (a for a in drawn if a.geometry.geom_type == "MultiPoint" and not a.negative)


def _annotation(region: Element, number: int, layer: str) -> Annotation:
    called, stated = f"shape {number} of the layer '{layer}'", region.get("NegativeROA", "0")
    if (negative := flag(stated)) is None:
        raise ValueError(f"{called} has NegativeROA='{stated}', which is neither 0 nor 1")
    return Annotation("", layer, _shape(region.get("Type"), points_of(region.iter("V")), called), negative)


def _shape(kind: str | None, points: np.ndarray, called: str) -> BaseGeometry:
    match kind:
        case "Ruler":
            return shapely.Polygon()
        case "Pin":
            return shapely.MultiPoint(points)
        case "Polygon":
            return _outline(points, called)
        case "Rectangle" | "Ellipse":
            if len(points) != 2:
                raise ValueError(f"{called}, of the kind '{kind}', has {len(points)} corners instead of 2")
            low, high = points.min(0), points.max(0)
            return shapely.box(*low, *high) if kind == "Rectangle" else ellipse(low, high)
    raise unknown_shape(called, kind)


def _outline(points: np.ndarray, called: str) -> BaseGeometry:
    """The pen draws lines as well. A closed outline ends on its first point."""
    if len(points) < 3 or np.array_equal(points[0], points[-1]):
        return made_valid(polygon(points))
    if np.hypot(*(points[-1] - points[0])) < MIN_LINE_GAP * shapely.LineString(points).length:
        raise RefusedError(
            f"{called} does not end where it starts, so it may be a line or a region. Close it, or delete it."
        )
    return shapely.Polygon()
