"""A generalised regression neural network (Specht 1991) with one output for each class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_PATTERNS = 480  # the cost of classifying grows with their number
_SPREADS = np.geomspace(0.3, 12, 17)
_RIDGE_POINTS = 5  # with this many points, the measured scatter counts as much as a round one


@dataclass(frozen=True)
class Grnn:
    """Stored patterns that vote for their classes, each by a Gaussian of `spread` in its distance."""

    centre: np.ndarray  # (features,)
    projection: np.ndarray  # (features, axes): makes the scatter within classes round
    patterns: np.ndarray  # (n, axes), projected
    targets: np.ndarray  # (n,): each pattern's class
    spread: float

    def project(self, features: np.ndarray) -> np.ndarray:
        """`features` of shape (..., features), on the axes of the patterns."""
        return (features - self.centre) @ self.projection

    def votes(self, projected: np.ndarray) -> np.ndarray:
        """(..., classes): each class's share of the vote, for the `projected` features."""
        return _shares(_distances(projected, self.patterns), self.targets, self.spread)


def fit(features: np.ndarray, targets: np.ndarray, points: np.ndarray) -> tuple[Grnn, np.ndarray]:
    """Fits a network, with the spread that has the least squared error when each point is left out.

    Args:
        features: (windows, features).
        targets: Each window's class, from 0.
        points: The point, from 0, that each window lies around. A point's windows overlap, so they are left
            out together.

    Returns:
        The network, and the class that each point gets when it is left out.
    """
    kept, centre, deviation = _thinned(targets, points), features.mean(0), features.std(0) + 1e-6
    scaled = (features - centre) / deviation
    total, ridge = _Moments.of(scaled, targets, targets.max() + 1), _RIDGE_POINTS / (points.max() + 1)
    trials = []
    for point in range(points.max() + 1):
        own, others = points == point, kept[points[kept] != point]
        axes = _discriminants(total.less(_Moments.of(scaled[own], targets[own], len(total.counts))), ridge)
        distances = _distances(scaled[own] @ axes, scaled[others] @ axes)
        trials.append([_shares(distances, targets[others], spread) for spread in _SPREADS])
    truths = np.eye(targets.max() + 1)[targets[np.unique(points, return_index=True)[1]]]
    errors = sum(
        ((np.array(shares) - truth) ** 2).mean((1, 2)) for shares, truth in zip(trials, truths, strict=True)
    )
    best = int(np.argmin(errors))
    axes = _discriminants(total, ridge)
    network = Grnn(
        centre, axes / deviation[:, None], scaled[kept] @ axes, targets[kept], float(_SPREADS[best])
    )
    return network, np.array([shares[best].mean(0).argmax() for shares in trials])


def _thinned(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The windows to keep: an even share for each class, taken evenly from its points."""
    order = np.argsort(points, kind="stable")
    members = [order[targets[order] == target] for target in np.unique(targets)]
    share = MAX_PATTERNS // len(members)
    return np.concatenate(
        [own[np.linspace(0, len(own) - 1, min(share, len(own)), dtype=int)] for own in members]
    )


class _Moments(NamedTuple):
    """Sums over windows, from which those of one point are quick to take away."""

    counts: np.ndarray  # (classes,)
    sums: np.ndarray  # (classes, features)
    products: np.ndarray  # (features, features)

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray, class_count: int) -> "_Moments":
        members = np.eye(class_count)[targets]
        return cls(members.sum(0), members.T @ features, features.T @ features)

    def less(self, part: "_Moments") -> "_Moments":
        return _Moments(*(whole - own for whole, own in zip(self, part, strict=True)))


def _discriminants(moments: _Moments, ridge: float) -> np.ndarray:
    """(features, classes - 1): Fisher's axes, along which classes differ and the scatter within them is 1."""
    means = moments.sums / moments.counts[:, None]
    scatter = (moments.products - means.T @ moments.sums) / moments.counts.sum()
    differences = means[1:] - means[0]
    directions = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), differences.T)
    variances, turn = np.linalg.eigh(differences @ directions)
    return directions @ turn / np.sqrt(np.maximum(variances, 1e-9))


def _distances(inputs: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Squared distances to the patterns, less the least of them, so that some weight is always 1."""
    inputs, patterns = inputs.astype(np.float32), patterns.astype(np.float32)
    distances = inputs @ (-2 * patterns.T)
    distances += (patterns**2).sum(1)
    distances -= distances.min(-1, keepdims=True)
    return distances


def _shares(distances: np.ndarray, targets: np.ndarray, spread: float) -> np.ndarray:
    # Clipping keeps the weights clear of denormal numbers, which are slow.
    weights = distances * np.float32(-0.5 / spread**2)
    np.exp(weights.clip(-60, 0, weights), weights)
    # A class weighs the same however often it was clicked.
    votes = weights @ (np.eye(targets.max() + 1)[targets] / np.bincount(targets)).astype(np.float32)
    return votes / votes.sum(-1, keepdims=True)
