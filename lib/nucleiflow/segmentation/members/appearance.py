"""A nucleus's appearance: bytes, from the network's inner features at its centre, that tell its type."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from nucleiflow.core.kernel import kernel
from nucleiflow.core.products import matrix_product


class Describer(BaseModel):
    """One layer of 8-bit weights over the features of every scale."""

    cells_px: tuple[int, ...]  # the side of each scale's cells
    weights: list[list[int]]  # (features, appearance), from -127 to 127
    scales: list[float]
    biases: list[float]

    def __call__(self, features: Sequence[np.ndarray], boxes: np.ndarray) -> np.ndarray:
        """Describes nuclei, as uint8 (nuclei, appearance).

        Args:
            features: For each scale, uint8 (1, rows, columns, channels).
            boxes: int64 (nuclei, 4): top, left, bottom and right, in the pixels that the network saw.
        """
        sampled, first = np.empty((len(boxes), len(self.weights)), np.float32), 0
        for (cells,), cell_px in zip(features, self.cells_px, strict=True):
            _sample(cells, cell_px, boxes, sampled, first)
            first += cells.shape[2]
        sums = matrix_product(sampled, np.array(self.weights, np.float32))
        return np.rint(sums * self.scales + self.biases).clip(0, 255).astype(np.uint8)


@kernel
def _sample(cells: np.ndarray, cell_px: int, boxes: np.ndarray, sampled: np.ndarray, first: int) -> None:
    """Interpolates features at the middle of each box, and rounds them.

    Args:
        cells: uint8 (rows, columns, channels).
        cell_px: A cell's side.
        boxes: int64 (n, 4), at least half a cell from the edge.
        sampled: float32 (n, all channels), filled from the column `first`.
        first: See `sampled`.
    """
    whole = 2 * cell_px  # places are in half pixels
    for i in range(len(boxes)):
        y, down = divmod(boxes[i, 0] + boxes[i, 2] - cell_px, whole)
        x, across = divmod(boxes[i, 1] + boxes[i, 3] - cell_px, whole)
        y1, x1, row = min(y + 1, cells.shape[0] - 1), min(x + 1, cells.shape[1] - 1), sampled[i, first:]
        a, b, c, d = cells[y, x], cells[y, x1], cells[y1, x], cells[y1, x1]
        lower, right = np.float32(down / whole), np.float32(across / whole)
        upper, left = np.float32(1) - lower, np.float32(1) - right
        for k in range(len(a)):
            row[k] = np.rint(upper * (left * a[k] + right * b[k]) + lower * (left * c[k] + right * d[k]))
