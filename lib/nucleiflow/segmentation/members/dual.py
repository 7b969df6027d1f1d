"""Dual thresholding (Hukkanen 2018): background, cytoplasm and nuclei."""

import numpy as np

from nucleiflow.segmentation.members.histogram import LEVELS, ThresholdVoter
from nucleiflow.settings.members import Dual

MAX_ITERATIONS = 100


class Voter(ThresholdVoter[Dual]):
    """Moves two thresholds to halfway between their classes' means, and cuts at the upper."""

    def threshold(self, counts: np.ndarray) -> float:
        thresholds = np.array([256 / 3, 2 * 256 / 3])
        for _ in range(MAX_ITERATIONS):
            classes = np.searchsorted(thresholds, LEVELS)
            means = np.bincount(classes, counts * LEVELS) / np.bincount(classes, counts)
            previous, thresholds = thresholds, (means[1:] + means[:-1]) / 2
            if np.array_equal(previous, thresholds):
                break
        return thresholds[-1]
