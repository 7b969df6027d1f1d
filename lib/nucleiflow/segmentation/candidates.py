"""The pieces of the mask that may each be one nucleus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.segmentation.basins import find_runs


@dataclass(frozen=True)
class Candidates:
    """An image of them, with a border that is empty."""

    image: np.ndarray  # int32: numbered from 1, with gaps
    pixels: np.ndarray  # uint32: the flat indices of the numbered pixels, in raster order
    split_by_ellipses: np.ndarray  # bool, for each number
    clump: np.ndarray  # for each number: a number shared by all the candidates of its clump

    @cached_property
    def runs(self) -> np.ndarray:
        """uint32 (n, 2): the flat start and stop of each stretch of one number, in raster order."""
        return find_runs(self.image, self.pixels)

    def renumber(self, numbers: np.ndarray) -> None:
        """Looks the image up in `numbers`, in place. A 0 erases a candidate."""
        _renumber(self.image.ravel(), self.runs, numbers.astype(np.int32))


@kernel
def _renumber(image: np.ndarray, runs: np.ndarray, numbers: np.ndarray) -> None:
    """Looks up the `runs`, uint32 (n, 2), of `image`, int32 (h * w,), in `numbers`, int32."""
    for run in range(len(runs)):
        own = image[runs[run, 0]]
        if numbers[own] != own:
            image[runs[run, 0] : runs[run, 1]] = numbers[own]
