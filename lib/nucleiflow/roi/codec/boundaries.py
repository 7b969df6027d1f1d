"""Outlines as crack edges, coded in the context of earlier edges: after CERV (Tabus et al. 2013).

Each pixel owns two edges, which meet at its top left corner: the one on its left, which runs *down* from
that vertex, and the one above it, which runs *right*. No vertex has exactly one edge, so `right` mostly
follows from the other three. In a mask it always does, since a vertex there has an even number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucleiflow.core.kernel import inlined, kernel
from nucleiflow.core.masks import Masks, box_starts
from nucleiflow.roi.codec.arithmetic import as_stream, code_bit, finish, start, written
from nucleiflow.roi.codec.context_tree import DEPTH, ContextTree

# The bits of a context as the kernel packs them, in the order in which the tree asks about them.
_PRIORITY = (2, 11, 1, 9, 13, 3, 12, 0, 7, 6, 14, 8, 10, 15, 5, 4)
_AXES = [DEPTH - 1 - bit for bit in _PRIORITY]
_NO_COUNTS = np.zeros((0, 2), np.int64)
# Three fields of a context hold `down` edges, and slide along with x: bits 0 to 4 those one row up, from
# x + 2 to x - 2; bits 5 to 8 those two rows up, from x + 2; and bits 9 and 10 the last two of this row.
_DOWNS, _KEPT = 1 | 1 << 5, 0b111_1101_1110


@dataclass(frozen=True)
class OutlineCoder:
    """Codes masks with the fixed chances of a context `tree`."""

    tree: ContextTree

    @classmethod
    def fit(cls, masks: Masks) -> "OutlineCoder":
        """The coder that suits these `masks` best, counting the cost of its tree."""
        return cls(_fit_tree(masks.boxes, masks.pixels, partition=False))

    @cached_property
    def _chances(self) -> np.ndarray:
        return self.tree.chances().reshape((2,) * DEPTH).transpose(np.argsort(_AXES)).ravel()

    def encode(self, masks: Masks) -> bytes:
        """The code of `masks`. Their boxes are not in it."""
        return self._encode(masks.boxes, masks.pixels, partition=False)

    def decode(self, data: bytes, boxes: np.ndarray) -> Masks:
        """The masks in `data`, given their `boxes` as rows of (top, left, bottom, right)."""
        return Masks(boxes, self._decode(data, boxes, partition=False))

    def _encode(self, boxes: np.ndarray, values: np.ndarray, partition: bool) -> bytes:
        shapes, values = _shapes(boxes), np.require(values, np.uint8, ["C", "W"])
        return written(
            lambda stream: _code_edges(stream, False, shapes, values, partition, self._chances, _NO_COUNTS),
            len(values) // 4 + 16,
        )

    def _decode(self, data: bytes, boxes: np.ndarray, partition: bool) -> np.ndarray:
        values = np.zeros(box_starts(boxes)[-1], np.uint8)
        _code_edges(as_stream(data), True, _shapes(boxes), values, partition, self._chances, _NO_COUNTS)
        return values


def encode_partition(edges: np.ndarray) -> tuple[bytes, bytes]:
    """A tree, and the code of a whole image's `edges` from `crack_edges`. A border is sent once."""
    box, values = np.array([[0, 0, *edges.shape]]), edges.ravel()
    coder = OutlineCoder(_fit_tree(box, values, partition=True))
    return coder.tree.to_bytes(), coder._encode(box, values, partition=True)


def decode_partition(tree: bytes, data: bytes, shape: tuple[int, int]) -> np.ndarray:
    """The crack edges of an image of `shape`, from the `tree` and `data` of `encode_partition`."""
    coder = OutlineCoder(ContextTree.from_bytes(tree))
    return coder._decode(data, np.array([[0, 0, *shape]]), partition=True).reshape(shape)


def _shapes(boxes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(boxes[:, 2:] - boxes[:, :2], np.int64)


def _fit_tree(boxes: np.ndarray, values: np.ndarray, partition: bool) -> ContextTree:
    counts, nowhere = np.zeros((1 << DEPTH, 2), np.int64), np.empty(0, np.uint8)
    any_chances = np.full(1 << DEPTH, 1 << 8, np.uint16)
    _code_edges(
        nowhere,
        False,
        _shapes(boxes),
        np.require(values, np.uint8, ["C", "W"]),
        partition,
        any_chances,
        counts,
    )
    return ContextTree.pruned(counts.reshape((2,) * (DEPTH + 1)).transpose(*_AXES, DEPTH).reshape(-1, 2))


@kernel
def _code_edges(
    stream: np.ndarray,
    decoding: bool,
    shapes: np.ndarray,
    values: np.ndarray,
    partition: bool,
    chances: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Codes the crack edges in each box, and returns the length of their code.

    Args:
        stream: uint8 (bytes,).
        decoding: Whether `values` is filled from `stream`.
        shapes: int64 (boxes, 2), the height and width of each.
        values: uint8 (pixels,), the boxes end to end: 0 or 1 for masks, crack edges for a partition.
        partition: Whether they are a partition.
        chances: uint16 (2**DEPTH,), of a one in each context, in 65536ths.
        counts: int64 (2**DEPTH, 2), which gets each context's zeros and ones; or (0, 2).
    """
    if decoding or partition or len(counts):
        return _code_boxes(stream, decoding, shapes, values, partition, chances, counts, len(counts) > 0)
    return _code_boxes(stream, False, shapes, values, False, chances, counts, False)  # Every run does this.


@inlined
def _code_boxes(
    stream: np.ndarray,
    decoding: bool,
    shapes: np.ndarray,
    values: np.ndarray,
    partition: bool,
    chances: np.ndarray,
    counts: np.ndarray,
    counting: bool,
) -> int:
    """Does the work of `_code_edges`, and has its arguments. It fills `counts` if it is `counting`."""
    coder = start(stream, decoding)
    at = 0
    for height, width in shapes:
        above = np.zeros(width + 2, np.int64)  # what each column adds to contexts of the next row
        for y in range(height):
            lower_half = 1 << 14 if 2 * y >= height and not partition else 0
            recent = (above[0] & _DOWNS) << 1 | above[1] & _DOWNS
            left = inside = 0
            for x in range(width):
                # numba checks a signed index for being negative, so these are unsigned.
                column, ahead, index = np.uint64(x), np.uint64(x + 2), np.uint64(at + x)
                recent = recent << 1 & _KEPT | above[ahead] & _DOWNS
                context = recent | left << 11 | above[column] & 1 << 12 | inside << 13 | lower_half
                context |= 1 << 15 if 2 * x >= width else 0
                value = values[index] & 3
                coder, down = code_bit(coder, stream, value & 1 ^ inside, chances[np.uint64(context)])
                if counting:
                    counts[context, down] += 1
                meeting = (above[column] & 1) + left + down
                left = meeting & 1
                if not partition:
                    inside ^= down
                elif meeting >= 2:
                    context |= 1 << 13 | down << 14
                    coder, left = code_bit(coder, stream, value >> 1, chances[context])
                    if counting:
                        counts[context, left] += 1
                if decoding:
                    values[index] = down | left << 1 if partition else inside
                above[column] = down | (above[column] & 1) << 5 | left << 12
                recent = recent & ~(1 << 8) | down << 8
            at += width
    return finish(coder, stream)
