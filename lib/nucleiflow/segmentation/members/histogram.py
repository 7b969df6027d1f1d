"""What members that look only at a pixel's own level share: a histogram in, a threshold out."""

from collections.abc import Sequence

import cv2
import numpy as np

from nucleiflow.segmentation.members import BaseVoter, Patch, Spec, State, Vote

LEVELS = np.arange(256.0)
# Where a slide has no nuclei, a threshold would sink into the background's noise.
LOWEST_THRESHOLD = 64


def histogram(samples: Sequence[Patch]) -> np.ndarray:
    """(256,): the signal's levels in the analysed pixels of `samples`. None is 0, so no class is empty."""
    counts = (cv2.calcHist([p.signal], [0], p.analysed.view(np.uint8), [256], [0, 256]) for p in samples)
    return sum((each.ravel() for each in counts), np.full(256, 1e-3))


def above(signal: np.ndarray, threshold: float) -> np.ndarray:
    """255 where `signal` is above both `threshold` and LOWEST_THRESHOLD, and else 0."""
    return cv2.threshold(signal, max(threshold, LOWEST_THRESHOLD), 255, cv2.THRESH_BINARY)[1]


def between(centres: np.ndarray, nuclear: int) -> float:
    """Halfway from the `nuclear` highest of the ascending `centres` to the rest."""
    return float(centres[-nuclear - 1] + centres[-nuclear]) / 2


class ThresholdVoter(BaseVoter[Spec]):
    """A member that fits one threshold of the signal for a slide."""

    def threshold(self, counts: np.ndarray) -> float:
        """The level above which pixels are nuclear, given the `counts` of the 256 levels."""
        raise NotImplementedError

    def fit(self, samples: Sequence[Patch]) -> State:
        return {"threshold": int(self.threshold(histogram(samples)))}

    def vote(self, state: State, patch: Patch) -> Vote:
        return Vote(above(patch.signal, state["threshold"]))
