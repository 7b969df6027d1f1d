"""What the fuzzy members that consult a pixel's neighbours share."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from nucleiflow.segmentation.members import BaseVoter, Patch, State, Vote
from nucleiflow.segmentation.members.fcm import fuzzy_centres
from nucleiflow.segmentation.members.histogram import above, histogram
from nucleiflow.settings.members import Fuzzy

FuzzySpec = TypeVar("FuzzySpec", bound=Fuzzy)

MAX_ITERATIONS = 15
SETTLED_LEVELS = 0.25
FITTED_PX = 96  # a corner of each sample gives much the same centres as all of it, for less work


def per_pixel(tables: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """(clusters, h, w): the uint8 `signal` looked up in each of (clusters, 256) `tables`."""
    return np.stack([cv2.LUT(signal, table) for table in tables.astype(np.float32)])


def box_sums(planes: np.ndarray, side_px: int) -> np.ndarray:
    """The sum over a box of `side_px` round each pixel of (clusters, h, w) `planes`."""
    # Not a running sum, whose rounding would depend on where the tile begins.
    ones = np.ones(side_px, np.float32)
    return np.stack([cv2.sepFilter2D(plane, -1, ones, ones) for plane in planes])


class NeighbourlyVoter(BaseVoter[FuzzySpec]):
    """Fits fuzzy centres, and takes the pixels whose greatest membership is of a nuclear one."""

    def memberships(self, centres: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """(clusters, h, w): the share of each pixel of `signal` that belongs to each of `centres`."""
        raise NotImplementedError

    def fit(self, samples: Sequence[Patch]) -> State:
        centres = fuzzy_centres(histogram(samples), self.spec)
        corners = [(p.signal[:FITTED_PX, :FITTED_PX], p.analysed[:FITTED_PX, :FITTED_PX]) for p in samples]
        for _ in range(MAX_ITERATIONS):
            sums, sizes = 1e-6 * centres, np.full(len(centres), 1e-6)
            for signal, analysed in corners:
                weights = self.memberships(centres, signal)[:, analysed] ** self.spec.fuzziness
                sums += (weights * signal[analysed]).sum(1, dtype=float)
                sizes += weights.sum(1, dtype=float)
            previous, centres = centres, np.sort(sums / sizes)
            if np.abs(centres - previous).max() < SETTLED_LEVELS:
                break
        return {"centres": centres.round(1).tolist()}

    def vote(self, state: State, patch: Patch) -> Vote:
        shares = self.memberships(np.array(state["centres"]), patch.signal)
        nuclear = shares[-self.spec.nuclear :].max(0) > shares[: -self.spec.nuclear].max(0)
        return Vote(above(cv2.blur(patch.signal, (3, 3)), 0) * nuclear)
