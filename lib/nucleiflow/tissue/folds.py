"""Folds."""

import numpy as np

from nucleiflow.tissue.colours import Colours


def find_folds(colours: Colours, stained: np.ndarray) -> np.ndarray:
    return np.zeros_like(stained)
