"""TIFF, OME-TIFF and Aperio files: which pages are the scan and its levels, and whether they are whole."""

import logging
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from nucleiflow.core.grid import Box
from nucleiflow.slides import aperio
from nucleiflow.slides.blame import BrokenFileError, is_damage, unchecked_fields
from nucleiflow.slides.colour_profile import in_srgb
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.scenes import (
    has_proportions,
    is_named_as_preview,
)
from nucleiflow.slides.source import Source, UnsuitableError, require_size
from nucleiflow.slides.tiff_pages import (
    APERIO_JPEG_2000,
    Plane,
    as_level,
    header,
    is_from_bio_formats,
    layout,
    stored_segments,
)
from nucleiflow.slides.tiff_scenes import count_other_scans, is_copy_of
from nucleiflow.slides.tiff_series import pixel_size_of, planes_of, shape_of

MAGIC = (b"II*", b"II+", b"MM\0")

# tifffile's warnings quote header fields, which may name a patient. Real faults raise errors anyway.
logging.getLogger("tifffile").disabled = True


def open_tiff(path: Path, allow_cut_off: bool, vendor: str | None) -> Source:
    """The largest scan in a TIFF.

    Args:
        path: The file.
        allow_cut_off: Whether to open a file that ends before its last tile.
        vendor: What OpenSlide takes it for: "aperio", "generic-tiff" or nothing.
    """
    with ExitStack() as resources:
        tiff = resources.enter_context(_open(path))
        if not tiff.pages:
            raise UnsuitableError(
                f"the file is cut off at byte {tiff.filehandle.size:,}, before its tile list. Copy it again."
            )
        _require_numbers(tiff.pages.first)
        if _is_zeroed(tiff.pages.first):
            raise BrokenFileError("it is filled with zeros, as after an unfinished copy")
        require_size(shape_of(tiff.pages.first), (1, 1))
        for series in tiff.series:
            _require_numbers(series.keyframe)
        # The header of an OME-TIFF may also list the scans in other files, which are slides of their own.
        images = [series for series in tiff.series if series.keyframe.parent is tiff] or tiff.series
        images = [series for series in images if not is_named_as_preview(series.name)] or images
        scan = max(images, key=lambda series: np.prod(shape_of(series.keyframe)))
        pyramid = _pyramid(tiff, scan)
        if not allow_cut_off:
            _require_whole(tiff, pyramid)
        thumbnail = aperio.thumbnail(tiff) if vendor == "aperio" and len(pyramid) == 1 else None
        # Bio-Formats uses the same code for JPEG 2000, but not Aperio's colour spaces.
        if vendor == "aperio" and scan.keyframe.compression in APERIO_JPEG_2000:
            source = aperio.open_jpeg_2000(path, [header(planes[0]) for planes in pyramid])
            resources.callback(source.close)
        else:
            levels = narrowed(
                [as_level(planes, is_alone=len(pyramid) == 1 and not thumbnail) for planes in pyramid]
            )
            levels = levels if vendor == "aperio" else in_srgb(levels, scan.keyframe.iccprofile)
            # QuPath opens OME-TIFF with Bio-Formats, which knows no bounds.
            bounds = _bounds(pyramid[0]) if vendor == "generic-tiff" and not tiff.is_ome else None
            source = Source(levels, pixel_size_of(tiff, scan.keyframe), bounds=bounds)
        if vendor == "aperio":
            source = replace(aperio.without_spoilt_tiles(source), thumbnail=thumbnail)
        others = count_other_scans(tiff, images, scan, pyramid)
        return replace(source, other_scenes=others, close=resources.pop_all().close)


def _open(path: Path) -> TiffFile:
    tiff = TiffFile(path)
    if not (tiff.pages and tiff.is_imagej and is_from_bio_formats(tiff)):
        return tiff
    # Bio-Formats tells ImageJ of three channels, though one page holds all the colours.
    try:
        planes_of(tiff.series[0])
    except Exception as error:
        tiff.close()
        if not is_damage(error):
            raise
        return TiffFile(path, is_imagej=False)
    return tiff


def _require_numbers(page: TiffPage) -> None:
    """tifffile passes on whatever a broken tag holds."""
    sizes = [page.imagelength, page.imagewidth, page.samplesperpixel, page.tilelength, page.tilewidth]
    if not all(isinstance(size, int) for size in [*sizes, page.rowsperstrip]):
        raise BrokenFileError("a size is not a number")


def _is_zeroed(page: TiffPage) -> bool:
    return not (page.imagelength and page.imagewidth and page.bitspersample and page.dataoffsets)


def _pyramid(tiff: TiffFile, scan: TiffPageSeries) -> list[list[Plane]]:
    """For each level, its one page or a page for each channel."""
    pyramid = [planes_of(level) for level in scan.levels]
    if len(pyramid[0]) > 1 or tiff.is_ome or scan.keyframe.subifds:
        return pyramid
    # Tiled pages that show the scan are its levels, whatever the steps between them.
    # Labels, macro images and thumbnails come in strips, or say what they are.
    pyramid = pyramid[:1]
    for page in sorted((page.aspage() for page in tiff.pages), key=lambda page: -page.imagewidth):
        if (
            page.is_tiled
            and page.samplesperpixel >= 3
            and page.imagewidth < shape_of(pyramid[-1][0])[1]
            and has_proportions(shape_of(page), shape_of(scan.keyframe))
            and not re.search(r"^(label|macro)\b", page.description, re.IGNORECASE | re.MULTILINE)
            and (tiff.is_svs or (page.is_reduced and _is_only_scan(tiff)) or is_copy_of([page], pyramid[-1]))
        ):
            pyramid.append([page])
    return pyramid


def _is_only_scan(tiff: TiffFile) -> bool:
    return sum(not series.keyframe.is_reduced and series.keyframe.is_tiled for series in tiff.series) <= 1


def _bounds(planes: list[Plane]) -> tuple[int, int, int, int] | None:
    """The box round the tiles that are stored, if it is not the whole image. OpenSlide gives the same."""
    stored, (height, width) = stored_segments(planes), layout(header(planes[0]))[0]
    rows, columns = (np.flatnonzero(stored.any(axis=axis)).tolist() for axis in (1, 0))
    if not rows:
        return None
    shape = shape_of(planes[0])
    box = Box(rows[0] * height, columns[0] * width, (rows[-1] + 1) * height, (columns[-1] + 1) * width)
    box = box.clipped(shape)
    return None if box.shape == shape else (box.left, box.top, box.shape[1], box.shape[0])


def _require_whole(tiff: TiffFile, pyramid: list[list[Plane]]) -> None:
    size = tiff.filehandle.size
    problem = f"the file is cut off at byte {size:,}"
    remedy = "Copy it again, or set slide.damaged_areas=skip to analyse what is there."
    for level, planes in enumerate(pyramid):
        for plane in planes:
            with unchecked_fields():
                lost = np.flatnonzero(np.add(plane.dataoffsets, plane.databytecounts) > size)
            if len(lost):
                (height, width), (rows, columns) = layout(header(plane))
                row, column = divmod(int(lost[0]) % (rows * columns), columns)
                place = f"level {level} is lost from x={column * width}, y={row * height}"
                raise UnsuitableError(f"{problem}: {place}. {remedy}")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    if int.from_bytes(pointer, "little" if tiff.byteorder == "<" else "big") >= size:
        raise UnsuitableError(f"{problem}: the images after number {len(tiff.pages)} are lost. {remedy}")
    if isinstance(last := tiff.pages[-1], TiffPage) and not last.tags:
        raise UnsuitableError(f"the file is cut off by zeros, at byte {last.offset:,} or before. {remedy}")
