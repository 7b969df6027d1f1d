"""TIFF, OME-TIFF and Aperio files, decoded tile by tile: OpenSlide's pixels, several times as fast."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from nucleiflow.slides.blame import BrokenFileError, VariantError, is_damage, unchecked_fields
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.source import (
    Level,
    Source,
    UnsuitableError,
    require_rgb,
    require_size,
    to_8_bit,
    to_um,
)

MAGIC = (b"II*", b"II+", b"MM\0")
APERIO_JPEG_2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
RAW_STRIP_ROWS = 64

_NOT_THE_SCAN = re.compile(r"\b(label|macro|overview|thumbnail)( image)?$", re.IGNORECASE)
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# Aperio leaves the colour space out of its JPEG tiles. This marker says that they are RGB, not YCbCr.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"

Plane = TiffPage | TiffFrame

# tifffile's warnings quote header fields, which may name a patient. Real faults raise errors anyway.
logging.getLogger("tifffile").disabled = True


def open_tiff(path: Path, allow_cut_off: bool, *, is_aperio: bool) -> Source | None:
    """The largest scan in a TIFF.

    Args:
        path: The file.
        allow_cut_off: Whether to open a file that ends before its last tile.
        is_aperio: Whether OpenSlide takes it for Aperio's. Bio-Formats uses the same code for JPEG 2000.

    Returns:
        None for JPEG 2000 from Aperio, which OpenSlide should decode.
    """
    tiff = _open(path)
    try:
        if not tiff.pages:
            raise UnsuitableError(
                f"the file is cut off at byte {tiff.filehandle.size:,}, before its tile list. Copy it again."
            )
        _require_numbers(tiff.pages.first)
        require_size((tiff.pages.first.imagelength, tiff.pages.first.imagewidth), (1, 1))
        for series in tiff.series:
            _require_numbers(series.keyframe)
        scans = [s for s in tiff.series if not _NOT_THE_SCAN.search(s.name)] or tiff.series
        scan = max(scans, key=lambda series: series.keyframe.imagelength * series.keyframe.imagewidth)
        pyramid = _pyramid(tiff, scan)
        if not allow_cut_off:
            _require_whole(tiff, pyramid)
        if is_aperio and scan.keyframe.compression in APERIO_JPEG_2000:
            tiff.close()
            return None
        _require_decodable(scan.keyframe)
        mpp = _pixel_size(tiff, scan)
        others = sum(s is not scan and _pixel_size(tiff, s) == mpp for s in scans) if tiff.is_ome else 0
        levels = narrowed([_level(planes) for planes in pyramid], only_if_dark=True)
        return Source(levels, mpp, tiff.close, other_scenes=others)
    except BaseException:
        tiff.close()
        raise


def _open(path: Path) -> TiffFile:
    tiff = TiffFile(path)
    if not (tiff.pages and tiff.is_imagej and _is_from_bio_formats(tiff)):
        return tiff
    # Bio-Formats tells ImageJ of three channels, though one page holds all the colours.
    try:
        _planes(tiff.series[0])
    except Exception as error:
        tiff.close()
        if not is_damage(error):
            raise
        return TiffFile(path, is_imagej=False)
    return tiff


def _is_from_bio_formats(tiff: TiffFile) -> bool:
    return "Bio-Formats" in str(tiff.pages.first.software)


def _require_numbers(page: TiffPage) -> None:
    """tifffile passes on whatever a broken tag holds."""
    sizes = [page.imagelength, page.imagewidth, page.samplesperpixel, page.tilelength, page.tilewidth]
    if not all(isinstance(size, int) for size in [*sizes, page.rowsperstrip]):
        raise BrokenFileError("a size is not a number")


def _require_decodable(page: TiffPage) -> None:
    if not isinstance(page.compression, int):
        raise BrokenFileError("its compression is not a number")
    try:
        TIFF.DECOMPRESSORS[page.compression]
    except KeyError as error:
        if isinstance(error.__cause__, ImportError):
            raise error.__cause__ from None
        raise VariantError(
            f"TIFF compression {getattr(page.compression, 'name', page.compression)}"
        ) from None


def _pyramid(tiff: TiffFile, scan: TiffPageSeries) -> list[list[Plane]]:
    """For each level, its one page or a page for each channel."""
    pyramid = [_planes(level) for level in scan.levels]
    if len(pyramid[0]) > 1 or tiff.is_ome or scan.keyframe.subifds:
        return pyramid
    # Tiled pages of the scan's proportions are its levels, whatever the steps between them.
    # Labels, macro images and thumbnails come in strips, or say what they are.
    height, width = scan.keyframe.imagelength, scan.keyframe.imagewidth
    pyramid = pyramid[:1]
    for page in sorted((page.aspage() for page in tiff.pages), key=lambda page: -page.imagewidth):
        if (
            page.is_tiled
            and page.samplesperpixel >= 3
            and page.imagewidth < _header(pyramid[-1][0]).imagewidth
            and abs(page.imagelength - height * page.imagewidth / width) <= 1 + height / width
            and not re.search(r"^(label|macro)\b", page.description, re.IGNORECASE | re.MULTILINE)
        ):
            pyramid.append([page])
    return pyramid


def _planes(series: TiffPageSeries) -> list[Plane]:
    """The pages of one colour image: of a stack, the middle plane."""
    stack = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    grey = series.keyframe.samplesperpixel == 1
    colour_axis = next((axis for axis in stack if axis in "CQI" and grey), None)
    choice = tuple(slice(None) if axis == colour_axis else size // 2 for axis, size in stack.items())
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


def _require_whole(tiff: TiffFile, pyramid: list[list[Plane]]) -> None:
    size = tiff.filehandle.size
    problem = f"the file is cut off at byte {size:,}"
    remedy = "Copy it again, or set slide.damaged_areas=skip to analyse what is there."
    for level, planes in enumerate(pyramid):
        for plane in planes:
            with unchecked_fields():
                lost = np.flatnonzero(np.add(plane.dataoffsets, plane.databytecounts) > size)
            if len(lost):
                (height, width), (rows, columns) = _layout(_header(plane))
                row, column = divmod(int(lost[0]) % (rows * columns), columns)
                place = f"level {level} is lost from x={column * width}, y={row * height}"
                raise UnsuitableError(f"{problem}: {place}. {remedy}")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    if int.from_bytes(pointer, "little" if tiff.byteorder == "<" else "big") >= size:
        raise UnsuitableError(f"{problem}: the images after number {len(tiff.pages)} are lost. {remedy}")


def _header(plane: Plane) -> Any:
    """The page whose tags describe a plane: the frames of a stack share one."""
    return plane.keyframe


def _layout(page: TiffPage) -> tuple[tuple[int, int], tuple[int, int]]:
    """The shape of a tile or strip, and how many of them lie down and across."""
    height, width = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    if not all(
        isinstance(size, int) and size > 0 for size in (height, width, page.imagelength, page.imagewidth)
    ):
        raise BrokenFileError("a size is not a positive number")
    return (height, width), (-(-page.imagelength // height), -(-page.imagewidth // width))


def _level(planes: Sequence[Plane]) -> Level:
    page = _header(planes[0])
    shape = page.imagelength, page.imagewidth
    require_rgb(
        3 if page.photometric == PHOTOMETRIC.PALETTE else len(planes) * page.samplesperpixel, page.dtype
    )
    colours = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISBLACK)
    jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG2000)
    if page.photometric not in colours and not (jpeg and page.photometric == PHOTOMETRIC.YCBCR):
        with unchecked_fields():
            raise UnsuitableError(
                f"its colour space is {PHOTOMETRIC(page.photometric).name}. Export it as RGB."
            )
    # Uncompressed images often come as a single strip, too large to read at once.
    raw = page.is_contiguous and not page.is_tiled and page.predictor == 1
    tile_shape = (RAW_STRIP_ROWS, page.imagewidth) if raw else _layout(page)[0]
    require_size(shape, tile_shape)
    read = _raw_strip if raw else partial(_segment, decoder=_decoder(page))
    is_16_bit = page.bitspersample == 16 and page.photometric != PHOTOMETRIC.PALETTE

    def decode(row: int, column: int) -> np.ndarray | None:
        parts = [read(plane, sample, row, column) for plane in planes for sample in range(page.shaped[0])]
        present = [part for part in parts if part is not None]
        if len(present) < len(parts):
            return None
        if len({part.shape for part in present}) > 1:
            raise BrokenFileError("its colour planes differ in size")
        pixels = np.dstack(present) if len(present) > 1 else present[0]
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            with unchecked_fields():
                return to_8_bit(page.colormap.T[pixels[..., 0]], 16)
        has_alpha = page.extrasamples and page.extrasamples[0] != 0
        pixels = pixels if has_alpha else pixels[..., :3]
        return pixels if is_16_bit else to_8_bit(pixels, page.bitspersample)

    return Level(shape, tile_shape, decode, is_16_bit)


def _decoder(page: TiffPage) -> Callable[[bytes, int, bytes | None], np.ndarray]:
    """What turns a tile or strip, with its index and the JPEG tables, into pixels."""
    is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
    if is_jpeg and page.shaped[-1] == 3:
        return partial(_decode_jpeg, _RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b"", "RGB")
    # Bio-Formats tags its planes of red, green and blue as subsampled YCbCr.
    if is_jpeg and page.shaped[0] == 3 and page.is_subsampled and _is_from_bio_formats(page.parent):
        return partial(_decode_jpeg, b"", "GRAY")
    return partial(_decode_with, page.decode)


def _decode_jpeg(marker: bytes, colours: str, data: bytes, index: int, tables: bytes | None) -> np.ndarray:
    with unchecked_fields():
        stream = data[:2] + marker + (tables or b"")[2:-2] + data[2:]
    # Strict, because libjpeg only warns of corrupt data, and makes up pixels.
    return simplejpeg.decode_jpeg(stream, colours, strict=True)


def _decode_with(decode: Any, data: bytes, index: int, tables: bytes | None) -> np.ndarray:
    try:
        return decode(data, index, jpegtables=tables)[0][0]
    except NotImplementedError as error:
        raise VariantError(str(error)) from error


def _segment(plane: Plane, sample: int, row: int, column: int, decoder: Any) -> np.ndarray | None:
    page = _header(plane)
    rows, columns = _layout(page)[1]
    index = (sample * rows + row) * columns + column
    with unchecked_fields():
        if not (count := plane.databytecounts[index]):
            return None
        start = plane.dataoffsets[index]
    return decoder(_read(plane, start, count), index, plane.jpegtables)


def _raw_strip(plane: Plane, sample: int, row: int, column: int) -> np.ndarray | None:
    page = _header(plane)
    height, width, samples = page.shaped[-3:]
    dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
    line_bytes, top = width * samples * dtype.itemsize, row * RAW_STRIP_ROWS
    start = plane.dataoffsets[0] + (sample * height + top) * line_bytes
    data = _read(plane, start, min(RAW_STRIP_ROWS, height - top) * line_bytes)
    return np.frombuffer(data, dtype).reshape(-1, width, samples)


def _read(plane: Plane, start: int, count: int) -> bytes:
    file = plane.parent.filehandle
    if not all(isinstance(number, Integral) and number >= 0 for number in (start, count)):
        raise BrokenFileError("its place in the file is not a number")
    if start + count > file.size:
        raise BrokenFileError("it lies past the end of the file")
    return os.pread(file.fileno(), count, start)


@unchecked_fields()
def _pixel_size(tiff: TiffFile, scan: TiffPageSeries) -> tuple[float | None, float | None]:
    page = scan.keyframe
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
