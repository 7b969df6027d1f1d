"""Writes a compressed, sharded OME-Zarr pyramid, one shard at a time."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from nucleiflow.core.boxes import blocks, overlap, scaled, within
from nucleiflow.core.grid import Box

CHUNK_PX, SHARD_PX = 512, 4096


def level_count(shape: tuple[int, int]) -> int:
    """The levels of an image of `shape`: enough halvings to reach one chunk, and at least one."""
    return 1 + max(1, ((max(shape) - 1) // CHUNK_PX).bit_length())


def write_pyramid(
    group: zarr.Group,
    shape: tuple[int, int],
    shards: list[Box],
    read: Callable[[Box], np.ndarray],
    fill: np.generic,
) -> None:
    """Writes an image and its halvings as the arrays 0, 1, 2 and so on.

    Args:
        group: Where the arrays go.
        shape: The height and width of the finest level.
        shards: The boxes of that level that hold anything, on the grid of `SHARD_PX`.
        read: Gives a box's (y, x, channel) uint8 pixels, or its (y, x) labels.
        fill: The value outside the shards. It is uint8 for pixels, and of the labels' type otherwise.
    """
    is_rgb = fill.dtype == np.uint8
    channels = (3,) * is_rgb
    frame, finer = Box(0, 0, *shape), None
    for level in range(level_count(shape)):
        array = group.create_array(
            str(level),
            shape=(*channels, *frame.shape),
            dtype=fill.dtype,
            chunks=(*channels, CHUNK_PX, CHUNK_PX),
            shards=(*channels, SHARD_PX, SHARD_PX),
            compressors=ZstdCodec(level=1),
            fill_value=fill,
            dimension_names=list("cyx" if is_rgb else "yx"),
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        for shard in shards:
            if finer is None:
                pixels = np.moveaxis(read(shard), 2, 0) if is_rgb else read(shard)
            else:
                pixels = _halved(finer, shard)
            array[(..., *shard.slices)] = pixels
        frame, finer = scaled(frame, 0.5), array
        halves = [scaled(shard, 0.5) for shard in shards]
        shards = [
            box for box in blocks(frame, SHARD_PX) if any(min(overlap(box, h).shape) > 0 for h in halves)
        ]


def _halved(finer: Any, shard: Box) -> np.ndarray:
    out = np.empty((*finer.shape[:-2], *shard.shape), finer.dtype)
    for part in blocks(shard, SHARD_PX // 4):
        pixels = finer[(..., *scaled(part, 2).slices)]
        if pixels.ndim == 2:  # labels cannot be averaged
            out[within(part, shard)] = pixels[::2, ::2]
            continue
        even = np.pad(pixels, [(0, 0), *((0, side % 2) for side in pixels.shape[1:])], "edge")
        for plane, target in zip(even, out, strict=True):
            target[within(part, shard)] = cv2.resize(plane, part.shape[::-1], interpolation=cv2.INTER_AREA)
    return out
