"""Annotations from QuPath, ASAP, ImageScope, HALO, NDP.view or a mask image, in level-0 pixels."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import shapely

from nucleiflow.core.tables import writable
from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import SlideError
from nucleiflow.slides import formats
from nucleiflow.slides.annotations.asap import read_asap
from nucleiflow.slides.annotations.halo import is_halo, read_halo
from nucleiflow.slides.annotations.imagescope import read_imagescope
from nucleiflow.slides.annotations.mask_image import read_mask_image
from nucleiflow.slides.annotations.ndpa import read_ndpa
from nucleiflow.slides.annotations.qupath import read_qupath
from nucleiflow.slides.annotations.refusal import RefusedError
from nucleiflow.slides.annotations.shapes import is_area, sorted_out
from nucleiflow.slides.annotations.text import TOO_DEEP, parse_xml, unpacked_text
from nucleiflow.slides.annotations.unused import Drawn, Unused, describe_unused
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

# A pen often strays over the slide's edge, but a region mostly beyond it was drawn on another slide.
MAX_SHARE_OUTSIDE = 0.5
IMAGE_SUFFIXES = (*formats.PICTURE_SUFFIXES, ".tif", ".tiff", ".bmp", ".gif")


class Drawing(NamedTuple):
    """What a file of annotations gives the analysis."""

    annotations: list[Annotation]
    """The regions and exclusions, valid and named. There is at least one."""
    unused: dict[str, int]
    """How many it holds of everything else, by a plural such as `points`."""


def read_drawing(path: Path, slide: Slide) -> Drawing:
    """The areas in a file, and a count of the rest.

    Args:
        path: GeoJSON or XML, which may be packed as gzip or ZIP, or a mask image.
        slide: The slide that they were drawn on. Shapes come back in its level-0 pixels.

    Raises:
        SlideError: If the file cannot be read or holds no area, or an area lies mostly outside the slide.
    """
    areas, counts = [], Counter[Unused]()
    for one in _read_all(path, slide):
        if isinstance(one, Unused):
            counts[one] += 1
        elif is_area(one.geometry):
            areas.append(one)
        else:
            counts[Unused.POINT] += int(shapely.get_num_coordinates(one.geometry))
    unused = {kind.value[0]: counts[kind] for kind in Unused if counts[kind]}
    if not areas:
        instead = f" (only {describe_unused(unused)})" if unused else ""
        raise SlideError(
            f"{path.name}: it holds no region with an area{instead}. Draw closed regions, "
            "or take the file out of the sample sheet to analyse the whole slide."
        )
    named = [replace(a, name=a.name or f"Region {number}") for number, a in enumerate(areas, 1)]
    require_on_slide(named, path, slide)
    return Drawing(named, unused)


def read_annotations(path: Path, slide: Slide) -> list[Annotation]:
    """As `read_drawing` reads `path` for `slide`, but with the points too, and with no names made up."""
    found = [
        one
        for one in _read_all(path, slide)
        if isinstance(one, Annotation) and (is_area(one.geometry) or not one.negative)
    ]
    require_on_slide(found, path, slide)
    return found


def _read_all(path: Path, slide: Slide) -> list[Drawn]:
    with explained(path, "QuPath GeoJSON, ASAP, ImageScope or HALO XML, NDPA, or a mask image"):
        return [
            a
            if isinstance(a, Unused)
            else replace(a, name=writable(a.name), class_name=writable(a.class_name))
            for a in _read(path, slide)
        ]


@contextmanager
def explained(path: Path, formats_read: str) -> Iterator[None]:
    """Turns a failure to read the annotations at `path` into a SlideError that suggests `formats_read`."""
    try:
        require_regular_file(path, SlideError)
        yield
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
            f"Export them again as {formats_read}."
        ) from error


def _cause(error: Exception) -> str:
    match error:
        case KeyError():
            return f"{error} is missing"
        case RecursionError():
            return TOO_DEEP
    return getattr(error, "strerror", None) or str(error)


def _read(path: Path, slide: Slide) -> Iterator[Drawn]:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_mask_image(path, slide)
    return sorted_out(_read_text(path, slide))


def _read_text(path: Path, slide: Slide) -> Iterator[Drawn]:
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


def require_on_slide(annotations: list[Annotation], path: Path, slide: Slide) -> None:
    """Raises SlideError if one of `annotations`, from the file at `path`, lies mostly outside `slide`."""
    frame = shapely.box(0, 0, slide.grid.width_px, slide.grid.height_px)
    for number, annotation in enumerate(annotations, 1):
        geometry = annotation.geometry
        common = geometry if frame.covers(geometry.envelope) else geometry.intersection(frame)
        if common.is_empty or common.area < (1 - MAX_SHARE_OUTSIDE) * geometry.area:
            name = annotation.name or f"number {number}"
            left, top, right, bottom = (round(edge) for edge in geometry.bounds)
            raise SlideError(
                f"{path.name}: region '{name}' (x={left}..{right}, "
                f"y={top}..{bottom}) falls outside {slide.path.name}, which is {slide.grid.width_px} x "
                f"{slide.grid.height_px} pixels, by more than half. "
                "Check that the file belongs to this slide, and is in its full-resolution pixels."
            )
