"""The pieces of the mask that may each be one nucleus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nucleiflow.core.kernel import kernel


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
        runs = np.empty((len(self.pixels) + 1, 2), np.uint32)
        return runs[: _find_runs(self.image.ravel(), self.pixels, runs)]

    def renumber(self, numbers: np.ndarray) -> None:
        """Looks the image up in `numbers`, in place. A 0 erases a candidate."""
        _renumber(self.image.ravel(), self.runs, numbers.astype(np.int32))


@kernel
def _find_runs(image: np.ndarray, pixels: np.ndarray, runs: np.ndarray) -> int:
    """Fills `runs`, uint32 (n + 1, 2), from the flat `image` and its `pixels`. Returns their number."""
    count = np.uint32(0)
    for at in pixels:
        runs[count, 0] = at  # The next pixel overwrites it, unless a run begins here.
        count += np.uint32(image[at] != image[np.uint32(at - 1)])
        runs[np.uint32(count - 1), 1] = at + 1
    return int(count)


@kernel
def _renumber(image: np.ndarray, runs: np.ndarray, numbers: np.ndarray) -> None:
    """Looks up the `runs`, uint32 (n, 2), of `image`, int32 (h * w,), in `numbers`, int32."""
    for run in range(len(runs)):
        own = image[runs[run, 0]]
        if numbers[own] != own:
            image[runs[run, 0] : runs[run, 1]] = numbers[own]
