"""Counting the scans of a TIFF that are not analysed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tifffile import TiffFile, TiffPage, TiffPageSeries

from nucleiflow.slides.blame import BrokenFileError, VariantError
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.scenes import (
    LEAST_UNSIZED_SHARE,
    Outline,
    may_be_scan,
    shows_the_same,
)
from nucleiflow.slides.source import UnsuitableError
from nucleiflow.slides.tiff_pages import (
    Plane,
    as_level,
)
from nucleiflow.slides.tiff_series import pixel_size_of, planes_of, shape_of, stack_of

MAX_COMPARED = 16  # planes or images. One other scan is enough to flag a slide.

_PREVIEW = re.compile(r"^(label|macro|thumbnail|overview)\b", re.IGNORECASE | re.MULTILINE)


def count_other_scans(
    tiff: TiffFile, images: list[TiffPageSeries], scan: TiffPageSeries, pyramid: list[list[Plane]]
) -> int:
    """How many other scans were found.

    Args:
        tiff: The file.
        images: Its images, less those that are named as previews.
        scan: The one that is analysed.
        pyramid: The pages of each of its levels.
    """
    return _other_planes(tiff, scan) + _other_images(tiff, images, scan, pyramid)


def is_copy_of(small: list[Plane], large: list[Plane]) -> bool:
    """Whether `small` shows the same as `large`. Headers seldom say."""
    with suppress(BrokenFileError, UnsuitableError, VariantError):
        large_level, small_level = narrowed([as_level(large), as_level(small)])
        return shows_the_same(small_level, large_level)
    return False


def _other_planes(tiff: TiffFile, scan: TiffPageSeries) -> int:
    """How many images of the scan's own stack are other scans, not focal planes."""
    stack, colour_axis = stack_of(scan)
    count = stack.get("T", 1) - 1
    for axis, size in stack.items():
        # ImageJ calls the images of any stack slices, so its word is not taken.
        if axis not in ("T", colour_axis) and not (axis == "Z" and not tiff.is_imagej):
            for index in range(1, size, -(-size // MAX_COMPARED)):
                pair = (planes_of(scan, **{axis: i}) for i in (index - 1, index))
                count += not is_copy_of(*pair)
    return count


def _other_images(
    tiff: TiffFile, images: list[TiffPageSeries], scan: TiffPageSeries, pyramid: list[list[Plane]]
) -> int:
    levels = {planes[0].offset for planes in pyramid}

    def candidates() -> Iterator[list[Plane]]:
        # tifffile takes any page of half or a quarter the size for a level.
        is_guessed = not (tiff.is_ome or scan.keyframe.subifds)
        for image in images:
            for series in image.levels if is_guessed else [image]:
                if _may_be_scan(tiff, series.keyframe, scan.keyframe):
                    with suppress(UnsuitableError, BrokenFileError):
                        planes = planes_of(series)
                        if (
                            len(planes) * series.keyframe.samplesperpixel >= 3
                            and planes[0].offset not in levels
                        ):
                            yield planes

    def is_copy(planes: list[Plane]) -> bool:
        # Outside OME-TIFF, a focal plane may also be an image of its own.
        larger = [level for level in pyramid if shape_of(level[0])[1] >= shape_of(planes[0])[1] + tiff.is_ome]
        return bool(larger) and is_copy_of(planes, larger[-1])

    return sum(not is_copy(planes) for planes in islice(candidates(), MAX_COMPARED))


def _may_be_scan(tiff: TiffFile, page: TiffPage, scan: TiffPage) -> bool:
    if page.is_reduced or page.is_mask or _PREVIEW.search(page.description):
        return False
    if (
        not tiff.is_ome
        and scan.is_tiled
        and not page.is_tiled
        and page.size < LEAST_UNSIZED_SHARE * scan.size
    ):
        return False  # Scanners keep their previews in strips.
    return may_be_scan(*(Outline(shape_of(one), pixel_size_of(tiff, one)[1]) for one in (page, scan)))
