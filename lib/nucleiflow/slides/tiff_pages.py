"""The pages of a TIFF as levels, decoded tile by tile: OpenSlide's pixels, several times as fast."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile, TiffFrame, TiffPage

from nucleiflow.slides.blame import BrokenFileError, VariantError, unchecked_fields
from nucleiflow.slides.jpeg import JpegDecoder, decode_strictly, with_tables
from nucleiflow.slides.source import Level, UnsuitableError, require_rgb, require_size, to_8_bit
from nucleiflow.slides.zero_runs import (
    require_whole_jpeg_2000,
    require_whole_jpeg_xr,
    require_whole_lzw,
    require_whole_webp,
)

APERIO_JPEG_2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
RAW_STRIP_ROWS = 64

_STREAM_CHECKS = {
    **dict.fromkeys([COMPRESSION.LZW, COMPRESSION.PACKBITS], require_whole_lzw),
    **dict.fromkeys([COMPRESSION.JPEGXR, COMPRESSION.JPEGXR_NDPI], require_whole_jpeg_xr),
    COMPRESSION.WEBP: require_whole_webp,
    **dict.fromkeys(
        [*APERIO_JPEG_2000, COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY], require_whole_jpeg_2000
    ),
}

Plane = TiffPage | TiffFrame


def is_from_bio_formats(tiff: TiffFile) -> bool:
    """Whether Bio-Formats wrote `tiff`. Some of its tags then mean something else."""
    return "Bio-Formats" in str(tiff.pages.first.software)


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


def header(plane: Plane) -> Any:
    """The page whose tags describe `plane`: the frames of a stack share one."""
    return plane.keyframe


def layout(page: TiffPage) -> tuple[tuple[int, int], tuple[int, int]]:
    """The shape of a tile or strip of `page`, and how many of them lie down and across."""
    height, width = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    if not all(
        isinstance(size, int) and size > 0 for size in (height, width, page.imagelength, page.imagewidth)
    ):
        raise BrokenFileError("a size is not a positive number")
    return (height, width), (-(-page.imagelength // height), -(-page.imagewidth // width))


def as_level(planes: Sequence[Plane], *, is_alone: bool = False) -> Level:
    """One colour image.

    Args:
        planes: Its one page, or a page for each channel.
        is_alone: Whether it has no other level, which could tell a lost tile from an unscanned one.
    """
    page = header(planes[0])
    _require_decodable(page)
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
    tile_shape = (RAW_STRIP_ROWS, page.imagewidth) if raw else layout(page)[0]
    require_size(shape, tile_shape)
    read = _raw_strip if raw else partial(_segment, decoder=_decoder(page))
    is_16_bit = page.bitspersample == 16 and page.photometric != PHOTOMETRIC.PALETTE

    dropped = cache(partial(_dropped_segments, planes))

    def decode(row: int, column: int) -> np.ndarray | None:
        parts = [read(plane, sample, row, column) for plane in planes for sample in range(page.shaped[0])]
        if all(part is None for part in parts):
            if is_alone and dropped()[row, column]:
                raise BrokenFileError("its length is given as 0")
            return None
        # A missing colour is zeros, as in a file that was not copied whole.
        blank = np.zeros_like(next(part for part in parts if part is not None)) if len(parts) > 1 else None
        present: list[Any] = [blank if part is None else part for part in parts]
        if len({part.shape for part in present}) > 1:
            raise BrokenFileError("its colour planes differ in size")
        pixels = np.dstack(present) if len(present) > 1 else present[0]
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            with unchecked_fields():
                return to_8_bit(page.colormap.T[pixels[..., 0]], 16)
        has_alpha = page.extrasamples and page.extrasamples[0] != 0
        pixels = pixels if has_alpha else pixels[..., :3]
        return pixels if is_16_bit else to_8_bit(pixels, page.bitspersample)

    return Level(
        shape,
        tile_shape,
        decode,
        is_16_bit,
        is_planar=len(planes) * page.shaped[0] > 1,
        blanks_when_lost=page.compression == COMPRESSION.NONE and bool(np.all(page.databytecounts)),
        stored=None if raw else partial(stored_segments, planes),
    )


def stored_segments(planes: Sequence[Plane]) -> np.ndarray:
    """Which tiles or strips any of `planes` holds: a bool for each row and column."""
    with unchecked_fields():
        counts = np.array([plane.databytecounts for plane in planes])
        return counts.reshape(-1, *layout(header(planes[0]))[1]).max(axis=0) > 0


def _dropped_segments(planes: Sequence[Plane]) -> np.ndarray:
    """Which empty ones were not meant to be: any strip, and a tile whose bytes are still in the file."""
    empty, page = ~stored_segments(planes), header(planes[0])
    if not page.is_tiled:
        return empty
    with unchecked_fields():
        starts, counts = np.array(planes[0].dataoffsets), np.array(planes[0].databytecounts)
        # A writer that leaves a tile out gives it no place, or that of the tile before or after it.
        is_placed = (starts > 0) & ~np.isin(starts, starts[counts > 0])
        is_placed &= ~np.isin(starts, (starts + counts)[counts > 0]) | (np.diff(starts, append=0) > 16)
        return empty & is_placed[: empty.size].reshape(empty.shape)


def _decoder(page: TiffPage) -> Callable[[bytes, int, bytes | None], np.ndarray]:
    """What turns a tile or strip, with its index and the JPEG tables, into pixels."""
    is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
    if is_jpeg and page.shaped[-1] == 3:
        decode = JpegDecoder(page.photometric == PHOTOMETRIC.RGB, partial(_longest_jpeg, page))
        return lambda data, _, tables: decode(with_tables(data, tables))
    # Bio-Formats tags its planes of red, green and blue as subsampled YCbCr.
    is_rgb_plane = page.photometric != PHOTOMETRIC.YCBCR or is_from_bio_formats(page.parent)
    if is_jpeg and page.shaped[-1] == 1 and is_rgb_plane:
        return lambda data, _, tables: decode_strictly(with_tables(data, tables), "GRAY")
    return partial(_decode_with, page.decode)


def _longest_jpeg(page: TiffPage) -> bytes:
    with unchecked_fields():
        index = int(np.argmax(page.databytecounts))
    return with_tables(stream_at(page, index), page.jpegtables)


def _decode_with(decode: Any, data: bytes, index: int, tables: bytes | None) -> np.ndarray:
    try:
        return decode(data, index, jpegtables=tables)[0][0]
    except NotImplementedError as error:
        raise VariantError(str(error)) from error


def _segment(plane: Plane, sample: int, row: int, column: int, decoder: Any) -> np.ndarray | None:
    page = header(plane)
    rows, columns = layout(page)[1]
    index = (sample * rows + row) * columns + column
    if not (data := stream_at(plane, index)):
        return None
    if check := _STREAM_CHECKS.get(page.compression):
        check(data)
    return decoder(data, index, plane.jpegtables)


def stream_at(plane: Plane, index: int) -> bytes:
    """The bytes of the tile or strip `index` of `plane`; none if it is left out."""
    with unchecked_fields():
        start, count = plane.dataoffsets[index], plane.databytecounts[index]
    if count and not start:
        raise BrokenFileError("its place in the file is given as 0")
    return _read(plane, start, count) if count else b""


def _raw_strip(plane: Plane, sample: int, row: int, column: int) -> np.ndarray | None:
    page = header(plane)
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
