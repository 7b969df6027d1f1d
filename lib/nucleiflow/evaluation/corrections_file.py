"""What counts in a file of corrections from QuPath: the boxes, and the outlines in and round them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.tables import writable
from nucleiflow.errors import InputError
from nucleiflow.evaluation import corrections_shapes as shapes
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.slides.annotations import explained, require_on_slide
from nucleiflow.slides.annotations.qupath import Plane, object_kind, one_plane_of, read_object
from nucleiflow.slides.annotations.qupath_stream import stream_features
from nucleiflow.slides.annotations.shapes import is_area, sorted_out
from nucleiflow.slides.annotations.unused import Unused
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation, is_excluded, polygons_of

MAX_BOXES_MM2 = 10
REACH_UM = 48  # how far beyond a box its nuclei may stretch

_MARK = re.compile(r"\bcorrect(ed|ions?)\b", re.IGNORECASE)
_HOW_TO_MARK = "In QuPath, give each box that you corrected the class Corrected, and export again."


class Corrections(NamedTuple):
    """The geometries are in level-0 pixels."""

    boxes: list[BaseGeometry]
    """From the top of the slide down. Those that overlapped are one, and ignored areas are cut out."""
    outlines: np.ndarray
    """The nuclei in and round the boxes. Where two overlap, the pixels are the earlier one's."""
    are_marked: bool
    """Whether the boxes are called Corrected, and not just rectangles."""
    has_detections: bool
    """Whether the file holds any, anywhere."""
    left_out: Counter[str]
    """How many of the file's other objects there are, by a plural."""


def read_corrections(path: Path, slide: Slide, settings: SlideSettings) -> Corrections:
    """Reads the file twice, so that memory grows with the boxes and not with the slide.

    Args:
        path: GeoJSON from QuPath, which may be packed as gzip or ZIP.
        slide: The slide that it was drawn on.
        settings: Which classes mark a place to leave out.

    Raises:
        InputError: The file cannot be read, or does not say plainly what was corrected.
    """
    settings = settings.model_copy(update={"regions": "label"})
    with explained(path, "GeoJSON, with File > Export objects as GeoJSON in QuPath"):
        candidates = list(_possible_boxes(path, slide, settings))
        are_marked = any(_is_marked(box) for _, box, _ in candidates)
        candidates = [one for one in candidates if _is_marked(one[1]) == are_marked]
        plane = one_plane_of({plane for _, _, plane in candidates})
    chosen = {number: box for number, box, its_plane in candidates if its_plane == plane}
    area = _checked_area(list(chosen.values()), are_marked, path, slide)

    found = _Contents(area, plane, slide, settings)
    with explained(path, "GeoJSON"):
        for number, node in enumerate(stream_features(path), 1):
            if number not in chosen:
                found.add(node, number)
    outlines = shapes.without_doubles(found.drawn, found.detected)
    found.left_out["outlines that overlap others"] += len(found.drawn) + len(found.detected) - len(outlines)
    if found.nuclei_on_other_planes > len(outlines):
        raise InputError(
            f"{path.name}: the boxes lie on another z-plane or time point than the nuclei in them. "
            "Draw the boxes on the plane that shows the nuclei."
        )
    if not outlines and not are_marked:
        raise InputError(
            f"{path.name}: its rectangles hold no nuclei. Export all objects, not only the annotations. "
            "If the boxes are meant to be empty, give them the class Corrected."
        )
    ignored = shapely.union_all(found.ignored)
    boxes = [polygons_of(box - ignored) if found.ignored else box for box in shapely.get_parts(area)]
    boxes = sorted(filter(is_area, boxes), key=lambda box: box.bounds[1::-1])
    if not boxes:
        raise InputError(
            f"{path.name}: every box lies in an ignored area. Delete that area, or move the boxes."
        )
    return Corrections(boxes, np.array(outlines, object), are_marked, found.has_detections, +found.left_out)


def _is_marked(annotation: Annotation) -> bool:
    return bool(_MARK.search(f"{annotation.class_name} {annotation.name}".replace("_", " ")))


def _parts(node: Any, number: int, slide: Slide) -> Iterator[tuple[Annotation, Plane]]:
    """The valid area or the points of a feature, in level-0 pixels."""
    if not isinstance(read := read_object(node, number), Unused):
        for part in sorted_out([read[0]]):
            if isinstance(part, Annotation):
                shifted = shapely.transform(part.geometry, lambda points: points + slide.origin_px)
                yield replace(part, name=writable(part.name), geometry=shifted), read[1]


def _possible_boxes(
    path: Path, slide: Slide, settings: SlideSettings
) -> Iterator[tuple[int, Annotation, Plane]]:
    """Annotations called Corrected that are no nuclei, and rectangles without a class of their own."""
    for number, node in enumerate(stream_features(path), 1):
        for drawn, plane in _parts(node, number, slide) if object_kind(node) == "annotation" else ():
            if not is_area(drawn.geometry):
                continue
            if _is_marked(drawn):
                is_box = not shapes.nuclei_in(drawn.geometry, slide.grid)
            else:
                is_plain = drawn.class_name in ("", "Region*") and not is_excluded(drawn, settings)
                is_box = is_plain and shapes.is_rectangle(drawn.geometry, slide.grid)
            if is_box:
                yield number, drawn, plane


def _checked_area(boxes: list[Annotation], are_marked: bool, path: Path, slide: Slide) -> BaseGeometry:
    """What `boxes` cover of the slide."""
    if not boxes:
        raise InputError(
            f"{path.name}: it marks no box: nothing is called Corrected, and no rectangle is without a "
            f"class. {_HOW_TO_MARK}"
        )
    require_on_slide(boxes, path, slide)
    drawn = np.array([box.geometry for box in boxes], object)
    outer, inner = drawn[shapely.STRtree(drawn).query(drawn, "covers")]
    if not are_marked and (shapely.area(outer) > 2 * shapely.area(inner)).any():
        raise InputError(
            f"{path.name}: one rectangle lies inside another, so either may be the box. {_HOW_TO_MARK}"
        )
    area = polygons_of(
        shapely.union_all(drawn) & shapely.box(0, 0, slide.grid.width_px, slide.grid.height_px)
    )
    if (area_mm2 := shapes.area_um2(area, slide.grid) / 1e6) > MAX_BOXES_MM2:
        remedy = "Every nucleus in a box counts as checked, so keep them small."
        raise InputError(
            f"{path.name}: its boxes cover {area_mm2:.1f} mm2, and the limit is {MAX_BOXES_MM2}. "
            f"{remedy if are_marked else _HOW_TO_MARK}"
        )
    return area


class _Contents:
    """Sorts the objects that are not boxes, and keeps only those near the `area` of the boxes."""

    def __init__(self, area: BaseGeometry, plane: Plane, slide: Slide, settings: SlideSettings) -> None:
        self._area, self._plane, self._slide, self._settings = area, plane, slide, settings
        self._near = area.buffer(2 * REACH_UM / min(slide.grid.mpp_x, slide.grid.mpp_y))
        shapely.prepare([self._area, self._near])
        self.drawn: list[BaseGeometry] = []
        self.detected: list[BaseGeometry] = []
        self.ignored: list[BaseGeometry] = []
        self.left_out = Counter[str]()
        self.nuclei_on_other_planes, self.has_detections = 0, False

    def add(self, node: Any, number: int) -> None:
        """Takes the feature `node`, which messages call by its `number`."""
        kind = object_kind(node)
        self.has_detections |= kind in ("detection", "cell")
        if kind == "cell" and (nucleus := node.get("nucleusGeometry")):
            node = node | {"geometry": {"plane": (node.get("geometry") or {}).get("plane")} | nucleus}
        elif kind in ("cell", "tile"):
            self.left_out["tiles" if kind == "tile" else "cells without a nucleus"] += 1
            return
        if kind != "annotation" and self._starts_far_away(node):
            return
        for one, plane in _parts(node, number, self._slide):
            self._sort(one, plane, kind == "annotation")

    def _starts_far_away(self, node: Any) -> bool:
        """Spares making a shape of each of a million detections."""
        point: Any = (node.get("geometry") or {}).get("coordinates")
        while point and isinstance(point[0], list):
            point = point[0]
        x_px, y_px = self._slide.origin_px
        match point:
            case [int() | float() as x, int() | float() as y, *_]:
                return not shapely.intersects_xy(self._near, x + x_px, y + y_px)
        return False

    def _sort(self, one: Annotation, plane: Plane, is_drawn: bool) -> None:
        shape, grid = one.geometry, self._slide.grid
        if not is_area(shape):
            self.left_out["points"] += int(shapely.intersects(self._area, shapely.get_parts(shape)).sum())
            return
        nuclei = shapes.nuclei_in(shape, grid) if is_drawn else [shape] * shapes.could_be_nucleus(shape, grid)
        near = [nucleus for nucleus in nuclei if self._near.intersects(nucleus)]
        if plane != self._plane:
            self.nuclei_on_other_planes += len(near)
            self.left_out["objects on other planes"] += 1
        elif is_excluded(one, self._settings):
            if self._area.intersects(shape):
                self.ignored.append(shape)
                self.left_out["ignored areas in boxes"] += 1
        elif nuclei:
            (self.drawn if is_drawn else self.detected).extend(near)
        else:
            self.left_out["regions"] += 1
