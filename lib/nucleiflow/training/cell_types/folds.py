"""Which marked nuclei are left out together, so that a model is tested on what it has not seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

MAX_FOLDS = 5


class Folds(NamedTuple):
    numbers: np.ndarray
    """Of each nucleus's fold. Every type is in two folds at least."""
    groups: int
    """How many patients or slides were shared out."""
    by_patient: bool
    split_types: list[str]
    """Those that no other fold would know, and that were cut into strips instead."""


def assign_folds(table: pd.DataFrame) -> Folds:
    """Keeps each patient, or else each slide, of the examples' `table` in one fold."""
    has_patient = table["patient"] != ""
    groups = ("patient " + table["patient"]).where(has_patient, "slide " + table["slide"])
    if groups.nunique() == 1:
        groups, has_patient = table["slide"], has_patient & False
    count = MAX_FOLDS if groups.nunique() == 1 else min(MAX_FOLDS, groups.nunique())
    numbers = np.zeros(len(table), int)
    if groups.nunique() > 1:
        for number, (_, left_out) in enumerate(GroupKFold(count).split(table, groups=groups)):
            numbers[left_out] = number
    by_type = table.groupby("type").indices
    split_types = [name for name, rows in by_type.items() if np.ptp(numbers[rows]) == 0]
    for name in split_types:
        own = table.iloc[by_type[name]]
        along = max(own["x_px"], own["y_px"], key=np.ptp)
        order = np.lexsort([along, own["slide"].to_numpy(str)])
        numbers[by_type[name][order]] = np.arange(len(own)) * count // len(own)
    return Folds(numbers, groups.nunique(), bool(has_patient.any()), split_types)
