"""What the network sees of an 8-bit value, in training and in use."""

import numpy as np

# Optical density, softened near black, where it would be mostly noise, and roughly centred.
NETWORK_INPUT = (np.log(263 / (np.arange(256) + 8)) - 0.7).astype(np.float32)
