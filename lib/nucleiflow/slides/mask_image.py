"""A mask image as regions: each value or colour but black is one."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from shapely import MultiPolygon, affinity

from nucleiflow.core.polygons import border_length, polygons_by_code
from nucleiflow.errors import SlideError
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

TRACED_PX = 16_000_000  # larger masks are reduced to this
MAX_VALUES = 256
MAX_BORDER_PX = 1_000_000  # of one value; tracing takes memory in proportion


def read_mask_image(path: Path, slide: Slide) -> Iterator[Annotation]:
    """A region for each value of the mask at `path`, in the level-0 pixels of `slide`."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            left, top, width, height = _frame(image.size, path, slide)
            lossy = image.format == "JPEG"
            scale = min(1, (TRACED_PX / image.width / image.height) ** 0.5)
            small = image.resize(
                (round(image.width * scale), round(image.height * scale)), Image.Resampling.NEAREST
            )
    except Image.DecompressionBombError as error:
        raise ValueError("the mask has too many pixels; save it at a lower resolution") from error
    values, coloured = _values(small, lossy)
    present = np.unique(values[values != 0])
    if len(present) > MAX_VALUES:
        raise ValueError(f"it has {len(present)} different values, so it is a picture rather than a mask")
    to_level_0 = [width / values.shape[1], 0, 0, height / values.shape[0], left, top]
    for value in present:
        label = "" if len(present) == 1 else f"#{value:06x}" if coloured else str(value)
        outline = affinity.affine_transform(_outline(values == value), to_level_0)
        yield Annotation(f"Mask {label}".strip(), label, outline)


def _frame(size: tuple[int, int], path: Path, slide: Slide) -> tuple[int, int, int, int]:
    """What the mask covers, judged by its proportions: all of level 0, or the scanned bounds."""
    frames = [(0, 0, slide.grid.width_px, slide.grid.height_px), *filter(None, [slide.source.bounds])]
    misfits = [abs(size[0] * height - size[1] * width) / (height + width) for _, _, width, height in frames]
    if min(misfits) > 1 + min(size) / 1000:
        raise SlideError(
            f"{path.name}: the mask is {size[0]} x {size[1]} pixels, which is not in proportion to "
            f"{slide.path.name} ({slide.grid.width_px} x {slide.grid.height_px}). "
            "Save a mask of the whole slide, at any scale."
        )
    return frames[int(np.argmin(misfits))]


def _values(image: Image.Image, lossy: bool) -> tuple[np.ndarray, bool]:
    """One integer a pixel, and whether it packs a colour."""
    if image.mode in ("I", "I;16", "I;16B", "F"):
        return np.rint(np.asarray(image)).astype(np.int32), False
    rgba = np.asarray(image.convert("RGBA"))
    opaque = rgba[..., 3] > 127
    red, green, blue = (rgba[..., channel] * opaque for channel in range(3))
    brightest = np.maximum(np.maximum(red, green), blue)
    if not brightest.any() and not opaque.all():  # painted in black on a transparent layer
        return opaque.view(np.uint8), False
    # Compression and smooth brushes leave in-between values along the edges, but never a solid patch of one.
    solid = cv2.morphologyEx(brightest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    solid_values = np.unique(brightest[solid & (brightest > 0)])
    if lossy or (len(solid_values) == 1 and solid_values[0] > 127 and len(np.unique(brightest)) > 4):
        return (brightest > brightest.max() // 2).view(np.uint8), False
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red, False
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue, True


def _outline(mask: np.ndarray) -> MultiPolygon:
    if border_length(mask) > MAX_BORDER_PX:
        raise ValueError("the mask is too speckled to trace; smooth it, or save it at a lower resolution")
    return dict(polygons_by_code(mask))[1]
