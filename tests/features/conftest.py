import numpy as np
import pytest
from scipy import ndimage

from nucleiflow.demo import draw_field


@pytest.fixture(scope="session")
def field():
    """At the analysis resolution, with awkward labels among the drawn ones."""
    rgb, labels = draw_field((200, 240), mpp=0.5, seed=3)
    labels = labels.astype(np.int64)
    labels[ndimage.binary_erosion(labels == np.bincount(labels.ravel())[1:].argmax() + 1, iterations=3)] = 0
    labels[labels == 9] = 4  # in two pieces
    return rgb, labels * 1_000_003
