"""QuPath's GeoJSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.refusal import RefusedError, unknown_shape
from nucleiflow.slides.annotations.unused import Drawn, Unused
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

Plane = tuple[int, int]  # z and time

_FIRST_PLANE = (0, 0)
# QuPath 0.2 wrote the longer names.
_KINDS = {
    name: kind for kind in ("detection", "cell", "tile") for name in (kind, f"Path{kind.title()}Object")
}


def read_qupath(document: Any, slide: Slide) -> Iterator[Drawn]:
    """The shapes and points in a parsed JSON `document`, in the level-0 pixels of `slide`."""
    objects = [_object(feature, number) for number, feature in enumerate(features(document), 1)]
    yield from (one for one in objects if isinstance(one, Unused))
    shapes = [one for one in objects if not isinstance(one, Unused)]
    chosen = one_plane_of({plane for annotation, plane in shapes if _is_area(annotation)})
    for annotation, plane in shapes:
        if plane == chosen or not _is_area(annotation):
            # QuPath counts from the corner of the scanned bounds.
            shifted = shapely.transform(annotation.geometry, lambda points: points + slide.origin_px)
            yield replace(annotation, geometry=shifted)
        else:
            yield Unused.OTHER_PLANE


def features(node: Any) -> Iterator[Any]:
    """Each object in the parsed JSON `node`, with its children."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for member in node if isinstance(node, list) else node["features"]:
            yield from features(member)
    else:
        yield node
        yield from features((node.get("properties") or {}).get("childObjects", []))


def object_kind(node: Any) -> str:
    """What the feature `node` is: a `detection`, a `cell`, a `tile`, or else an `annotation`."""
    properties = node.get("properties") or {}
    stated = properties.get("objectType") or properties.get("object_type") or node.get("id")
    return _KINDS.get(str(stated), "annotation")


def _object(node: Any, number: int) -> tuple[Annotation, Plane] | Unused:
    return read_object(node, number) if object_kind(node) == "annotation" else Unused.DETECTION


def read_object(node: Any, number: int) -> tuple[Annotation, Plane] | Unused:
    """The feature `node` in QuPath's frame, and its plane. Messages call it by its `number`."""
    geometry = node.get("geometry", node)
    properties = node.get("properties") or {}
    if properties.get("isMissing") is True:
        return Unused.MISSING_CORE
    if geometry is None:
        return Unused.NO_AREA
    label = properties.get("classification") or ""
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names", []))
    name, label, shape = str(properties.get("name") or ""), str(label), _shape(geometry, number)
    plane = geometry.get("plane") or {}
    return Annotation(name, label, shape, is_ignored(label)), (
        int(plane.get("z", 0)),
        int(plane.get("t", 0)),
    )


def _shape(geometry: Any, number: int) -> BaseGeometry:
    try:
        if geometry["type"] == "Polygon" and all(len(ring) < 3 for ring in geometry["coordinates"]):
            return shapely.Polygon()
        return shapely.geometry.shape(geometry)
    except shapely.errors.GeometryTypeError as error:
        raise unknown_shape(f"object {number}", geometry["type"]) from error
    except (TypeError, ValueError, AttributeError, shapely.errors.GEOSException) as error:
        raise ValueError(f"object {number} lacks its type, or a number among its coordinates") from error


def is_ignored(class_name: str) -> bool:
    """Whether QuPath ignores the class of that `class_name`."""
    # Region* has its star too, but it is QuPath's class for the place to be analysed.
    return class_name.endswith("*") and class_name.rpartition(":")[2].strip().casefold() != "region*"


def _is_area(annotation: Annotation) -> bool:
    return bool(shapely.get_dimensions(annotation.geometry) == 2) and not annotation.geometry.is_empty


def one_plane_of(planes: set[Plane]) -> Plane:
    """The plane that counts, if areas were drawn on `planes`: the only one, or else the first."""
    if len(planes) > 1 and _FIRST_PLANE not in planes:
        raise RefusedError(
            f"its regions lie on {len(planes)} z-planes or time points, and none on the first. "
            "Export the regions of one plane."
        )
    return next(iter(planes)) if len(planes) == 1 else _FIRST_PLANE
