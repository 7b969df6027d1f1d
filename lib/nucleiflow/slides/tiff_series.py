"""What the header of a TIFF says of one of its images: its pages, its size and its pixel size."""

import re
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from nucleiflow.slides.blame import BrokenFileError, unchecked_fields
from nucleiflow.slides.source import UnsuitableError, to_um
from nucleiflow.slides.tiff_pages import (
    Plane,
    header,
)

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def shape_of(plane: Plane) -> tuple[int, int]:
    """The height and width of `plane`."""
    return header(plane).imagelength, header(plane).imagewidth


def stack_of(series: TiffPageSeries) -> tuple[dict[str, int], str | None]:
    """The sizes of the axes that run through the pages of `series`, and which holds the colours, if any."""
    stack = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    grey = series.keyframe.samplesperpixel == 1
    return stack, next((axis for axis in stack if axis in "CQI" and grey), None)


def planes_of(series: TiffPageSeries, **place: int) -> list[Plane]:
    """The pages of one colour image of `series`: of a stack the middle one, or that at `place`."""
    stack, colour_axis = stack_of(series)
    choice = tuple(
        slice(None) if axis == colour_axis else place.get(axis, size // 2) for axis, size in stack.items()
    )
    numbers = np.arange(np.prod([*stack.values()], dtype=int)).reshape([*stack.values()])[choice]
    if numbers.size > 3 or (numbers.size == 2):
        raise UnsuitableError(
            f"the image has {numbers.size} grey planes, as fluorescence images do. "
            "Use a colour bright-field scan of an H&E slide."
        )
    planes = [series[int(number)] for number in numbers.flat]
    if any(plane is None for plane in planes):
        raise BrokenFileError("planes are missing")
    return planes  # type: ignore[return-value]


@unchecked_fields()
def pixel_size_of(tiff: TiffFile, page: TiffPage) -> tuple[float | None, float | None]:
    """The micrometres per pixel that `tiff` states for `page`: y, then x."""
    for pixels in ElementTree.fromstring(tiff.ome_metadata or "<none/>").iterfind("{*}Image/{*}Pixels"):
        same_size = (pixels.get("SizeY"), pixels.get("SizeX")) == (
            str(page.imagelength),
            str(page.imagewidth),
        )
        if same_size and pixels.get("PhysicalSizeX"):
            y, x = (
                to_um(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "YX"
            )
            return y, x
    if stated := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        mpp = float(stated[1].replace(",", "."))  # some scanners write it in their own locale
        return mpp, mpp
    unit = (tiff.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS.get(page.resolutionunit)
    fractions = (page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "YX")
    y, x = (to_um(pixels and length / pixels, unit) for pixels, length in fractions)
    return y, x
