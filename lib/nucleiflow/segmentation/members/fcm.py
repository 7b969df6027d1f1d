"""Fuzzy c-means on the signal's levels."""

import numpy as np

from nucleiflow.segmentation.members.histogram import LEVELS, ThresholdVoter, between
from nucleiflow.segmentation.members.kmeans import optimal_centres
from nucleiflow.settings.members import Fcm, Fuzzy

ITERATIONS = 100
DISTANCE_FLOOR = 0.5


def distances(centres: np.ndarray) -> np.ndarray:
    """(clusters, 256): from each of `centres` to each level, and at least DISTANCE_FLOOR."""
    return np.maximum(np.abs(LEVELS - centres[:, None]), DISTANCE_FLOOR)


def memberships(distance: np.ndarray, fuzziness: float) -> np.ndarray:
    """The share of each point that belongs to each cluster.

    Args:
        distance: (clusters, ...), from each centre.
        fuzziness: The exponent m, above 1. The nearer 1, the harder the clusters.
    """
    closeness = (distance.min(0) / distance) ** (2 / (fuzziness - 1))
    return closeness / closeness.sum(0)


def fuzzy_centres(counts: np.ndarray, spec: Fuzzy) -> np.ndarray:
    """The centres, in levels, of the clusters that `spec` asks for in the histogram `counts`."""
    centres = optimal_centres(counts, spec.clusters)
    for _ in range(ITERATIONS):
        weights = counts * memberships(distances(centres), spec.fuzziness) ** spec.fuzziness
        centres = (weights * LEVELS).sum(1) / weights.sum(1)
    return centres


class Voter(ThresholdVoter[Fcm]):
    """Cuts halfway between the nuclear clusters' centres and the rest."""

    def threshold(self, counts: np.ndarray) -> float:
        return between(fuzzy_centres(counts, self.spec), self.spec.nuclear)
