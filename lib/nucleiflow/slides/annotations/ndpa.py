"""NDP.view's NDPA: XML in nanometres from the centre of the glass slide."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from nucleiflow.slides.annotations.refusal import RefusedError, unknown_shape
from nucleiflow.slides.annotations.shapes import ellipse, flag, number, polygon
from nucleiflow.slides.annotations.unused import Drawn, Unused
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation


def read_ndpa(root: Element, slide: Slide) -> Iterator[Drawn]:
    """The shapes and pins under the `root` of a file, in the level-0 pixels of `slide`."""
    if len(root) and root.find("ndpviewstate") is None:
        raise ValueError(f"XML that starts with <{root.tag}><{root[0].tag}> is of no known kind")
    to_level_0 = _to_level_0(slide)
    for place, view in enumerate(root.iter("ndpviewstate"), 1):
        title = view.findtext("title", "").strip()
        called = f"annotation {place} ('{title}')" if title else f"annotation {place}"
        for element in view.iter("annotation"):  # a saved view has none
            if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
                raise ValueError(f"{called} is in '{unit}', not in nanometers")
            if isinstance(shape := _shape(element, called), Unused):
                yield shape
            else:
                yield Annotation(title, "", affinity.affine_transform(shape, to_level_0))


def _to_level_0(slide: Slide) -> list[float]:
    # NDP.view went by the scanner's pixel size, even if the sample sheet corrects it.
    (mpp_y, mpp_x), centre_nm = slide.source.mpp, slide.source.centre_nm
    if not (centre_nm and mpp_x and mpp_y):
        raise RefusedError(
            f"NDPA counts nanometres from the centre of the glass, and {slide.path.name} does not say "
            f"{'how large its pixels are' if centre_nm else 'where on the glass it was scanned'}. "
            "Use the Hamamatsu scanner's own file, or export the regions as GeoJSON from QuPath."
        )
    x_per_nm, y_per_nm = 1 / (1000 * mpp_x), 1 / (1000 * mpp_y)
    x, y = (
        slide.grid.width_px / 2 - centre_nm[0] * x_per_nm,
        slide.grid.height_px / 2 - centre_nm[1] * y_per_nm,
    )
    return [x_per_nm, 0, 0, y_per_nm, x, y]


def _shape(element: Element, called: str) -> BaseGeometry | Unused:
    match kind := element.get("type"):
        case "linearmeasure" | "pointer":
            return Unused.LINE
        case "pin":
            return shapely.Point(_numbers(element, called, "x", "y"))
        case "circle":
            x, y, radius = _numbers(element, called, "x", "y", "radius")
            return ellipse(np.array([x, y]) - radius, np.array([x, y]) + radius)
        case "freehand":  # also a rectangle, by its four corners
            if (closed := flag(element.findtext("closed", ""))) is None:
                raise ValueError(f"{called} does not say whether it is closed")
            points = np.array([_numbers(point, called, "x", "y") for point in element.iter("point")])
            return polygon(points) if closed else Unused.LINE
    raise unknown_shape(called, kind)


def _numbers(element: Element, called: str, *tags: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite([number(element.findtext(tag, "")) for tag in tags])
    except ValueError as error:
        raise ValueError(f"{called} needs a number for each of {', '.join(tags)}") from error
