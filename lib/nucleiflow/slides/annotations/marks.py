"""Nuclei that a user gave a type: points or classified detections from QuPath, or a table of points."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from nucleiflow.core.tables import TABLE_SUFFIXES, parse_number
from nucleiflow.errors import InputError
from nucleiflow.features.legend import POSITIVITY
from nucleiflow.slides.annotations import explained
from nucleiflow.slides.annotations.point_table import PointTable, read_point_table, tidy_name
from nucleiflow.slides.annotations.qupath import Plane, is_ignored, object_kind, one_plane_of, read_object
from nucleiflow.slides.annotations.qupath_stream import stream_features
from nucleiflow.slides.annotations.shapes import is_area, sorted_out
from nucleiflow.slides.annotations.unused import Unused
from nucleiflow.tissue.regions import Annotation

MARK_SUFFIXES = (".geojson", ".json", ".gz", ".zip", *TABLE_SUFFIXES)

Colour = tuple[int, int, int]


class Mark(NamedTuple):
    """A place on one nucleus, as its file gives it."""

    x_px: float
    y_px: float
    type_name: str
    source: str  # the file, and the line or object
    from_bounds: bool  # as QuPath counts, not from the corner of level 0
    colour: Colour | None = None
    slide: str = ""  # if a table says which
    returned_as: str = ""  # the class of a detection that left nucleiflow with a type, which it may still be

    def __str__(self) -> str:
        return f"{self.type_name} at ({self.x_px:.0f}, {self.y_px:.0f}) in {self.source}"


@dataclass
class MarkFile:
    marks: list[Mark] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """How many of everything else it holds, by a plural."""

    def add(self, mark: Mark, kind: str = "points") -> None:
        """Takes a `mark` if it has a type, and else counts it among the plural `kind`."""
        if not mark.type_name:
            self.left_out[f"{kind} without a class"] += 1
        elif is_ignored(mark.type_name):
            self.left_out[f"{kind} of an ignored class"] += 1
        else:
            self.marks.append(mark)


def read_marks(path: Path) -> MarkFile:
    """The marks in `path`: a table, or else GeoJSON, which may be packed. Raises InputError without any."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        read = marks_in_table(read_point_table(path), path.name)
    else:
        with explained(path, "GeoJSON from QuPath, or as a table of x_px, y_px and type"):
            read = _read_geojson(path)
    if not read.marks:
        others = f", only {describe_counts(read.left_out)}" if +read.left_out else ""
        raise InputError(
            f"{path} holds no point or detection with a class{others}. "
            "Set their classes and export them again, or give a table of points a type column."
        )
    return read


def marks_in_table(table: PointTable, name: str) -> MarkFile:
    """The marks of a `table`, from the file that messages call by `name`."""
    read = MarkFile()
    for line, slide, x_px, y_px, type_name, packed in table.points:
        colour = _colour(parse_number(packed))
        read.add(Mark(x_px, y_px, type_name, f"{name}, line {line}", table.is_qupaths, colour, slide))
    return read


def describe_counts(counts: Counter[str]) -> str:
    """`counts` as text, such as `lines (2), regions (1)`."""
    return ", ".join(f"{kind} ({count:,})" for kind, count in (+counts).items())


def _read_geojson(path: Path) -> MarkFile:
    objects = _Objects(path.name)
    for number, node in enumerate(stream_features(path), 1):
        objects.add(node, number)
    return objects.finish()


class _Objects:
    """Sorts QuPath's objects. As for regions, points count on every plane and areas on one."""

    def __init__(self, file_name: str) -> None:
        self._file_name, self._read = file_name, MarkFile()
        self._points: list[tuple[Mark, str]] = []  # with its object's name
        self._detections: list[tuple[Mark, Plane]] = []
        self._ignored: list[tuple[shapely.Geometry, Plane]] = []

    def add(self, node: Any, number: int) -> None:
        kind, properties, left_out = object_kind(node), node.get("properties") or {}, self._read.left_out
        if "dab_grade" in str(properties.get("measurements")):
            node = node | {"properties": (properties := _without_positivity(properties))}
        if kind == "tile" or (kind != "annotation" and not properties.get("classification")):
            left_out["tiles" if kind == "tile" else "detections without a class"] += 1
            return
        if kind == "cell" and (nucleus := node.get("nucleusGeometry")):
            node = node | {"geometry": {"plane": (node.get("geometry") or {}).get("plane")} | nucleus}
        if isinstance(read := read_object(node, number), Unused):
            left_out[read.value[0]] += 1
            return
        label = properties.get("classification")
        colour = _colour(label.get("color", label.get("colorRGB"))) if isinstance(label, dict) else None
        blank = Mark(0, 0, tidy_name(read[0].class_name), f"{self._file_name}, object {number}", True, colour)
        if "cell_type_confidence" in str(properties.get("measurements")):
            blank = blank._replace(returned_as=blank.type_name)
        for part in sorted_out([read[0]]):
            if isinstance(part, Unused):
                left_out[part.value[0]] += 1
            else:
                self._sort(part, read[1], blank, kind == "annotation")

    def _sort(self, part: Annotation, plane: Plane, blank: Mark, is_drawn: bool) -> None:
        shape = part.geometry
        if not is_area(shape):
            for x_px, y_px in shapely.get_coordinates(shape).tolist():
                self._points.append((blank._replace(x_px=x_px, y_px=y_px), part.name))
        elif not is_drawn:
            inside = shape.centroid if shape.contains(shape.centroid) else shape.point_on_surface()
            self._detections.append((blank._replace(x_px=inside.x, y_px=inside.y), plane))
        elif part.negative:
            self._ignored.append((shape, plane))
        else:
            self._read.left_out["regions"] += 1

    def finish(self) -> MarkFile:
        read, planes = self._read, {plane for _, plane in self._detections or self._ignored}
        chosen = one_plane_of(planes)
        for mark, plane in self._detections:
            if plane == chosen:
                read.add(mark, "detections")
            else:
                read.left_out["detections on other planes"] += 1
        has_classes = self._detections or any(mark.type_name for mark, _ in self._points)
        for mark, name in self._points:
            read.add(mark if has_classes else mark._replace(type_name=tidy_name(name)))
        ignored = shapely.union_all([shape for shape, plane in self._ignored if plane == chosen])
        shapely.prepare(ignored)
        are_ignored = shapely.intersects_xy(ignored, np.reshape([mark[:2] for mark in read.marks], (-1, 2)))
        read.left_out["marks in ignored areas"] += int(are_ignored.sum())
        read.marks = [mark for mark, is_out in zip(read.marks, are_ignored, strict=True) if not is_out]
        return read


def _without_positivity(properties: dict[str, Any]) -> dict[str, Any]:
    """Our own export of an immunostain classes every nucleus as positive or negative. That is no type."""
    label = properties.get("classification")
    if not isinstance(label, dict):
        return properties
    parts = label.get("names") or str(label.get("name", "")).split(": ")
    kept = [part for part in parts if part not in [sign.name for sign in POSITIVITY]]
    return properties | {"classification": label if kept == parts else kept and {"names": kept}}


def _colour(stated: Any) -> Colour | None:
    """QuPath writes red, green and blue, or one signed integer that packs them."""
    match stated:
        case [int() | float() as red, int() | float() as green, int() | float() as blue, *_]:
            return int(red) & 255, int(green) & 255, int(blue) & 255
        case int() | float() if abs(stated) <= 2**32:
            return _colour([int(stated) >> shift for shift in (16, 8, 0)])
    return None
