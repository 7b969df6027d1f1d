"""An archive's table of contents, read without decoding outlines or pixels."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nucleiflow.roi.layers import Layer
from nucleiflow.roi.reader import Archive

KINDS = {Layer.NUCLEI: "nucleus", Layer.CROPS: "crop", Layer.REGIONS: "region"}


class Listing(NamedTuple):
    """One shape as `roi list` prints it. Its box is in level-0 pixels."""

    kind: str
    id: int
    x_px: int
    y_px: int
    width_px: int
    height_px: int
    pixel_bytes: int
    note: str


class Total(NamedTuple):
    """One layer as `roi list --summary` prints it."""

    kind: str
    shapes: int
    outline_bytes: int
    pixel_bytes: int


def listings(archive: Archive, only_with_pixels: bool = False) -> Iterator[Listing]:
    """Each intact shape of `archive`, or with `only_with_pixels` those of layers that keep pixels."""
    for layer, kind in KINDS.items():
        for (shape_id, note), parts in groupby(
            _parts(archive, layer, only_with_pixels), lambda part: part[:2]
        ):
            _, _, tops, lefts, bottoms, rights, sizes = zip(*parts, strict=True)
            x_px, y_px = min(lefts), min(tops)
            yield Listing(
                kind, shape_id, x_px, y_px, max(rights) - x_px, max(bottoms) - y_px, sum(sizes), note
            )


def totals(archive: Archive) -> Iterator[Total]:
    """The size of each layer of `archive`. Models, headers and the index are not counted."""
    for layer, kind in KINDS.items():
        shapes = outline_bytes = pixel_bytes = 0
        last_id = None
        for block in archive.blocks(layer):
            shapes += len(set(block.ids.tolist()) - {last_id})
            outline_bytes += block.outline_bytes
            pixel_bytes += int(block.stream_offsets[-1] - block.stream_offsets[0])
            last_id = int(block.ids[-1])
        yield Total(kind, shapes, outline_bytes, pixel_bytes)


def _parts(archive: Archive, layer: Layer, only_with_pixels: bool) -> Iterator[tuple]:
    for block in archive.blocks(layer):
        if only_with_pixels and not block.model.pixels:
            return
        notes, sizes = block.model.description.notes, np.diff(block.stream_offsets).tolist()
        for shape_id, box, size in zip(block.ids.tolist(), block.boxes.tolist(), sizes, strict=True):
            yield shape_id, notes.get(shape_id, ""), *box, size
