"""A generalised regression neural network (Specht 1991) with one output for each class."""

from dataclasses import dataclass

import numpy as np

MAX_PATTERNS = 480  # the cost of classifying grows with their number
_SPREADS = np.geomspace(0.3, 12, 17)
_RIDGE = 0.01


@dataclass(frozen=True)
class Grnn:
    """Stored patterns that vote for their classes, each by a Gaussian of `spread` in its distance."""

    centre: np.ndarray  # (features,)
    projection: np.ndarray  # (features, features): makes the scatter within classes round
    patterns: np.ndarray  # (n, features), projected
    targets: np.ndarray  # (n,): each pattern's class
    spread: float

    def votes(self, features: np.ndarray) -> np.ndarray:
        """(..., classes): each class's share of the vote, for `features` of shape (..., features)."""
        distances = _distances((features - self.centre) @ self.projection, self.patterns)
        return _shares(distances, self.targets, self.spread)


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
    kept = _thinned(targets, points)
    trials = []
    for point in range(points.max() + 1):
        others = kept[points[kept] != point]
        centre, projection = _whitening(features[others], targets[others])
        projected = (features - centre) @ projection
        distances = _distances(projected[points == point], projected[others])
        trials.append([_shares(distances, targets[others], spread) for spread in _SPREADS])
    truths = np.eye(targets.max() + 1)[targets[np.unique(points, return_index=True)[1]]]
    errors = sum(
        ((np.array(shares) - truth) ** 2).mean((1, 2)) for shares, truth in zip(trials, truths, strict=True)
    )
    best = int(np.argmin(errors))
    centre, projection = _whitening(features[kept], targets[kept])
    patterns = (features[kept] - centre) @ projection
    network = Grnn(centre, projection, patterns, targets[kept], float(_SPREADS[best]))
    return network, np.array([shares[best].mean(0).argmax() for shares in trials])


def _thinned(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The windows to keep: an even share for each class, taken evenly from its points."""
    order = np.argsort(points, kind="stable")
    members = [order[targets[order] == target] for target in np.unique(targets)]
    share = MAX_PATTERNS // len(members)
    return np.concatenate(
        [own[np.linspace(0, len(own) - 1, min(share, len(own)), dtype=int)] for own in members]
    )


def _whitening(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardises, then shrinks the directions in which tissue of one class varies."""
    centre, deviation = features.mean(0), features.std(0) + 1e-6
    scaled = (features - centre) / deviation
    means = np.array([scaled[targets == target].mean(0) for target in range(targets.max() + 1)])
    residuals = scaled - means[targets]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    return centre, axes / np.sqrt(variances + _RIDGE) / deviation[:, None]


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
