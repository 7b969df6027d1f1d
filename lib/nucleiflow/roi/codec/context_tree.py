"""Context trees, pruned to the shortest total of the tree and the bits it codes."""

from dataclasses import dataclass

import numpy as np

from nucleiflow.roi.codec.arithmetic import MalformedError, decode_table, encode_table

DEPTH = 16
_LEAF_BITS = 16  # what sending one more leaf costs
# The chances that a leaf may have, in 65536ths: four to an octave, mirrored about one half.
_RARE = (4 + np.arange(60) % 4) << np.arange(60) // 4 >> 2
_CHANCES = np.concatenate([_RARE, [32768], 65536 - _RARE[::-1]])


@dataclass(frozen=True)
class ContextTree:
    """The leaves from left to right. The root splits on a context's highest bit."""

    heights: np.ndarray  # a leaf stands for 2**height contexts
    grades: np.ndarray  # indices into _CHANCES

    @classmethod
    def pruned(cls, counts: np.ndarray) -> "ContextTree":
        """`counts` holds the zeros and the ones that were seen in each of the 2**DEPTH contexts."""
        nodes = [counts]
        best, splits = _leaf_bits(counts), []
        while len(nodes[-1]) > 1:
            nodes.append(nodes[-1][::2] + nodes[-1][1::2])
            as_leaf, as_fork = _leaf_bits(nodes[-1]), best[::2] + best[1::2]
            splits.append(as_fork < as_leaf)
            best = np.minimum(as_leaf, as_fork)

        leaves, pending = [], [(DEPTH, 0)]
        while pending:
            height, index = pending.pop()
            if height and splits[height - 1][index]:
                pending += [(height - 1, 2 * index + 1), (height - 1, 2 * index)]
            else:
                leaves.append((height, *nodes[height][index]))
        heights, zeros, ones = np.array(leaves).T
        chances = _CHANCES[:, None] / 65536
        likelihoods = (ones + 0.5) * np.log(chances) + (zeros + 0.5) * np.log1p(-chances)
        return cls(heights, likelihoods.argmax(axis=0))

    def chances(self) -> np.ndarray:
        """The chance of a one in each context, in 65536ths."""
        return np.repeat(_CHANCES[self.grades].astype(np.uint16), 1 << self.heights)

    def to_bytes(self) -> bytes:
        """The leaves as a coded table."""
        return encode_table(np.column_stack([self.heights, self.grades]))

    @classmethod
    def from_bytes(cls, data: bytes) -> "ContextTree":
        """The tree in `data`. Raises MalformedError unless its leaves cover every context."""
        heights, grades = decode_table(data, 2, 1 << DEPTH).T
        if heights.max() > DEPTH or grades.max() >= len(_CHANCES) or (1 << heights).sum() != 1 << DEPTH:
            raise MalformedError("its context tree is not a tree")
        return cls(heights, grades)


def _leaf_bits(counts: np.ndarray) -> np.ndarray:
    bits = np.full(len(counts), float(_LEAF_BITS))
    mixed = np.flatnonzero(np.minimum(counts[:, 0], counts[:, 1]))
    seen = counts[mixed]
    bits[mixed] -= (seen * np.log2(seen / seen.sum(axis=1, keepdims=True))).sum(axis=1)
    return bits
