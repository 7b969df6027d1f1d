"""HALO's .annotations XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.negative_pen import with_holes_cut
from nucleiflow.slides.annotations.refusal import RefusedError, unknown_shape
from nucleiflow.slides.annotations.shapes import ellipse, is_negative, pen_stroke, points_of, rectangle
from nucleiflow.slides.annotations.unused import Drawn
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation


def is_halo(root: Element) -> bool:
    """Whether the vertices under `root` are HALO's. The rest of its layout is also ImageScope's."""
    return root.find(".//V") is not None and root.find(".//Vertex") is None


def read_halo(root: Element, slide: Slide) -> Iterator[Drawn]:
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
        yield from with_holes_cut(drawn)


def _annotation(region: Element, number: int, layer: str) -> Annotation:
    called = f"shape {number} of the layer '{layer}'"
    shape = _shape(region.get("Type"), points_of(region.iter("V")), called)
    return Annotation("", layer, shape, is_negative(region, called))


def _shape(kind: str | None, points: np.ndarray, called: str) -> BaseGeometry:
    match kind:
        case "Ruler":
            return shapely.LineString(points if len(points) > 1 else None)
        case "Pin":
            return shapely.MultiPoint(points)
        case "Polygon":  # The pen draws lines as well. A closed outline ends on its first point.
            return pen_stroke(points, called, max_outline_gap=0)
        case "Rectangle" | "Ellipse":
            if len(points) != 2:
                raise ValueError(f"{called}, of the kind '{kind}', has {len(points)} corners instead of 2")
            return rectangle(points) if kind == "Rectangle" else ellipse(points.min(0), points.max(0))
    raise unknown_shape(called, kind)
