"""Exact summaries of the main features, gathered batch by batch."""

from collections import Counter

import numpy as np

from nucleiflow.features.catalogue import COLUMNS, FLAGS, SUMMARISED


class Summary:
    """Counts each distinct value. Values are rounded, so that takes little memory for any number of them."""

    def __init__(self) -> None:
        self.nuclei = 0
        self.usable = 0
        self.flagged = 0
        self.classes: Counter[str] = Counter()
        self._tallies: dict[str, tuple[np.ndarray, np.ndarray]] = dict.fromkeys(
            SUMMARISED, (np.empty(0), np.empty(0))
        )

    def add(self, columns: dict[str, np.ndarray], rows: np.ndarray) -> None:
        """Adds the nuclei at the indices `rows` of `columns`. Flagged ones are counted, but not measured."""
        trusted = rows[~np.any([columns[flag][rows] for flag in FLAGS], axis=0)]
        usable = rows[~(columns["out_of_focus"][rows] | columns["in_fold"][rows])]
        self.nuclei += len(rows)
        self.usable += len(usable)
        self.flagged += len(rows) - len(trusted)
        self.classes.update(columns["tissue_class"][usable].tolist())
        for name, (known, counts) in self._tallies.items():
            values = columns[name][trusted].astype(np.float64) * 10 ** COLUMNS[name].decimals
            new, new_counts = np.unique(np.rint(values[~np.isnan(values)]), return_counts=True)
            distinct, places = np.unique(np.concatenate([known, new]), return_inverse=True)
            self._tallies[name] = distinct, np.bincount(places, np.concatenate([counts, new_counts]))

    def row(self, usable_mm2: float, class_areas_mm2: dict[str, float]) -> dict[str, float | None]:
        """The summary's columns. What is undefined is None.

        Args:
            usable_mm2: The tissue that they came from, as far as it is in focus and unfolded.
            class_areas_mm2: The part of it that each tissue class covers; empty without a tissue model.
        """
        row = {
            "nuclei": self.nuclei,
            "nuclei_per_mm2": _ratio(self.usable, usable_mm2, 1),
            "usable_nuclei": self.usable,
            "nuclei_flagged": self.flagged,
        }
        for name, (values, counts) in self._tallies.items():
            decimals = COLUMNS[name].decimals
            for statistic, value in _statistics(values / 10**decimals, counts).items():
                row[f"{name}_{statistic}"] = None if value is None else round(float(value), decimals + 1)
        for name, class_mm2 in class_areas_mm2.items():
            row[f"class_{name}_percent"] = _ratio(100 * class_mm2, sum(class_areas_mm2.values()), 2)
            row[f"class_{name}_nuclei_per_mm2"] = _ratio(self.classes[name], class_mm2, 1)
        return row


def _statistics(values: np.ndarray, counts: np.ndarray) -> dict[str, float | None]:
    total = counts.sum()
    if not total:
        return {"median": None, "mean": None, "sd": None}
    middle = counts.cumsum().searchsorted([(total + 1) // 2, total // 2 + 1])
    mean = (values * counts).sum() / total
    sd = np.sqrt(((values - mean) ** 2 * counts).sum() / (total - 1)) if total > 1 else None
    return {"median": values[middle].mean(), "mean": mean, "sd": sd}


def _ratio(amount: float, area: float, decimals: int) -> float | None:
    return round(amount / area, decimals) if area else None
