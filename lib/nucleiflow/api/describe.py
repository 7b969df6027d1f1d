"""The nuclei of an image, with what a model of cell types reads of them."""

from typing import NamedTuple

import numpy as np

from nucleiflow.api.measure import measure
from nucleiflow.api.segment import find_nuclei
from nucleiflow.settings import Settings


class Described(NamedTuple):
    labels: np.ndarray
    columns: dict[str, np.ndarray]
    appearance: np.ndarray
    """Like the columns, it has row i for label i + 1."""
    stain_type: str


def describe_nuclei(rgb: np.ndarray, mpp: float, settings: Settings, with_columns: bool) -> Described:
    """Finds the nuclei of an image.

    Args:
        rgb: 8-bit, of shape (height, width, 3).
        mpp: Micrometres per pixel.
        settings: How to find them.
        with_columns: Whether to measure them too.
    """
    labels, appearance, stain_type = find_nuclei(rgb, mpp, settings)
    table = measure(rgb, labels, mpp, stain_type=stain_type) if with_columns else {}
    return Described(labels, {name: np.asarray(table[name]) for name in table}, appearance, stain_type)
