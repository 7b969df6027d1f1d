"""PNG, JPEG, JPEG 2000 and BMP fields."""

import io
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, Image, Jpeg2KImagePlugin, JpegImagePlugin, PngImagePlugin

from nucleiflow.slides.colour_profile import in_srgb
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.jpeg import JpegDecoder
from nucleiflow.slides.source import Level, Source, UnsuitableError, require_rgb, require_size, to_um
from nucleiflow.slides.zero_runs import require_whole_jpeg_2000

# Image.open would apply Pillow's own size limit, with its own message.
_READERS: dict[bytes, Any] = {
    b"\x89PN": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.jpeg_factory,
    b"\0\0\0\x0cjP  ": Jpeg2KImagePlugin.Jpeg2KImageFile,
    b"\xff\x4f\xff\x51": Jpeg2KImagePlugin.Jpeg2KImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
MAGIC = tuple(_READERS)

_MAX_KEPT_PX = 10_000_000
_PNG_DEPTH_AT = 24
_MP_ENTRIES = 0xB002


def open_picture(path: Path, start: bytes) -> Source:
    """The picture at `path` as one tile. `start` is its first 32 bytes, which begin with one of `MAGIC`."""
    reader = next(reader for magic, reader in _READERS.items() if start.startswith(magic))
    with reader(path) as header:
        kind, shape, dpi = header.format, (header.height, header.width), header.info.get("dpi", (0, 0))
        mode, profile = header.mode, header.info.get("icc_profile")
        other_scenes = _other_frames(header)
    require_size(shape, shape)
    require_rgb(1 if Image.getmodebase(mode) == "L" else 3, np.dtype(np.uint8))
    if kind == "JPEG2000" and mode not in ("RGB", "RGBA"):
        raise UnsuitableError(f"its colour space is {mode}. Export it as RGB.")

    def decode(row: int, column: int) -> np.ndarray:
        if shape[0] * shape[1] > _MAX_KEPT_PX:
            return _decode(kind, path.read_bytes())
        return _decode_or_recall(kind, path.read_bytes()).copy()

    if kind == "JPEG2000":
        is_16_bit = _jpeg_2000_bits(path) > 8
    else:
        is_16_bit = kind == "PNG" and start[_PNG_DEPTH_AT] == 16
    mpp_x, mpp_y = (to_um(dots and 1 / dots, "inch") for dots in dpi)
    levels = narrowed([Level(shape, shape, decode, is_16_bit)])
    return Source(in_srgb(levels, profile), (mpp_y, mpp_x), other_scenes=other_scenes)


def _decode(kind: str, stream: bytes) -> np.ndarray:
    if kind in ("JPEG", "MPO"):
        return JpegDecoder(None, lambda: stream)(stream)
    if kind == "PNG":
        return imagecodecs.png_decode(stream)
    if kind == "JPEG2000":
        require_whole_jpeg_2000(stream)
        return imagecodecs.jpeg2k_decode(stream)
    return np.asarray(BmpImagePlugin.BmpImageFile(io.BytesIO(stream)).convert("RGB"))


_decode_or_recall = lru_cache(maxsize=1)(_decode)  # Four stages open each field in turn.


def _other_frames(picture: Any) -> int:
    """How many more pictures an animated PNG or an MPO file holds. Previews and grey maps do not count."""
    if picture.format != "MPO":
        return getattr(picture, "n_frames", 1) - 1
    count = 0
    for number, entry in enumerate(picture.mpinfo[_MP_ENTRIES][1:], 1):
        with suppress(SyntaxError, ValueError):  # Editors keep the list, but drop the pictures.
            picture.seek(number)
            count += picture.mode == "RGB" and "Thumbnail" not in entry["Attribute"]["MPType"]
    return count


def _jpeg_2000_bits(path: Path) -> int:
    """Pillow does not tell the depth of a colour image."""
    with path.open("rb") as file:
        start = file.read(4096)
    box = start.find(b"ihdr") if start.startswith(b"\0") else -1
    stated = start[box + 14 if box >= 0 else 42]  # in the image header box, or a bare stream's size marker
    bits, is_signed = (stated & 0x7F) + 1, stated >> 7
    if is_signed or not 8 <= bits <= 16:
        raise UnsuitableError("its pixels are not unsigned and of 8 to 16 bits. Export it as 8-bit RGB.")
    return bits
