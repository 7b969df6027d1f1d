"""Whether tissue is like any that a model was taught."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

# Sides of neighbourhoods: what is pooled; what must be strange throughout; the part of that called unknown.
_POOLED_SQUARES, _STRANGE_SQUARES, _UNKNOWN_SQUARES = 7, 9, 5
REACH_SQUARES = _POOLED_SQUARES // 2 + _STRANGE_SQUARES // 2 + _UNKNOWN_SQUARES // 2
_MAX_ANCHORS = 12  # of one class
_SHRINKAGE = 0.2  # a few clicks miss some of the ways in which a class varies
_FARTHEST = 1.58  # the most that one square counts for; many reach it, so it too sets what is known


@dataclass(frozen=True)
class Familiarity:
    """Taught looks, in a space where tissue within a distance of 1 from one of them is known."""

    whitening: np.ndarray  # square; it takes that many of the last features
    anchors: np.ndarray  # (n, features), whitened

    @classmethod
    def of(
        cls, features: np.ndarray, targets: np.ndarray, points: np.ndarray, radius: float
    ) -> "Familiarity":
        """Measures distance by how much taught tissue varies within its class.

        Args:
            features: (windows, features), under every stain that should pass as known.
            targets: Each window's class, from 0.
            points: The point that each window lies around.
            radius: How far known tissue may lie from a taught look, in deviations for each feature.
        """
        scatters, anchors = [], []
        for target in np.unique(targets):
            own, own_points = features[targets == target], points[targets == target]
            scatters.append(np.cov(own.T, bias=True))
            anchors.append([own.mean(0), *(own[own_points == p].mean(0) for p in np.unique(own_points))])
        scatter = np.mean(scatters, 0)
        deviation = np.sqrt(scatter.diagonal()) + 1e-4
        variances, axes = np.linalg.eigh(scatter / np.outer(deviation, deviation))
        whitening = axes / np.sqrt((variances + _SHRINKAGE) * len(axes)) / deviation[:, None] / radius
        return cls(whitening, np.concatenate([_spread_out(np.array(own) @ whitening) for own in anchors]))

    def strangeness(self, features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Above 1 at each square whose tissue is unknown.

        Args:
            features: (rows, columns, features), of which only the last may be needed.
            wanted: The mask of the squares that take part. The result means nothing at the others.
        """
        features = features[..., -len(self.whitening) :]
        whitened = features[wanted] @ self.whitening.astype(np.float32)
        anchors = self.anchors.astype(np.float32)
        nearest = ((anchors**2).sum(1) - 2 * whitened @ anchors.T).argmin(1)
        gaps = whitened - anchors[nearest]
        # One very odd square, such as a hole, must not outvote its neighbours.
        gaps /= np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True) / _FARTHEST, 1)
        # Over a neighbourhood, chance differences cancel, and those of another kind of tissue add up.
        field = np.zeros(features.shape, np.float32)
        field[wanted] = gaps
        counts = np.maximum(_pooled(wanted.astype(np.float32)), 1)
        distances = np.where(wanted, np.linalg.norm(_pooled(field), axis=2) / counts, np.inf)
        # Windows across a border or a thin layer are like neither side, and make narrow strange bands.
        least = ndimage.minimum_filter(distances, _STRANGE_SQUARES)
        return ndimage.maximum_filter(np.where(wanted, least, 0), _UNKNOWN_SQUARES)


def _pooled(image: np.ndarray) -> np.ndarray:
    side = (_POOLED_SQUARES, _POOLED_SQUARES)
    return cv2.boxFilter(image, -1, side, normalize=False, borderType=cv2.BORDER_CONSTANT)


def _spread_out(looks: np.ndarray) -> np.ndarray:
    """The first look, then each time the one farthest from those chosen, so that a rare guise is kept."""
    chosen = [0]
    while len(chosen) < min(len(looks), _MAX_ANCHORS):
        chosen.append(int(np.linalg.norm(looks[:, None] - looks[chosen], axis=2).min(1).argmax()))
    return looks[chosen]
