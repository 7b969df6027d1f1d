"""Pictures and outlines in the forms that a page can hold."""

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from PIL import Image

from nucleiflow.report.page import data_uri

Colour = tuple[int, int, int]

_THUMBNAIL_PX = (96, 72)


class ScaleBar(NamedTuple):
    """A bar of a round length, to lay over a picture."""

    label: str
    percent: float  # of the picture's width

    @classmethod
    def across(cls, width_um: float) -> "ScaleBar":
        """The shortest round bar that spans an eighth of a picture `width_um` wide."""
        lengths = np.outer(10.0 ** np.arange(-1, 6), [1, 2, 5]).ravel()
        length = lengths[np.searchsorted(lengths, width_um / 8)]
        return cls(
            f"{length:g} µm" if length < 1000 else f"{length / 1000:g} mm", round(100 * length / width_um, 2)
        )


def photograph(rgb: np.ndarray, quality: int = 88) -> str:
    """The pixels `rgb` as the data URI of a JPEG of that `quality`."""
    return data_uri(_encoded(Image.fromarray(rgb), "jpeg", quality=quality), "jpeg")


def overlay(codes: np.ndarray, colours: list[Colour] | np.ndarray, opacity: float) -> str:
    """A PNG's data URI: clear where `codes` is 0, else `colours[code - 1]` at an `opacity` of 0 to 1."""
    image = Image.fromarray(codes.astype(np.uint8))
    image.putpalette(np.array([(0, 0, 0), *colours], np.uint8).tobytes())
    alphas = bytes([0, *[round(255 * opacity)] * len(colours)])
    return data_uri(_encoded(image, "png", transparency=alphas, compress_level=3), "png")


def thumbnail(rgb: np.ndarray) -> bytes:
    """`rgb` as a WebP of about a kilobyte, since the cohort's page holds one for each slide."""
    image = Image.fromarray(rgb)
    image.thumbnail(_THUMBNAIL_PX)
    return _encoded(image, "webp", quality=45)


def shrunk(image: np.ndarray, factor: float) -> np.ndarray:
    """`image` made smaller by a `factor` below 1, and else as it is."""
    size = [max(round(side * factor), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if factor < 1 else image


def svg_path(shapes: np.ndarray | list[Any], tolerance: float) -> str:
    """Path data for the rings of the polygons `shapes`, without detail finer than `tolerance`."""
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(shapes, tolerance, preserve_topology=False)))
    template = "".join("M" + " %.1f %.1f" * count for count in shapely.get_num_coordinates(rings).tolist())
    return template % tuple(shapely.get_coordinates(rings).ravel().tolist())


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    with io.BytesIO() as file:
        image.save(file, kind, **options)
        return file.getvalue()
