"""Lossless archives of outlines and of the pixels inside them. See docs/roi.md."""

import io
import mmap
import os
from pathlib import Path

import numpy as np

from nucleiflow.core.arrays import checked_labels
from nucleiflow.core.grid import Box
from nucleiflow.core.masks import MAX_SPARE_PIXELS, Masks
from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import InputError
from nucleiflow.roi.layers import Description, Layer
from nucleiflow.roi.reader import MAX_PIXELS, Archive, Damage, DamagedError, Roi, UnknownIdError, blank_image
from nucleiflow.roi.writer import ArchiveWriter, cut_into_parts

__all__ = ["Archive", "Damage", "DamagedError", "Layer", "Roi", "UnknownIdError", "decode", "encode", "open"]


def encode(image: np.ndarray | None, labels: np.ndarray | None = None) -> bytes:
    """An archive of every label's outline, and of the image's pixels wherever the label is not 0.

    Args:
        image: uint8, grey (height, width) or RGB (height, width, 3). With None, only outlines are kept.
        labels: Non-negative integers (height, width). With None, the whole image is kept, as label 1.
    """
    image = None if image is None else _checked_image(np.asarray(image))
    if labels is None and image is not None:
        labels = np.ones(image.shape[:2], np.uint8)
    labels = checked_labels(np.asarray(labels), None if image is None else image.shape[:2], allow_mask=True)
    description = Description(
        height=labels.shape[0],
        width=labels.shape[1],
        channels=0 if image is None else 3 if image.ndim == 3 else 1,
        label_type=labels.dtype.name,
    )
    parts, file = cut_into_parts(*Masks.from_labels(labels)), io.BytesIO()
    writer, read = ArchiveWriter(file), None if image is None else lambda box: image[box.slices]
    writer.begin(Layer.NUCLEI, description, parts, read)
    writer.add(parts, read)
    writer.finish()
    return file.getvalue()


def decode(data: bytes, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray | None, np.ndarray]:
    """The image and the labels that were encoded.

    Args:
        data: From `encode`.
        max_pixels: A larger image is refused, so that a few bytes cannot ask for all of memory.

    Returns:
        The image, exact where labelled and 0 elsewhere, or None if only outlines were kept; and the
        labels, with their ids and dtype.

    Raises:
        DamagedError: On any damage. `open` still reads what is intact.
    """
    archive = open(data)
    if damage := archive.verify():
        raise DamagedError(archive.name, damage[0])
    description = archive.description()
    whole = Box(0, 0, description.height, description.width)
    if whole.bottom * whole.right > max_pixels:
        raise InputError(
            f"The archive's image has {whole.right} x {whole.bottom} pixels, more than {max_pixels:,}. "
            "Fetch nuclei one by one with nucleiflow.roi.open, or raise max_pixels."
        )
    labels, image = (
        np.zeros(whole.shape, description.label_type),
        blank_image(whole.shape, description.channels),
    )
    boxed = masked = 0
    for block in archive.blocks(Layer.NUCLEI):
        # Shapes may overlap in a forged file, so a few bytes could otherwise take hours to draw.
        boxed, masked = boxed + block.masks.pixels.size, masked + int(np.count_nonzero(block.masks.pixels))
        if boxed > MAX_SPARE_PIXELS + 4 * labels.size or masked > 2 * labels.size:
            raise DamagedError(archive.name, Damage(Layer.NUCLEI, range(0), "they overlap"))
        for row, label in enumerate(block.ids.astype(labels.dtype)):
            archive.paint(Layer.NUCLEI, block, row, whole, labels, label, image)
    return image, labels


def open(source: str | os.PathLike[str] | bytes) -> Archive:
    """Opens `source`, a file or the bytes from `encode`, to fetch single nuclei and regions by id."""
    if not isinstance(source, str | os.PathLike):
        return Archive(bytes(source), "The archive")
    try:
        require_regular_file(Path(source))
        with Path(source).open("rb") as file:
            empty = not os.fstat(file.fileno()).st_size
            return Archive(
                b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), str(source)
            )
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}. Give a rois.nfroi file.") from error


def _checked_image(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in [(), (3,)]:
        raise InputError(
            f"The image is {image.dtype} of shape {image.shape}. "
            "Give uint8 of shape (height, width) or (height, width, 3)."
        )
    return image
