"""QuPath's GeoJSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import shapely
from shapely import affinity

from nucleiflow.slides.annotations.refusal import RefusedError
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

Plane = tuple[int, int]  # z and time

_FIRST_PLANE = (0, 0)
_DETECTIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject")


def read_qupath(document: Any, slide: Slide) -> Iterator[Annotation]:
    """The shapes and points in a parsed JSON `document`, in the level-0 pixels of `slide`."""
    objects = list(_objects(document))
    chosen = _one_of({plane for annotation, plane in objects if _is_area(annotation)})
    for annotation, plane in objects:
        if plane == chosen or not _is_area(annotation):
            # QuPath counts from the corner of the scanned bounds.
            yield replace(annotation, geometry=affinity.translate(annotation.geometry, *slide.origin_px))


def _objects(node: Any) -> Iterator[tuple[Annotation, Plane]]:
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for feature in node if isinstance(node, list) else node["features"]:
            yield from _objects(feature)
        return
    geometry = node["geometry"] if node["type"] == "Feature" else node
    properties = node.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    if geometry is None or kind in _DETECTIONS or properties.get("isMissing") is True:
        return
    label = properties.get("classification") or ""
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names", []))
    name, label, shape = str(properties.get("name") or ""), str(label), shapely.geometry.shape(geometry)
    plane = geometry.get("plane") or {}
    yield Annotation(name, label, shape, _is_ignored(label)), (int(plane.get("z", 0)), int(plane.get("t", 0)))


def _is_ignored(class_name: str) -> bool:
    # Region* has its star too, but it is QuPath's class for the place to be analysed.
    return class_name.endswith("*") and class_name.rpartition(":")[2].strip().casefold() != "region*"


def _is_area(annotation: Annotation) -> bool:
    return bool(shapely.get_dimensions(annotation.geometry) == 2) and not annotation.geometry.is_empty


def _one_of(planes: set[Plane]) -> Plane:
    if len(planes) > 1 and _FIRST_PLANE not in planes:
        raise RefusedError(
            f"its regions lie on {len(planes)} z-planes or time points, and none on the first. "
            "Export the regions of one plane."
        )
    return next(iter(planes)) if len(planes) == 1 else _FIRST_PLANE
