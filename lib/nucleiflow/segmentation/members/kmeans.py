"""k-means on the signal's levels, solved exactly by dynamic programming."""

import numpy as np

from nucleiflow.segmentation.members.histogram import LEVELS, ThresholdVoter
from nucleiflow.settings.members import KMeans


def optimal_classes(counts: np.ndarray, clusters: int) -> np.ndarray:
    """The first level of each of `clusters` classes, for the least squared error in `counts`."""
    n, total = (np.concatenate([[0], np.cumsum(x)]) for x in (counts, counts * LEVELS))
    # explained[i, j]: the sum of squares that one mean explains in levels i to j - 1.
    size = n - n[:, None]
    explained = np.where(size > 0, (total - total[:, None]) ** 2 / np.maximum(size, 1e-12), -np.inf)
    best, splits = explained[0], []
    for _ in range(clusters - 1):
        candidates = best[:, None] + explained
        splits.append(candidates.argmax(0))
        best = candidates.max(0)
    starts = [256]
    for split in reversed(splits):
        starts.append(split[starts[-1]])
    return np.array([0, *starts[:0:-1]])


def optimal_centres(counts: np.ndarray, clusters: int) -> np.ndarray:
    """The mean level of each of the best `clusters` classes of the histogram `counts`, ascending."""
    starts = optimal_classes(counts, clusters)
    return np.add.reduceat(counts * LEVELS, starts) / np.add.reduceat(counts, starts)


class Voter(ThresholdVoter[KMeans]):
    """Takes the `nuclear` darkest classes."""

    def threshold(self, counts: np.ndarray) -> float:
        return optimal_classes(counts, self.spec.clusters)[-self.spec.nuclear] - 1
