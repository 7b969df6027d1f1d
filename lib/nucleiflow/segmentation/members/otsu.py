"""Otsu's threshold: the least variance within two classes, which is k-means with k = 2."""

import numpy as np

from nucleiflow.segmentation.members.histogram import ThresholdVoter
from nucleiflow.segmentation.members.kmeans import optimal_classes
from nucleiflow.settings.members import Otsu


def otsu_threshold(counts: np.ndarray) -> float:
    """The last level of the paler class of the histogram `counts`."""
    return optimal_classes(counts, 2)[1] - 1


class Voter(ThresholdVoter[Otsu]):
    """Takes the darker of two classes."""

    def threshold(self, counts: np.ndarray) -> float:
        return otsu_threshold(counts)
