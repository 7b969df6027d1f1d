"""Nuclei as small level-0 masks: what segmentation yields, and features, outlines and ROIs start from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.errors import InputError

MAX_SPARE_PIXELS = 2**30


@dataclass(frozen=True)
class Masks:
    """Many masks in two flat arrays, so that a kernel can take them all. `masks[i]` is one, in its box."""

    boxes: np.ndarray  # int64 (n, 4): top, left, bottom, right of each tight box, in level-0 pixels
    pixels: np.ndarray  # uint8: the boxes' pixels (1 inside) row by row, one box after another

    def __len__(self) -> int:
        return len(self.boxes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each mask begins in `pixels`, and where the last one ends."""
        return box_starts(self.boxes)

    def __getitem__(self, index: int) -> np.ndarray:
        top, left, bottom, right = self.boxes[index]
        return self.pixels[self.starts[index] : self.starts[index + 1]].reshape(bottom - top, right - left)

    def take(self, indices: np.ndarray) -> "Masks":
        """A copy of the masks at `indices`, in that order."""
        indices = np.array(indices, np.int64)
        starts = box_starts(self.boxes[indices])
        pixels = np.empty(starts[-1], np.uint8)
        _gather(self.pixels, self.starts[indices], starts, pixels)
        return Masks(self.boxes[indices], pixels)

    def to_labels(self, shape: tuple[int, int]) -> np.ndarray:
        """An int32 label image of level 0, which has `shape`. Ids run from 1 in the masks' order."""
        labels = np.zeros(shape, np.int32)
        _paint(self.boxes, self.starts, self.pixels, labels)
        return labels

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> tuple[np.ndarray, "Masks"]:
        """The ids in the image `labels`, ascending, and their masks. Any non-negative integers will do."""
        # Sorting runs of equal labels is far less work than sorting pixels.
        changes = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=changes[:, 1:])
        firsts = np.flatnonzero(changes)
        values = labels.ravel()[firsts]
        labelled = np.flatnonzero(values != 0)
        lengths, firsts = np.diff(firsts, append=labels.size)[labelled], firsts[labelled]
        ids, owners = np.unique(values[labelled].astype(np.uint64), return_inverse=True)  # uint64 is fastest
        runs = np.column_stack([owners, *np.divmod(firsts, labels.shape[1]), lengths])
        boxes = _run_boxes(runs, len(ids))
        starts = box_starts(boxes)
        if starts[-1] > MAX_SPARE_PIXELS + 4 * labels.size:
            raise InputError("The labels are scattered over the image. Give each nucleus an id of its own.")
        pixels = np.zeros(starts[-1], np.uint8)
        _fill_runs(runs, boxes, starts, pixels)
        return ids.astype(labels.dtype), cls(boxes, pixels)


def box_starts(boxes: np.ndarray) -> np.ndarray:
    """Where each of (n, 4) `boxes` begins, and the last ends, when their pixels are laid end to end."""
    return np.concatenate([[0], np.cumsum((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))])


@kernel
def _gather(source: np.ndarray, source_starts: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Copies masks from one flat uint8 array to another.

    Args:
        source: uint8 (pixels,).
        source_starts: int64 (n,), where each chosen mask begins in `source`.
        starts: int64 (n + 1,), where each goes in `out`.
        out: uint8 (starts[-1],).
    """
    for i in range(len(source_starts)):
        mask, target = source[source_starts[i] :], out[starts[i] : starts[i + 1]]
        for k in range(len(target)):
            target[k] = mask[k]


@kernel
def _paint(boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Writes each mask's number, from 1.

    Args:
        boxes: int64 (n, 4).
        starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (starts[-1],).
        labels: int32 (height, width), zeros on entry.
    """
    for i in range(len(boxes)):
        at = starts[i]
        for y in range(boxes[i, 0], boxes[i, 2]):
            for x in range(boxes[i, 1], boxes[i, 3]):
                if pixels[at]:
                    labels[y, x] = i + 1
                at += 1


@kernel
def _run_boxes(runs: np.ndarray, count: int) -> np.ndarray:
    """The int64 (count, 4) box of each label.

    Args:
        runs: int64 (runs, 4): label index, y, x and length, in raster order.
        count: The number of labels.
    """
    boxes = np.zeros((count, 4), np.int64)
    for run in range(len(runs)):
        i, y, x, length = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        if boxes[i, 2] == 0:
            boxes[i, 0], boxes[i, 1] = y, x
        boxes[i, 1], boxes[i, 2], boxes[i, 3] = min(boxes[i, 1], x), y + 1, max(boxes[i, 3], x + length)
    return boxes


@kernel
def _fill_runs(runs: np.ndarray, boxes: np.ndarray, starts: np.ndarray, pixels: np.ndarray) -> None:
    """Draws each run in its label's mask.

    Args:
        runs: int64 (runs, 4), as for `_run_boxes`.
        boxes: int64 (n, 4).
        starts: int64 (n + 1,), into `pixels`.
        pixels: uint8 (starts[-1],), zeros on entry.
    """
    for run in range(len(runs)):
        i, y, x, length = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        target = pixels[starts[i] + (y - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1]) + x - boxes[i, 1] :]
        for k in range(length):
            target[k] = 1
