"""A Gaussian mixture of the signal's levels, fitted by EM from k-means."""

import numpy as np

from nucleiflow.segmentation.members.histogram import LEVELS, ThresholdVoter
from nucleiflow.segmentation.members.kmeans import optimal_centres
from nucleiflow.settings.members import Mixture

ITERATIONS = 100
# The signal saturates, and a class would otherwise collapse onto level 0 or 255.
VARIANCE_FLOOR = 24.0**2


def posteriors(counts: np.ndarray, spec: Mixture) -> np.ndarray:
    """(clusters, 256): each level's chance of each class, palest first, with `spec` fitted to `counts`."""
    means = optimal_centres(counts, spec.clusters)[:, None]
    chances = 1.0 * (np.abs(LEVELS - means).argmin(0) == np.arange(spec.clusters)[:, None])
    for _ in range(ITERATIONS):
        weights = chances * counts
        sizes = weights.sum(1, keepdims=True) + 1e-12
        if spec.update_means:
            means = (weights * LEVELS).sum(1, keepdims=True) / sizes
        squares = (weights * (LEVELS - means) ** 2).sum(1, keepdims=True)
        variances = VARIANCE_FLOOR + (squares.sum() / sizes.sum() if spec.tied else squares / sizes)
        chances = sizes / np.sqrt(variances) * np.exp(-((LEVELS - means) ** 2) / (2 * variances))
        chances /= chances.sum(0)
    return chances[np.argsort(means[:, 0])]


class Voter(ThresholdVoter[Mixture]):
    """Takes as many of the darkest levels as are likeliest to belong to a nuclear class."""

    def threshold(self, counts: np.ndarray) -> float:
        classes = posteriors(counts, self.spec).argmax(0)
        return 255 - int((classes >= self.spec.clusters - self.spec.nuclear).sum())
