"""Writes an archive layer by layer, in one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Box
from nucleiflow.core.masks import Masks
from nucleiflow.roi.chunks import Chunk, ChunkWriter
from nucleiflow.roi.codec.boundaries import OutlineCoder
from nucleiflow.roi.codec.pixels import PixelCoder
from nucleiflow.roi.layers import (
    BLOCK_PARTS,
    BLOCK_PIXELS,
    PART_SIDE_PX,
    Description,
    Layer,
    LayerModel,
    Parts,
    ReadPixels,
    encode_block,
)


class ArchiveWriter:
    """Call `begin` for each layer, `add` for its parts in order of id, and `finish` at the end.

    Args:
        file: Where the archive goes.
        map_blocks: Like `map`. One that uses threads codes blocks side by side.
    """

    def __init__(self, file: IO[bytes], map_blocks: Callable[..., Iterable[Chunk]] = map) -> None:
        self._chunks = ChunkWriter(file)
        self._map_blocks = map_blocks
        self._model_chunk: Chunk | None = None

    def begin(self, layer: Layer, description: Description, examples: Parts, read: ReadPixels | None) -> None:
        """Starts a layer.

        Args:
            layer: Which one.
            description: Of the image that its shapes lie in.
            examples: Parts to fit its model to. They are not written.
            read: Gives the pixels of a box. With None, the layer has outlines only.
        """
        self._repeat_model()
        pixel_coder = PixelCoder.fit(list(examples.cutouts(read))) if read and len(examples.ids) else None
        model = LayerModel(description, OutlineCoder.fit(examples.masks), pixel_coder)
        self._encode_block = partial(encode_block, layer, model)
        self._model_chunk = Chunk(layer.model_kind, 0, 0, model.to_bytes())
        self._chunks.write(self._model_chunk)

    def add(self, parts: Parts, read: ReadPixels | None) -> None:
        """Appends `parts` to the layer, with the pixels from `read` if it keeps any."""
        for chunk in self._map_blocks(partial(self._encode_block, read=read), _in_blocks(parts)):
            self._chunks.write(chunk)

    def finish(self) -> None:
        """Ends the last layer, and writes the index."""
        self._repeat_model()
        self._chunks.finish()

    def _repeat_model(self) -> None:
        """A whole layer depends on its model, so a second copy follows the blocks."""
        if self._model_chunk:
            self._chunks.write(self._model_chunk)


def part_boxes(box: Box) -> list[Box]:
    """`box`, cut up if a side is over `PART_SIDE_PX`."""
    return [box] if 0 < min(box.shape) <= max(box.shape) <= PART_SIDE_PX else blocks(box, PART_SIDE_PX)


def parts_from(pieces: Sequence[tuple[int, Box, np.ndarray]]) -> Parts:
    """Parts from `pieces`, each an id, a box and its mask. Empty masks are left out."""
    pieces = [piece for piece in pieces if piece[2].any()]
    boxes = np.array([box for _, box, _ in pieces], np.int64).reshape(-1, 4)
    pixels = np.concatenate([np.empty(0, np.uint8), *(mask.ravel() for _, _, mask in pieces)])
    return Parts(np.array([part_id for part_id, _, _ in pieces], np.uint64), Masks(boxes, pixels))


def cut_into_parts(ids: np.ndarray, masks: Masks) -> Parts:
    """The shapes with these `ids` and `masks`, the large ones cut into several parts."""
    if (masks.boxes[:, 2:] - masks.boxes[:, :2] <= PART_SIDE_PX).all():
        return Parts(ids.astype(np.uint64), masks)
    pieces = []
    for index, box in enumerate(map(Box._make, masks.boxes.tolist())):
        pieces += [(int(ids[index]), part, masks[index][within(part, box)]) for part in part_boxes(box)]
    return parts_from(pieces)


def joined(batches: Sequence[Parts]) -> Parts:
    """The parts of all `batches`, in their order."""
    batches = [parts_from([]), *batches]
    boxes = np.concatenate([batch.masks.boxes for batch in batches])
    pixels = np.concatenate([batch.masks.pixels for batch in batches])
    return Parts(np.concatenate([batch.ids for batch in batches]), Masks(boxes, pixels))


def _in_blocks(parts: Parts) -> Iterator[Parts]:
    starts, begin = parts.masks.starts, 0
    while begin < len(parts.ids):
        end = min(
            begin + BLOCK_PARTS, int(np.searchsorted(starts, starts[begin] + BLOCK_PIXELS, "right")) - 1
        )
        yield parts.between(begin, end)
        begin = end
