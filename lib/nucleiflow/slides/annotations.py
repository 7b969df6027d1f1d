"""Annotations from QuPath (GeoJSON), ASAP and ImageScope (XML), or a mask image, in level-0 pixels."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.tables import writable
from nucleiflow.core.user_files import read_text, require_regular_file
from nucleiflow.errors import SlideError
from nucleiflow.slides import formats
from nucleiflow.slides.mask_image import read_mask_image
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation, polygons_of

MAX_TEXT_MB = 100
MAX_XML_DEPTH = 20  # Both programs use six levels at most.
# A pen often strays over the slide's edge, but a region mostly beyond it was drawn on another slide.
MAX_SHARE_OUTSIDE = 0.5
IMAGE_SUFFIXES = (*formats.PICTURE_SUFFIXES, ".tif", ".tiff", ".bmp", ".gif")

_TOO_DEEP = "the file is nested too deeply"


def read_regions(path: Path, slide: Slide) -> list[Annotation]:
    """The annotations of `slide` in `path` that enclose an area, all named. There is at least one."""
    areas = [annotation for annotation in read_annotations(path, slide) if annotation.geometry.area > 0]
    if not areas:
        raise SlideError(
            f"{path.name}: it holds no region with an area. Draw closed regions, "
            "or take the file out of the sample sheet to analyse the whole slide."
        )
    return [replace(a, name=a.name or f"Region {number}") for number, a in enumerate(areas, 1)]


def read_annotations(path: Path, slide: Slide) -> list[Annotation]:
    """The areas, made valid, and the points in a file. Lines are left out.

    Args:
        path: GeoJSON, XML or a mask image.
        slide: The slide that they were drawn on. Shapes come back in its level-0 pixels.

    Raises:
        SlideError: If the file cannot be read, or a shape lies mostly outside the slide.
    """
    try:
        require_regular_file(path, SlideError)
        found = [
            replace(a, name=writable(a.name), class_name=writable(a.class_name), geometry=_valid(a.geometry))
            for a in _read(path, slide)
        ]
    except SlideError:
        raise
    except (
        OSError,
        SyntaxError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        shapely.errors.ShapelyError,
    ) as error:
        raise SlideError(
            f"{path.name}: the annotations cannot be read ({_cause(error)}). "
            "Export them again as QuPath GeoJSON, ASAP or ImageScope XML, or a mask image."
        ) from error
    found = [annotation for annotation in found if not annotation.geometry.is_empty]
    for number, annotation in enumerate(found, 1):
        _require_on_slide(annotation.geometry, annotation.name or f"number {number}", path, slide)
    return found


def _cause(error: Exception) -> str:
    match error:
        case KeyError():
            return f"{error} is missing"
        case RecursionError():
            return _TOO_DEEP
    return getattr(error, "strerror", None) or str(error)


def _read(path: Path, slide: Slide) -> Iterator[Annotation]:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_mask_image(path, slide)
    if path.stat().st_size > MAX_TEXT_MB * 1e6:
        raise ValueError(f"the file is over {MAX_TEXT_MB} MB; leave detections out of it")
    text = read_text(path, MAX_TEXT_MB).strip()
    if not text:
        raise ValueError("the file is empty")
    if not text.startswith("<"):
        # QuPath counts from the corner of the scanned bounds.
        return (
            replace(a, geometry=affinity.translate(a.geometry, *slide.origin_px))
            for a in _geojson(json.loads(text))
        )
    root = _xml(text)
    readers = {"ASAP_Annotations": _asap, "Annotations": _imagescope}
    if root.tag not in readers:
        raise ValueError(f"XML that starts with <{root.tag}> is of no known kind")
    return readers[root.tag](root)


def _xml(text: str) -> ElementTree.Element:
    # Entities can multiply a few lines into gigabytes, and neither program writes any.
    if "<!ENTITY" in text:
        raise ValueError("the file defines XML entities")
    root = ElementTree.fromstring(text)
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(_TOO_DEEP)
    return root


def _geojson(node: Any) -> Iterator[Annotation]:
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for feature in node if isinstance(node, list) else node["features"]:
            yield from _geojson(feature)
        return
    geometry = node["geometry"] if node["type"] == "Feature" else node
    properties = node.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    if geometry is None or kind in ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject"):
        return
    label = properties.get("classification") or ""
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names", []))
    yield Annotation(str(properties.get("name") or ""), str(label), shapely.geometry.shape(geometry))


def _asap(root: ElementTree.Element) -> Iterator[Annotation]:
    for element in root.iter("Annotation"):
        ordered = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        points, kind, group = _points(ordered), element.get("Type"), element.get("PartOfGroup", "None")
        if kind in ("Dot", "PointSet"):
            geometry = shapely.MultiPoint(points)
        else:
            geometry = _polygon(_spline(points) if kind == "Spline" else points)
        yield Annotation(element.get("Name", ""), "" if group == "None" else group, geometry)


def _imagescope(root: ElementTree.Element) -> Iterator[Annotation]:
    for layer in root.iter("Annotation"):
        attributes = [attribute.get("Name", "") for attribute in layer.iterfind("Attributes/Attribute")]
        class_name = layer.get("Name") or next((name for name in attributes if name != "Description"), "")
        drawn = [(region, _imagescope_shape(region)) for region in layer.iter("Region")]
        holes = [shape for region, shape in drawn if region.get("NegativeROA") == "1"]
        positive = [(region, shape) for region, shape in drawn if region.get("NegativeROA") != "1"]
        # The negative pen cuts its own layer's regions, but not an island drawn inside the hole.
        for region, shape in positive:
            cut = shape - shapely.union_all([hole for hole in holes if not hole.contains(shape)])
            yield Annotation(region.get("Text", ""), class_name, cut)
        for hole in holes:
            if not any(hole.intersects(shape) for _, shape in positive):
                yield Annotation("", class_name, hole, negative=True)


def _imagescope_shape(region: ElementTree.Element) -> BaseGeometry:
    points, kind = _points(list(region.iter("Vertex"))), region.get("Type", "0")
    if kind in ("3", "4") or not len(points):  # arrows and rulers
        return shapely.Polygon()
    if len(points) == 1:
        return shapely.Point(points[0])
    low, high = points.min(0), points.max(0)
    if kind == "2" and len(points) <= 4:  # an ellipse, by the corners of its box
        return affinity.scale(shapely.Point((low + high) / 2).buffer(1, 64), *(high - low) / 2)
    return shapely.box(*low, *high) if kind == "1" and len(points) == 2 else _valid(_polygon(points))


def _points(elements: list[ElementTree.Element]) -> np.ndarray:
    # Both programs write numbers in the computer's locale.
    points = [[float(element.attrib[axis].replace(",", ".")) for axis in "XY"] for element in elements]
    return np.asarray_chkfinite(points).reshape(-1, 2)


def _polygon(points: np.ndarray) -> BaseGeometry:
    return shapely.Polygon(points if len(points) >= 3 else None)


def _spline(points: np.ndarray) -> np.ndarray:
    """The closed Catmull-Rom curve that ASAP draws through its points."""
    a, b, c, d = (np.roll(points, -shift, 0)[:, None] for shift in (-1, 0, 1, 2))
    t = np.linspace(0, 1, 8, endpoint=False)[:, None]
    return (b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))).reshape(-1, 2)


def _valid(geometry: BaseGeometry) -> BaseGeometry:
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    if geometry.geom_type in ("Point", "MultiPoint"):
        return shapely.force_2d(geometry)
    # Freehand outlines cross themselves.
    valid = shapely.make_valid(shapely.force_2d(geometry), method="structure", keep_collapsed=False)
    return polygons_of(shapely.union_all(valid) if valid.geom_type == "GeometryCollection" else valid)


def _require_on_slide(geometry: BaseGeometry, name: str, path: Path, slide: Slide) -> None:
    frame = shapely.box(0, 0, slide.grid.width_px, slide.grid.height_px)
    common = geometry.intersection(frame)
    if common.is_empty or common.area < (1 - MAX_SHARE_OUTSIDE) * min(geometry.area, frame.area):
        left, top, right, bottom = (round(edge) for edge in geometry.bounds)
        raise SlideError(
            f"{path.name}: region '{name}' (x={left}..{right}, y={top}..{bottom}) falls outside "
            f"{slide.path.name}, which is {slide.grid.width_px} x {slide.grid.height_px} pixels. "
            "Check that the file belongs to this slide, and is in its full-resolution pixels."
        )
