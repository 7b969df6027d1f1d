"""The images and label images that `nucleiflow roi rank` is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import InputError

MAX_SIDE_PX = 4096


def read_grey(path: Path) -> np.ndarray:
    """The image at `path`, as uint8 grey."""
    with _opened(path) as image:
        if image.mode.startswith(("I", "F")):
            raise InputError(f"{path} has more than 8 bits a channel. Save it as 8-bit grey or RGB.")
        return np.array(image.convert("L"))


def read_labels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The label image at `path`, which must be of `shape`. Each value, or each colour, is a label."""
    with _opened(path) as image:
        if image.size[::-1] != shape:
            raise InputError(
                f"{path} has {image.width} x {image.height} pixels. "
                f"Give labels of the image's size, {shape[1]} x {shape[0]}."
            )
        if len(image.getbands()) == 1:
            return np.array(image)
        return np.array(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], np.int32)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        require_regular_file(path)
        with Image.open(path) as image:
            if image.width * image.height > MAX_SIDE_PX**2:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_SIDE_PX} x {MAX_SIDE_PX} pixels. Crop a field of it."
        ) from None
    except (OSError, SyntaxError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as PNG or TIFF.") from error
