"""Spatial-distance-weighted fuzzy c-means (Guo et al. 2015), as Czakon et al. run it."""

import numpy as np

from nucleiflow.segmentation.members.fcm import distances, memberships
from nucleiflow.segmentation.members.neighbourly import NeighbourlyVoter, box_sums, per_pixel
from nucleiflow.settings.members import Sdwfcm


class Voter(NeighbourlyVoter[Sdwfcm]):
    """Lengthens a pixel's distance to the centres that its neighbours are far from."""

    def memberships(self, centres: np.ndarray, signal: np.ndarray) -> np.ndarray:
        own = per_pixel(distances(centres), signal)
        around = box_sums(own, 3 if self.spec.neighbours == 8 else 5) - own
        share = self.spec.own_share
        return memberships(own * (share + (1 - share) * around / around.min(0)), self.spec.fuzziness)
