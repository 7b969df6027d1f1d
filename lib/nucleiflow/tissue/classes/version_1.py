"""What a model of format version 1 knows, worked out from its patterns, since its file does not say."""

import numpy as np

from nucleiflow.stain.density import STAINS, UNMIX
from nucleiflow.tissue.classes.familiarity import Familiarity
from nucleiflow.tissue.classes.grnn import Grnn
from nucleiflow.tissue.classes.restaining import other_stain
from nucleiflow.tissue.classes.windows import COLOUR_COUNT, Texture

_KNOWN_RADIUS = 0.46
_COPIES = 64
# Of the logarithm of a gain. Co-occurrence statistics follow stain strength more than rings do.
_TEXTURE_DEVIATIONS = {"fourier": 0.12, "glcm": 0.3}
_PATTERNS_PER_POINT = 25


def derive_familiarity(network: Grnn, texture: Texture) -> Familiarity:
    """Turns the patterns of `network` back into features of `texture`, and varies their stains."""
    features = network.patterns @ np.linalg.pinv(network.projection) + network.centre
    rng = np.random.default_rng(0)
    copies = [_restained(features, _TEXTURE_DEVIATIONS[texture], rng) for _ in range(_COPIES)]
    # The file keeps each point's patterns together.
    points = np.arange(len(features)) // _PATTERNS_PER_POINT
    return Familiarity.of(
        np.concatenate(copies), np.tile(network.targets, _COPIES), np.tile(points, _COPIES), _KNOWN_RADIUS
    )


def _restained(features: np.ndarray, texture_deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Exact for the stains' means, and near enough for the rest."""
    texture, colours = np.split(features, [-COLOUR_COUNT], 1)
    change = other_stain(rng)
    density = colours.reshape(len(features), -1, 3) @ STAINS @ change[:, :3].T
    density[:, [0, 2, 3]] += change[:, 3]  # the second is a deviation
    # Sharpness and compression tilt the spectrum.
    first, last = rng.normal(0, texture_deviation, 2)
    gains = np.exp(np.linspace(first, last, texture.shape[1]))
    return np.c_[texture * gains, (density @ UNMIX).reshape(colours.shape)]
