"""PNG and JPEG fields."""

from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin, PngImagePlugin

from nucleiflow.slides.source import Level, Source, require_rgb, require_size, to_8_bit, to_um

# Image.open would apply Pillow's own size limit, with its own message.
READERS = {b"\x89PN": PngImagePlugin.PngImageFile, b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile}


def open_picture(path: Path, magic: bytes) -> Source:
    """The picture at `path` as one tile. `magic` is its first three bytes, a key of `READERS`."""
    with READERS[magic](path) as header:
        shape, dpi = (header.height, header.width), header.info.get("dpi", (0, 0))
    require_size(shape, shape)
    require_rgb(1 if Image.getmodebase(header.mode) == "L" else 3, np.dtype(np.uint8))

    def decode(row: int, column: int) -> np.ndarray:
        if header.format == "JPEG":
            return simplejpeg.decode_jpeg(path.read_bytes(), strict=True)
        return to_8_bit(imagecodecs.png_decode(path.read_bytes()), 16)

    mpp_x, mpp_y = (to_um(dots and 1 / dots, "inch") for dots in dpi)
    return Source([Level(shape, shape, decode)], (mpp_y, mpp_x))
