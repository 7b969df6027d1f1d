"""Annotations from QuPath, ASAP, ImageScope, HALO, NDP.view or a mask image, in level-0 pixels."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.tables import writable
from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import SlideError
from nucleiflow.slides import formats
from nucleiflow.slides.annotations.asap import read_asap
from nucleiflow.slides.annotations.halo import is_halo, read_halo
from nucleiflow.slides.annotations.imagescope import read_imagescope
from nucleiflow.slides.annotations.ndpa import read_ndpa
from nucleiflow.slides.annotations.qupath import read_qupath
from nucleiflow.slides.annotations.refusal import RefusedError
from nucleiflow.slides.annotations.shapes import made_valid
from nucleiflow.slides.annotations.text import TOO_DEEP, parse_xml, unpacked_text
from nucleiflow.slides.mask_image import read_mask_image
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

# A pen often strays over the slide's edge, but a region mostly beyond it was drawn on another slide.
MAX_SHARE_OUTSIDE = 0.5
IMAGE_SUFFIXES = (*formats.PICTURE_SUFFIXES, ".tif", ".tiff", ".bmp", ".gif")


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
        path: GeoJSON or XML, which may be packed as gzip or ZIP, or a mask image.
        slide: The slide that they were drawn on. Shapes come back in its level-0 pixels.

    Raises:
        SlideError: If the file cannot be read, or a shape lies mostly outside the slide.
    """
    try:
        require_regular_file(path, SlideError)
        found = [
            replace(
                a, name=writable(a.name), class_name=writable(a.class_name), geometry=made_valid(a.geometry)
            )
            for a in _read(path, slide)
        ]
    except SlideError:
        raise
    except RefusedError as error:
        raise SlideError(f"{path.name}: {error}") from error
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
            "Export them again as QuPath GeoJSON, ASAP, ImageScope or HALO XML, NDPA, or a mask image."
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
            return TOO_DEEP
    return getattr(error, "strerror", None) or str(error)


def _read(path: Path, slide: Slide) -> Iterator[Annotation]:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_mask_image(path, slide)
    text = unpacked_text(path)
    if not text.startswith("<"):
        return read_qupath(json.loads(text), slide)
    root = parse_xml(text)
    match root.tag:
        case "ASAP_Annotations":
            return read_asap(root)
        case "Annotations":
            return read_halo(root, slide) if is_halo(root) else read_imagescope(root)
        case "annotations":
            return read_ndpa(root, slide)
    raise ValueError(f"XML that starts with <{root.tag}> is of no known kind")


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
