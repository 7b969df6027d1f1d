"""A Zarr array as a level. Zarr reads a chunk that has no file as filled, so the files are looked for too."""

import os
import re
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Box
from nucleiflow.slides.source import Level, require_rgb, require_size

MIN_TILE_PX = 512  # smaller chunks are read several at a time


def as_level(root: Path, array: Any, axes: list[str], *, is_alone: bool) -> Level:
    """One resolution: of a stack, the middle plane.

    Args:
        root: The folder of the whole store.
        array: The Zarr array.
        axes: The names of its axes, in lower case.
        is_alone: Whether the image has no other level.
    """
    sizes, chunks = dict(zip(axes, array.shape, strict=True)), dict(zip(axes, array.chunks, strict=True))
    shape = sizes["y"], sizes["x"]
    height, width = (chunks[axis] * -(-MIN_TILE_PX // chunks[axis]) for axis in "yx")
    require_size(shape, (height, width))
    require_rgb(sizes.get("c", 1), array.dtype)
    files = _Files(root, array, axes)
    if is_alone and not files.stored.all():  # Each missing chunk is then judged by the ones beside it.
        height, width = chunks["y"], chunks["x"]
    order = [[name for name in axes if name in "yxc"].index(axis) for axis in "yxc"]

    def decode(row: int, column: int) -> np.ndarray | None:
        box = level.tile_box(row, column)
        if not any(files.holds(*piece) for piece in files.pieces(box)):
            return None
        place = {"y": box.slices[0], "x": box.slices[1], "c": slice(3)}
        pixels = array[tuple(place.get(name, sizes[name] // 2) for name in axes)].transpose(order)
        return pixels if pixels.any() else None

    def absent(row: int, column: int, rgb: np.ndarray) -> np.ndarray | None:
        box, missing = level.tile_box(row, column), None
        for part, colour in files.pieces(box):
            values = rgb[within(part, box)][..., colour]
            if values[0, 0] == values[-1, -1] == values[0, -1] and not files.holds(part, colour):
                missing = np.zeros(rgb.shape, bool) if missing is None else missing
                missing[within(part, box)][..., colour] = True
        return missing

    def stored() -> np.ndarray:
        tiles = np.zeros(level.tile_counts, bool)
        for (top, left), (bottom, right) in (
            np.array([p, p + 1]) * files.shape for p in np.argwhere(files.stored)
        ):
            tiles[top // height : -(-bottom // height), left // width : -(-right // width)] = True
        return tiles

    level = Level(
        shape,
        (height, width),
        decode,
        is_16_bit=array.dtype.itemsize == 2,
        is_planar=chunks["c"] < 3,
        blanks_when_lost=True,
        stored=stored,
        absent=absent,
    )
    return level


class _Files:
    """The chunks or shards of `array`, whose store is at `root` and whose axes are named `axes`."""

    def __init__(self, root: Path, array: Any, axes: list[str]) -> None:
        self._axes, self._folder, self._key = axes, root / array.path, array.metadata.encode_chunk_key
        self._sizes = dict(zip(axes, array.shape, strict=True))
        self._sides = dict(zip(axes, array.shards or array.chunks, strict=True))
        self.shape = self._sides["y"], self._sides["x"]

    def pieces(self, box: Box) -> list[tuple[Box, int]]:
        """Each colour of each part of `box` that lies in one file."""
        return list(product(blocks(box, *self.shape), range(3)))

    def holds(self, part: Box, colour: int) -> bool:
        """Whether the file for one `colour` of `part` exists."""
        place = {"y": part.top, "x": part.left, "c": colour}
        index = tuple(place.get(axis, self._sizes[axis] // 2) // self._sides[axis] for axis in self._axes)
        return (self._folder / self._key(index)).exists()

    @cached_property
    def stored(self) -> np.ndarray:
        """Whether any colour has a file, for each row and column of files."""
        stored = np.zeros([-(-self._sizes[axis] // self._sides[axis]) for axis in "yx"], bool)
        for folder, _, names in os.walk(self._folder, followlinks=True):
            inside = folder.removeprefix(str(self._folder))
            for index in (re.findall(r"\d+", f"{inside}/{name}") for name in names):
                if len(index) == len(self._axes):
                    row, column = (int(index[self._axes.index(axis)]) for axis in "yx")
                    stored[row : row + 1, column : column + 1] = True
        return stored
