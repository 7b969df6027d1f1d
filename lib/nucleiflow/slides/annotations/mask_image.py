"""A mask image as regions: each value or colour but black is one."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageSequence

from nucleiflow.core.polygons import border_length, polygons_by_code
from nucleiflow.errors import SlideError
from nucleiflow.slides.annotations.mask_classes import TOO_THIN, restored, unclear
from nucleiflow.slides.annotations.mask_values import (
    TOO_SPECKLED,
    MaskValues,
    distinct,
    is_smoothed,
    packed,
    patches,
    solid_codes,
)
from nucleiflow.slides.annotations.refusal import RefusedError
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.regions import Annotation

TRACED_PX = 16_000_000  # larger masks are reduced to this
MAX_VALUES = 256
MAX_BORDER_PX = 1_000_000  # for each class; every later stage takes time in proportion
_MIN_OPACITY = 32  # of a layer that is meant to be seen
_STRIP_ROWS = 256


def read_mask_image(path: Path, slide: Slide) -> Iterator[Annotation]:
    """A region for each class of the mask at `path`, in the level-0 pixels of `slide`."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            left, top, width, height = _frame(image.size, path, slide)
            _require_one_page(image)
            _require_distinct_palette(image)
            mask = _classes(image)
    except Image.DecompressionBombError as error:
        raise ValueError("the mask has too many pixels; save it at a lower resolution") from error
    present = np.setdiff1d(distinct(mask.codes), [0]).astype(mask.codes.dtype)
    if len(present) > MAX_VALUES:
        raise ValueError(f"it has {len(present)} different values, so it is a picture rather than a mask")
    labels = (np.searchsorted(present, mask.codes).astype(np.uint16) + 1) * (mask.codes != 0)
    if border_length(labels) > MAX_BORDER_PX * len(present):
        raise RefusedError(TOO_SPECKLED)
    pixel_px = width / labels.shape[1], height / labels.shape[0]
    for label, outline in polygons_by_code(labels):
        name = mask.name(present[label - 1]) if len(present) > 1 else ""
        yield Annotation(
            f"Mask {name}".strip(), name, shapely.transform(outline, lambda xy: xy * pixel_px + (left, top))
        )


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


def _require_one_page(image: Image.Image) -> None:
    """A pyramid's other pages are smaller."""
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    if (pages := sizes.count(sizes[0])) > 1:
        raise RefusedError(f"the mask has {pages} pages. Save one page, with a value for each class.")
    image.seek(0)


def _require_distinct_palette(image: Image.Image) -> None:
    if image.mode != "P":
        return
    used = np.flatnonzero(image.histogram())
    swatches = image.crop((0, 0, len(used), 1))
    swatches.putdata(used.tolist())
    if len(np.unique(np.asarray(swatches.convert("RGBA"))[0], axis=0)) < len(used):
        raise RefusedError(
            "the mask's palette gives two of its values one colour. Save it as greyscale or RGB."
        )


def _classes(image: Image.Image) -> MaskValues:
    """The code of each pixel's class, at the size that is traced."""
    scale = min(1, (TRACED_PX / image.width / image.height) ** 0.5)
    small = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.NEAREST)
    alpha = np.asarray(small.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    is_soft = alpha is not None and len(distinct(alpha)) > 4
    min_alpha = _half_opacity(alpha) if alpha is not None and is_soft else _MIN_OPACITY
    mask = _values(small, min_alpha)
    if alpha is not None and not mask.codes.any() and alpha.min() < min_alpha:  # black on a transparent layer
        return MaskValues((alpha >= min_alpha).view(np.uint8))
    if image.format == "JPEG" or "jpeg" in str(image.info.get("compression")):
        return restored(_grey_if_possible(mask), is_jpeg=True)
    simple = _grey_if_possible(mask)
    if is_smoothed(simple) or (is_soft and len(distinct(simple.codes)) > len(solid_codes(simple.codes, 3))):
        return restored(simple, is_jpeg=False)
    if scale < 1:
        _put_back_lost_values(mask.codes, image, min_alpha)
        return _grey_if_possible(mask)
    return simple


def _half_opacity(alpha: np.ndarray) -> int:
    """Where the soft edge of the faintest layer lies."""
    half = (int(min((one for one in solid_codes(alpha, 5) if one >= _MIN_OPACITY), default=255)) + 1) // 2
    if patches((alpha >= _MIN_OPACITY) & (alpha < half), 5).any():
        raise unclear(TOO_THIN)
    return half


def _values(image: Image.Image, min_alpha: int) -> MaskValues:
    if image.mode == "F":
        return MaskValues(np.nan_to_num(np.asarray(image)))
    if image.mode.startswith("I"):
        return MaskValues(np.array(image, np.int32))
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return MaskValues(np.array(image.convert("L")))
    rgba = np.asarray(image.convert("RGBA"))
    return MaskValues(packed(rgba) * (rgba[..., 3] >= min_alpha), is_coloured=True)


def _grey_if_possible(mask: MaskValues) -> MaskValues:
    is_grey = mask.is_coloured and not (distinct(mask.codes) % 0x010101).any()
    return MaskValues(mask.codes.astype(np.uint8)) if is_grey else mask


def _put_back_lost_values(codes: np.ndarray, image: Image.Image, min_alpha: int) -> None:
    """Gives `codes` the classes of `image` that were small enough to fall between its pixels."""
    kept = np.append(distinct(codes), 0)
    for top in range(0, image.height, _STRIP_ROWS):
        strip = _values(
            image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height))), min_alpha
        ).codes
        if len(lost := np.setdiff1d(distinct(strip), kept)):
            y, x = np.nonzero(np.isin(strip, lost))
            codes[(top + y) * codes.shape[0] // image.height, x * codes.shape[1] // image.width] = strip[y, x]
