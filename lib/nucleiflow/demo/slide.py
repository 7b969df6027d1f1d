"""Saves drawings as a scanner would."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from nucleiflow.demo.field import draw_field
from nucleiflow.demo.layout import draw_layout

TILE_PX = 256


def write_slide(
    path: Path, shape: tuple[int, int] = (768, 1024), mpp: float = 0.5, seed: int = 0, **look: Any
) -> np.ndarray:
    """Draws a fragment of tissue on glass, and saves it as a slide.

    Args:
        path: The file to write.
        shape: Height and width, in pixels.
        mpp: Micrometres per pixel.
        seed: The same seed gives the same slide.
        **look: Goes to `draw_field`.

    Returns:
        The nuclei's centroids, as rows of x and y in level-0 pixels.
    """
    look.setdefault("tissue", draw_layout(shape, mpp, seed, margin=0.08))
    rgb, labels = draw_field(shape, mpp, seed, **look)
    save_slide(path, rgb, mpp)
    rows, columns = np.nonzero(labels)
    owners = labels[rows, columns] - 1
    return np.stack([np.bincount(owners, axis + 0.5) / np.bincount(owners) for axis in (columns, rows)], 1)


def save_slide(path: Path, rgb: np.ndarray, mpp: float, *, compression: str | None = "jpeg") -> None:
    """Saves an image as a tiled Aperio-style pyramid that OpenSlide reads.

    Args:
        path: The file to write.
        rgb: The uint8 pixels of level 0.
        mpp: The micrometres per pixel that the header states.
        compression: One of tifffile's, or None.
    """
    height, width = rgb.shape[:2]
    header = f"Aperio Image Library v12.0.0\n{width}x{height} ({TILE_PX}x{TILE_PX})|MPP = {mpp}"
    level = Image.fromarray(rgb)
    with tifffile.TiffWriter(path) as tiff:
        while True:
            tiff.write(
                np.asarray(level),
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression=compression,
                compressionargs={"level": 88} if compression == "jpeg" else None,
                description=header,
                metadata=None,
                maxworkers=1,
            )
            if max(level.size) <= 2 * TILE_PX:
                break
            level = level.reduce(4)
