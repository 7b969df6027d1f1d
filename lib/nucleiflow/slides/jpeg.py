"""JPEG streams, whose tags, markers and component names often disagree on whether they are RGB or YCbCr."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import simplejpeg

from nucleiflow.slides.blame import BrokenFileError, is_damage, unchecked_fields

_START, _JFIF, _ADOBE, _SCAN = b"\xff\xd8", 0xE0, 0xEE, 0xDA
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB}
# With a last byte of 0 this marker says RGB, and with 1 YCbCr.
_ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"


class _Signs(NamedTuple):
    """What a stream says of its colours. True is RGB and False YCbCr; None says nothing. Surest first."""

    names: bool | None = None  # of the components, if they are R, G and B
    sampling: bool | None = None  # if it is unequal, as only chroma is subsampled
    adobe: bool | None = None
    jfif: bool | None = None
    components: int = 0


class JpegDecoder:
    """Decodes the colour streams of one image.

    Args:
        is_tagged_rgb: What the file round the streams says, if anything.
        sample: Gives the stream with the most detail. Its pixels settle what the signs leave in doubt.
    """

    def __init__(self, is_tagged_rgb: bool | None, sample: Callable[[], bytes]) -> None:
        self._tag, self._sample = is_tagged_rgb, sample
        self._last = b"", b""  # Most streams of an image have the same header.

    def __call__(self, stream: bytes) -> np.ndarray:
        """The uint8 RGB pixels of `stream`, which includes its tables."""
        header, plain = self._last
        if not (header and stream.startswith(header)):
            signs, segments, length = _read_header(stream)
            header = stream[:length]
            plain = _header(segments, is_rgb=self._is_rgb(signs)) if signs.components == 3 else header
            self._last = header, plain
        return decode_strictly(plain + memoryview(stream)[len(header) :], "RGB")

    def _is_rgb(self, signs: _Signs) -> bool:
        said = [sign for sign in (*signs[:4], self._tag) if sign is not None]
        # The tag alone is often wrong: converters copy it from the file that they were given.
        is_in_doubt = len(set(said)) > 1 or signs[:4] == (None,) * 4
        if is_in_doubt and self._seen[0] == signs:
            return self._seen[1]
        return bool(said and said[0])

    @cached_property
    def _seen(self) -> tuple[_Signs | None, bool]:
        """The sample's signs, if its pixels are plainly one or the other, and whether they are RGB."""
        try:
            signs, segments, length = _read_header(stream := self._sample())
            is_rgb = looks_rgb(decode_strictly(_header(segments, is_rgb=True) + stream[length:], "RGB"))
        except Exception as error:
            if not is_damage(error):
                raise
            return None, False
        return (None, False) if is_rgb is None else (signs, is_rgb)


def with_tables(data: bytes, tables: bytes | None) -> bytes:
    """A TIFF's tile or strip `data`, completed with the `tables` that the page's streams share."""
    with unchecked_fields():
        return data[:2] + tables[2:-2] + data[2:] if tables else data


def decode_strictly(stream: bytes, colours: str) -> np.ndarray:
    """`stream` as "RGB" or "GRAY" `colours`. libjpeg would only warn of corrupt data, and make up pixels."""
    return simplejpeg.decode_jpeg(stream, colours, strict=True)


def _header(segments: bytes, *, is_rgb: bool) -> bytes:
    return _START + _ADOBE_MARKER + bytes([not is_rgb]) + segments


def _read_header(stream: bytes) -> tuple[_Signs, bytes, int]:
    """The signs in what precedes the first scan, its segments less the colour markers, and its length."""
    if not stream.startswith(_START):
        raise BrokenFileError("it is not JPEG")
    signs, kept, at = _Signs(), [], 2
    with unchecked_fields():
        while stream[at] == 0xFF and (kind := stream[at + 1]) != _SCAN:
            if kind == 0xFF:  # a fill byte
                at += 1
                continue
            segment = stream[at : at + 2 + (stream[at + 2] << 8 | stream[at + 3])]
            at += len(segment)
            if kind == _JFIF and segment[4:9] == b"JFIF\0":
                signs = signs._replace(jfif=False)
            elif kind == _ADOBE and segment[4:9] == b"Adobe":
                signs = signs._replace(adobe=segment[15] == 0)
            else:
                kept.append(segment)
            if kind in _FRAMES:
                signs = signs._replace(
                    names=segment[10::3].upper() == b"RGB" or None,
                    sampling=False if len(set(segment[11::3])) > 1 else None,
                    components=segment[9],
                )
    return signs, b"".join(kept), at


def looks_rgb(components: np.ndarray) -> bool | None:
    """Whether the three `components` of a bright-field image are RGB rather than YCbCr. None if unclear.

    Stains darken red, green and blue together. Chroma stays near 128, and rises as they darken.
    """
    step = max(1, min(components.shape[:2]) // 64)
    values = components[::step, ::step].reshape(-1, 3)
    brightest = values[values[:, 0] >= np.quantile(values[:, 0], 0.9)].mean(axis=0)
    is_grey_chroma = np.abs(brightest[1:] - 128).max() < 48
    covariance = np.cov(values.T)
    if covariance[0, 0] < 4**2:  # bare glass
        return True if brightest.min() > 180 else False if brightest[0] > 180 and is_grey_chroma else None
    slope = covariance[0, 1:].min() / covariance[0, 0]
    return True if slope > 0.2 else False if slope < 0 and is_grey_chroma else None
