"""What the network takes and gives, in training and in use."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Share = TypeVar("Share", np.ndarray, "Tensor")

# For each 8-bit value: optical density, softened near black, where it is mostly noise, and roughly centred.
NETWORK_INPUT = (np.log(263 / (np.arange(256) + 8)) - 0.7).astype(np.float32)

# In the shipped graph a byte stands for (byte - zero) * scale.
INPUT_SCALE, INPUT_ZERO = 3.5 / 255, 51
LOGIT_SCALE, LOGIT_ZERO = 1 / 16, 128


def flattened(depth: Share) -> Share:
    """A pointed `depth`, which rises in a straight line from 0 to 1, with its top made flat."""
    return depth * (2 - depth)
