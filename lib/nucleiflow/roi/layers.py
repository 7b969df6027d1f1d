"""What the chunks hold. A layer is a model, and blocks of parts that are coded with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from nucleiflow.core.grid import Box
from nucleiflow.core.masks import Masks
from nucleiflow.roi.chunks import Chunk, sealed
from nucleiflow.roi.codec.arithmetic import (
    MalformedError,
    decode_table,
    encode_table,
    fold,
    join_sections,
    split_sections,
    unfold,
)
from nucleiflow.roi.codec.boundaries import OutlineCoder
from nucleiflow.roi.codec.context_tree import ContextTree
from nucleiflow.roi.codec.pixels import Cutout, PixelCoder

# These limits keep a decoder's memory small, whatever the file claims.
PART_SIDE_PX = 1024
BLOCK_PARTS = 256
BLOCK_PIXELS = 1 << 21

ReadPixels = Callable[[Box], np.ndarray]
Side = Annotated[int, Field(ge=0, lt=1 << 31)]


class Layer(IntEnum):
    """A kind of shape. Each has its own ids and model."""

    NUCLEI = 0
    CROPS = 1  # rectangles round some nuclei, under those nuclei's ids
    REGIONS = 2

    @property
    def model_kind(self) -> int:
        """The kind of the chunks that hold this layer's model."""
        return 2 * self

    @property
    def block_kind(self) -> int:
        """The kind of the chunks that hold its blocks."""
        return 2 * self + 1


class Description(BaseModel, frozen=True):
    """The image that a layer's shapes lie in. `height` and `width` are in its pixels."""

    height: Side
    width: Side
    channels: Literal[0, 1, 3] = 0  # 0: this layer has outlines only
    label_type: str = Field("int32", pattern=r"^(bool|u?int(8|16|32|64))$")
    mpp: tuple[float, float] | None = None  # y, x
    notes: dict[int, str] = {}  # by id: why a crop was kept, or a region's name


class Parts(NamedTuple):
    """Masks in order of id. A shape wider or higher than PART_SIDE_PX is several parts with one id."""

    ids: np.ndarray  # uint64
    masks: Masks

    def between(self, begin: int, end: int) -> "Parts":
        """The parts from index `begin` up to, but without, `end`."""
        pixels = self.masks.pixels[self.masks.starts[begin] : self.masks.starts[end]]
        return Parts(self.ids[begin:end], Masks(self.masks.boxes[begin:end], pixels))

    def every(self, step: int) -> "Parts":
        """One part in every `step`."""
        return Parts(self.ids[::step], self.masks.take(np.arange(0, len(self.ids), step)))

    def cutouts(self, read: ReadPixels) -> Iterator[Cutout]:
        """Each part with the pixels that `read` gives for its box."""
        for index, corners in enumerate(self.masks.boxes.tolist()):
            box = Box(*corners)
            yield Cutout(box.top, box.left, self.masks[index], np.atleast_3d(read(box)))


@dataclass(frozen=True)
class LayerModel:
    """What all the blocks of a layer need in order to be decoded."""

    description: Description
    outlines: OutlineCoder
    pixels: PixelCoder | None

    def to_bytes(self) -> bytes:
        """The payload of a model's chunk."""
        return join_sections(
            self.description.model_dump_json(exclude_defaults=True).encode(),
            self.outlines.tree.to_bytes(),
            self.pixels.to_bytes() if self.pixels else b"",
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "LayerModel":
        """The model in a chunk's payload, `data`. Raises MalformedError if it is not one."""
        text, tree, pixels = split_sections(data, 3)
        try:
            description = Description.model_validate_json(text)
        except ValidationError as error:
            raise MalformedError("its description is not valid") from error
        pixel_coder = PixelCoder.from_bytes(pixels, description.channels) if pixels else None
        if pixel_coder and not description.channels:
            raise MalformedError("it has predictors but no channels")
        return cls(description, OutlineCoder(ContextTree.from_bytes(tree)), pixel_coder)


def encode_block(layer: Layer, model: LayerModel, parts: Parts, read: ReadPixels | None) -> Chunk:
    """Codes one block.

    Args:
        layer: The one that it belongs to.
        model: That layer's.
        parts: At most `BLOCK_PARTS`, whose boxes hold at most `BLOCK_PIXELS`.
        read: Gives the pixels of a box. None keeps only outlines.
    """
    ids, boxes = parts.ids, parts.masks.boxes
    if not _within_limits(boxes, model.description) or (ids[1:] < ids[:-1]).any():
        raise ValueError("parts must lie inside the image, in order of id")
    streams = []
    if model.pixels and read:
        streams = [sealed(model.pixels.encode(cutout)) for cutout in parts.cutouts(read)]
    gaps = np.diff(ids, prepend=ids[0])
    table = np.column_stack(
        [
            np.column_stack(np.divmod(gaps, 1 << 32)).astype(np.int64),
            fold(np.diff(boxes[:, :2], axis=0, prepend=0)),
            boxes[:, 2:] - boxes[:, :2] - 1,
            [len(stream) for stream in streams] or np.zeros(len(ids), np.int64),
        ]
    )
    payload = join_sections(encode_table(table), model.outlines.encode(parts.masks))
    return Chunk(layer.block_kind, int(ids[0]), int(ids[-1]), payload, b"".join(streams))


class Block:
    """A block as read: its table at once, and its outlines when they are first needed.

    Args:
        model: Its layer's.
        first_id: As the index has it.
        last_id: Likewise.
        payload: The chunk's.
        tail_offset: The byte of the file at which its parts' pixels start.
    """

    def __init__(
        self, model: LayerModel, first_id: int, last_id: int, payload: bytes, tail_offset: int
    ) -> None:
        self.model, self.outline_bytes = model, len(payload)
        coded_table, self._edges = split_sections(payload, 2)
        table = decode_table(coded_table, 7, BLOCK_PARTS)
        gaps = table[:, 0].astype(np.uint64) << 32 | table[:, 1].astype(np.uint64)
        self.ids = np.cumsum(gaps) + np.uint64(first_id)
        corners = np.cumsum(unfold(table[:, 2:4]), axis=0)
        self.boxes = np.hstack([corners, corners + table[:, 4:6] + 1])
        self.stream_offsets = tail_offset + np.concatenate([[0], np.cumsum(table[:, 6])])
        in_order = not (self.ids[1:] < self.ids[:-1]).any()
        if not in_order or (int(self.ids[0]), int(self.ids[-1])) != (first_id, last_id):
            raise MalformedError("its ids are not those in the index")
        if not _within_limits(self.boxes, model.description):
            raise MalformedError("its boxes are too large, or outside the image")

    @cached_property
    def masks(self) -> Masks:
        """The mask of each part."""
        return self.model.outlines.decode(self._edges, self.boxes)


def _within_limits(boxes: np.ndarray, description: Description) -> bool:
    shapes = boxes[:, 2:] - boxes[:, :2]
    return bool(
        boxes.min() >= 0
        and (boxes[:, 2:] <= (description.height, description.width)).all()
        and 0 < shapes.min() <= shapes.max() <= PART_SIDE_PX
        and shapes.prod(axis=1).sum() <= BLOCK_PIXELS
    )
