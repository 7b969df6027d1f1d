"""Opens an archive, fetches shapes by id, and finds damage."""

import math
import mmap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from nucleiflow.core.boxes import overlap, within
from nucleiflow.core.grid import Box
from nucleiflow.core.masks import box_starts
from nucleiflow.errors import InputError
from nucleiflow.roi.chunks import VERSION, ChunkReader, VersionError, unsealed
from nucleiflow.roi.codec.arithmetic import MalformedError
from nucleiflow.roi.layers import Block, Description, Layer, LayerModel

MAX_PIXELS = 1 << 28
"""The most that one call returns, so that a few bytes cannot ask for all of memory."""

_NOUNS = {Layer.NUCLEI: "nucleus", Layer.CROPS: "the crop of nucleus", Layer.REGIONS: "region"}


class UnknownIdError(InputError, LookupError):
    """The archive has no shape with the id that was asked for."""

    pass


class Damage(NamedTuple):
    """One fault in an archive, and the shapes that it costs."""

    layer: Layer | None  # None for the index
    ids: range  # those that cannot be read; empty if none is known to be lost
    problem: str

    def __str__(self) -> str:
        if self.layer is None:
            return self.problem
        if not self.ids:
            return f"{self.layer.name.lower()}: {self.problem}"
        first, last = self.ids[0], self.ids[-1]
        if first == last:
            return f"{_NOUNS[self.layer]} {first}: {self.problem}"
        return f"{self.layer.name.lower()} {first} to {last}: {self.problem}"


_LOST_INDEX = Damage(None, range(0), "the index is damaged or the file is cut short; later ids may be lost")


class DamagedError(InputError):
    """What was asked for cannot be trusted. The rest of the archive may still be readable.

    Args:
        name: What the message calls the archive.
        damage: The fault that was met.
    """

    def __init__(self, name: str, damage: Damage) -> None:
        super().__init__(name, damage)
        self.name, self.damage = name, damage

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.damage}. Restore it from a copy, or make it again; "
            "`nucleiflow roi verify` lists all the damage, and the rest can still be fetched by id."
        )


@dataclass(frozen=True)
class Roi:
    """A nucleus or a region, as fetched from an archive."""

    id: int
    box: Box  # where `mask` and `pixels` lie in the image
    mask: np.ndarray  # bool
    pixels: np.ndarray | None  # uint8, grey or RGB; zero where none were kept, None if none at all


class Archive:
    """Made by `nucleiflow.roi.open`. Reads only the blocks that are asked for; threads may share it.

    Args:
        data: The whole file.
        name: What messages call it.
    """

    def __init__(self, data: bytes | mmap.mmap, name: str) -> None:
        self.name = name
        try:
            self._chunks = ChunkReader(data)
        except VersionError as error:
            raise InputError(
                f"{name} has format version {error}, and this nucleiflow reads version {VERSION}. "
                "Upgrade nucleiflow."
            ) from None
        if not len(self._chunks.index):
            raise InputError(
                f"{name} is not an ROI archive, or nothing of it is left. Give a rois.nfroi file."
            )
        self._model = lru_cache(None)(self._read_model)
        self._block = lru_cache(4)(self._read_block)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the file."""
        if isinstance(self._chunks.data, mmap.mmap):
            self._chunks.data.close()

    def description(self, layer: Layer = Layer.NUCLEI) -> Description:
        """The size, channels and pixel size of the image that `layer` lies in."""
        try:
            return self._model(layer).description
        except MalformedError as error:
            raise DamagedError(self.name, Damage(layer, range(0), str(error))) from None

    def sampled(self) -> dict[int, str]:
        """The nuclei that have a crop with their surroundings, and why each was chosen."""
        return self._notes(Layer.CROPS)

    def region_names(self) -> dict[int, str]:
        """The name of each region that was kept, by id."""
        return self._notes(Layer.REGIONS)

    def ids(self, layer: Layer = Layer.NUCLEI) -> np.ndarray:
        """The ids in `layer`, ascending, without those whose outlines are damaged."""
        return np.unique(
            np.concatenate([np.empty(0, np.uint64), *(block.ids for block in self.blocks(layer))])
        )

    def nucleus(self, nucleus_id: int, *, pixels: bool = True) -> Roi:
        """One nucleus. A sampled one comes with its surroundings.

        Args:
            nucleus_id: As in nuclei.csv.
            pixels: If False, only the outline is read.
        """
        if pixels and self._has_crop(nucleus_id):
            around = self._fetch(Layer.CROPS, nucleus_id, None, pixels=True)
            outline = self._fetch(Layer.NUCLEI, nucleus_id, around.box, pixels=False)
            return Roi(nucleus_id, around.box, outline.mask, around.pixels)
        return self._fetch(Layer.NUCLEI, nucleus_id, None, pixels)

    def region(self, region_id: int, window: Box | None = None) -> Roi:
        """One annotated region.

        Args:
            region_id: As in regions.csv.
            window: The part to fetch, as (top, left, bottom, right) in level-0 pixels. By default, its box.
        """
        return self._fetch(Layer.REGIONS, region_id, window and Box(*window), pixels=True)

    def blocks(self, layer: Layer) -> Iterator[Block]:
        """The blocks of `layer` that are intact."""
        for _, *entry in self._chunks.entries(layer.block_kind).tolist():
            with suppress(DamagedError):
                yield self._block(layer, *entry)

    def paint(
        self,
        layer: Layer,
        block: Block,
        row: int,
        window: Box,
        labels: np.ndarray,
        label: int,
        image: np.ndarray | None,
    ) -> None:
        """Draws one part into arrays.

        Args:
            layer: The part's layer.
            block: Its block.
            row: Its index in that block.
            window: The box of the image that the arrays show.
            labels: Gets `label` under the part's mask.
            label: The value to draw.
            image: Gets the part's pixels, unless it is None.
        """
        box = Box(*block.boxes[row].tolist())
        common = overlap(box, window)
        if min(common.shape) <= 0:
            return
        mask, source, target = block.masks[row], within(common, box), within(common, window)
        inside = mask[source].view(bool)
        np.copyto(labels[target], labels.dtype.type(label), where=inside)
        if image is not None and block.model.pixels:
            pixels = block.model.pixels.decode(self._stream(layer, block, row), box.top, box.left, mask)
            np.copyto(np.atleast_3d(image)[target], pixels[source], where=inside[..., None])

    def verify(self) -> list[Damage]:
        """Checks every byte. An empty list means that the archive is whole."""
        damage = [] if self._chunks.index_intact else [_LOST_INDEX]
        for layer in Layer:
            for *_, offset in self._chunks.entries(layer.model_kind).tolist():
                try:
                    LayerModel.from_bytes(self._chunks.read(layer.model_kind, offset)[0])
                except (MalformedError, VersionError):
                    damage.append(Damage(layer, range(0), "one of the two copies of their model is damaged"))
            for _, *entry in self._chunks.entries(layer.block_kind).tolist():
                damage += self._verify_block(layer, entry)
        return damage

    def _has_crop(self, nucleus_id: int) -> bool:
        with suppress(MalformedError):
            return nucleus_id in self._model(Layer.CROPS).description.notes
        return False

    def _may_be_cut_off(self, layer: Layer, shape_id: int) -> bool:
        """A layer that is whole ends with the second copy of its model."""
        last_ids = self._chunks.entries(layer.block_kind)["last_id"]
        return len(self._chunks.entries(layer.model_kind)) < 2 and not (shape_id < last_ids).any()

    def _parts(self, layer: Layer, shape_id: int) -> Iterator[tuple[Block, int]]:
        entries = self._chunks.entries(layer.block_kind)
        spanning = entries[(entries["first_id"] <= shape_id) & (shape_id <= entries["last_id"])]
        for _, *entry in spanning.tolist():
            block = self._block(layer, *entry)
            yield from ((block, row) for row in np.flatnonzero(block.ids == shape_id).tolist())

    def _fetch(self, layer: Layer, shape_id: int, window: Box | None, pixels: bool) -> Roi:
        boxes = np.array([block.boxes[row] for block, row in self._parts(layer, shape_id)])
        if not self._chunks.index_intact and (not len(boxes) or self._may_be_cut_off(layer, shape_id)):
            raise DamagedError(self.name, _LOST_INDEX)
        if not len(boxes):
            raise UnknownIdError(f"{self.name} has no {_NOUNS[layer]} {shape_id}. See `nucleiflow roi list`.")
        bounds = Box(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())
        if box_starts(boxes)[-1] > math.prod(bounds.shape):
            raise DamagedError(self.name, Damage(layer, range(shape_id, shape_id + 1), "its parts overlap"))
        window = window or bounds
        height, width = window.shape
        if min(height, width) < 1 or height * width > MAX_PIXELS:
            raise InputError(
                f"{self.name}: {_NOUNS[layer]} {shape_id} cannot be fetched as {width} x {height} pixels. "
                f"Ask for a window of 1 to {MAX_PIXELS:,} pixels."
            )
        description = self.description(layer)
        mask = np.zeros(window.shape, bool)
        image = blank_image(window.shape, description.channels if pixels else 0)
        for block, row in self._parts(layer, shape_id):
            self.paint(layer, block, row, window, mask, True, image)
        return Roi(shape_id, window, mask, image)

    def _verify_block(self, layer: Layer, entry: list[int]) -> Iterator[Damage]:
        try:
            block = self._block(layer, *entry)
        except DamagedError as error:
            yield error.damage
            return
        for row in range(len(block.ids) if block.model.pixels else 0):
            try:
                self._stream(layer, block, row)
            except DamagedError as error:
                yield error.damage

    def _notes(self, layer: Layer) -> dict[int, str]:
        return dict(self.description(layer).notes) if len(self._chunks.entries(layer.model_kind)) else {}

    def _read_model(self, layer: Layer) -> LayerModel:
        for *_, offset in self._chunks.entries(layer.model_kind)[:2].tolist():
            with suppress(MalformedError, VersionError):
                return LayerModel.from_bytes(self._chunks.read(layer.model_kind, offset)[0])
        raise MalformedError("no copy of their model is intact")

    def _read_block(self, layer: Layer, first_id: int, last_id: int, offset: int) -> Block:
        try:
            return Block(self._model(layer), first_id, last_id, *self._chunks.read(layer.block_kind, offset))
        except (MalformedError, VersionError) as error:
            lost = range(first_id, last_id + 1)
            raise DamagedError(self.name, Damage(layer, lost, f"outlines are damaged ({error})")) from None

    def _stream(self, layer: Layer, block: Block, row: int) -> bytes:
        try:
            return unsealed(self._chunks.data[block.stream_offsets[row] : block.stream_offsets[row + 1]])
        except MalformedError:
            shape_id, (top, left, bottom, right) = int(block.ids[row]), block.boxes[row]
            problem = f"pixels are damaged at x {left} to {right}, y {top} to {bottom}"
            raise DamagedError(self.name, Damage(layer, range(shape_id, shape_id + 1), problem)) from None


def blank_image(shape: tuple[int, int], channels: int) -> np.ndarray | None:
    """Black uint8 pixels of `shape`, with an axis for `channels` if there are 3. None if there are 0."""
    return np.zeros(shape if channels == 1 else (*shape, channels), np.uint8) if channels else None
