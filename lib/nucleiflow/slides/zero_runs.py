"""Zeroed bytes in streams that have no checksum, and would decode to a wrong picture without an error."""

from nucleiflow.slides.blame import BrokenFileError

_ZERO_RUN = bytes(2 << 10)  # half a disk sector; flat areas code as runs of up to about 400
_SHORT_ZERO_RUN = bytes(256)  # LZW, PackBits and JPEG 2000 never code anything as this
_JPEG_2000_DATA, _JPEG_2000_END = b"\xff\x90\x00\x0a", b"\xff\xd9"


def require_whole_lzw(stream: bytes) -> None:
    """Raises BrokenFileError if part of an LZW or PackBits `stream` is zeroed. Its end may be padded."""
    if _SHORT_ZERO_RUN in stream:
        _require(_SHORT_ZERO_RUN not in stream.rstrip(b"\0"))


def require_whole_jpeg_xr(stream: bytes) -> None:
    """Raises BrokenFileError if part of a JPEG XR `stream` is zeroed."""
    _require(_ZERO_RUN not in stream)


def require_whole_webp(stream: bytes) -> None:
    """Raises BrokenFileError if part of a lossy WebP `stream` is zeroed. A lossless one may be all zeros."""
    _require(stream[12:16] != b"VP8 " or _ZERO_RUN not in stream)


def require_whole_jpeg_2000(stream: bytes) -> None:
    """Raises BrokenFileError if part of a JPEG 2000 `stream` is zeroed. Its metadata may hold zeros."""
    start = max(0, stream.find(_JPEG_2000_DATA))
    zeros = stream.find(_SHORT_ZERO_RUN, start)
    _require(zeros < 0 or stream.find(_JPEG_2000_END, start, zeros) >= 0)


def _require(is_whole: bool) -> None:
    if not is_whole:
        raise BrokenFileError("part of it is filled with zeros")
