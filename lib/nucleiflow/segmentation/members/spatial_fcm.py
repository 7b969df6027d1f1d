"""Spatial fuzzy c-means: memberships are reweighted by their sum over 5 x 5 pixels."""

import numpy as np

from nucleiflow.segmentation.members.fcm import distances, memberships
from nucleiflow.segmentation.members.neighbourly import NeighbourlyVoter, box_sums, per_pixel
from nucleiflow.settings.members import SpatialFcm


class Voter(NeighbourlyVoter[SpatialFcm]):
    """Favours the clusters that a pixel's neighbours belong to."""

    def memberships(self, centres: np.ndarray, signal: np.ndarray) -> np.ndarray:
        shares = per_pixel(memberships(distances(centres), self.spec.fuzziness), signal)
        shares *= box_sums(shares, 5)
        return shares / shares.sum(0)
