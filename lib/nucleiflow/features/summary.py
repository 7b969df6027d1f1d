"""Exact summaries of the main features, gathered batch by batch."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from nucleiflow.features.catalogue import ANY_COLUMN, FLAGS, SUMMARISED, SUMMARISED_BY_TYPE
from nucleiflow.features.legend import CellType

Row = dict[str, float | None]


class Summary:
    """The counts, densities and features of some nuclei: in all, and for each type in the `legend`."""

    def __init__(self, legend: Sequence[CellType] = ()) -> None:
        self.all = _Group(SUMMARISED)
        self._by_type = {one: _Group((*SUMMARISED_BY_TYPE, "cell_type_confidence")) for one in legend}

    def add(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        """Adds the nuclei at the indices `rows` of `columns`. Flagged ones are counted, but not measured."""
        self.all.add(columns, rows)
        for cell_type, group in self._by_type.items():
            if len(own := rows[columns["cell_type"][rows] == cell_type.name]):
                group.add(columns, own)

    def row(self, usable_mm2: float, class_areas_mm2: dict[str, float]) -> Row:
        """The summary's columns. What is undefined is None.

        Args:
            usable_mm2: The tissue that they came from, as far as it is in focus and unfolded.
            class_areas_mm2: The part of it that each tissue class covers; empty without a tissue model.
        """
        row = {
            "nuclei": self.all.nuclei,
            "nuclei_per_mm2": _ratio(self.all.usable, usable_mm2, 1),
            "usable_nuclei": self.all.usable,
            "nuclei_flagged": self.all.flagged,
            **self.all.statistics(SUMMARISED),
        }
        for name, class_mm2 in class_areas_mm2.items():
            row[f"class_{name}_percent"] = _ratio(100 * class_mm2, sum(class_areas_mm2.values()), 2)
            row[f"class_{name}_nuclei_per_mm2"] = _ratio(self.all.classes[name], class_mm2, 1)
        for cell_type, group in self._by_type.items():
            own = {
                "nuclei": group.nuclei,
                "nuclei_per_mm2": _ratio(group.usable, usable_mm2, 1),
                "percent": _ratio(100 * group.usable, self.all.usable, 2),
                "confidence_mean": group.statistics(["cell_type_confidence"])["cell_type_confidence_mean"],
                **group.statistics(SUMMARISED_BY_TYPE),
            }
            for name, class_mm2 in class_areas_mm2.items():
                own[f"nuclei_per_mm2_in_{name}"] = _ratio(group.classes[name], class_mm2, 1)
            row |= {f"{cell_type.prefix}_{column}": value for column, value in own.items()}
        return row


class _Group:
    """Counts each distinct value. Values are rounded, so that takes little memory for any number of them."""

    def __init__(self, features: Sequence[str]) -> None:
        self.nuclei = 0
        self.usable = 0
        self.flagged = 0
        self.classes: Counter[str] = Counter()
        self._tallies: dict[str, tuple[np.ndarray, np.ndarray]] = dict.fromkeys(
            features, (np.empty(0), np.empty(0))
        )

    def add(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        trusted = rows[~np.any([columns[flag][rows] for flag in FLAGS], axis=0)]
        usable = rows[~(columns["out_of_focus"][rows] | columns["in_fold"][rows])]
        self.nuclei += len(rows)
        self.usable += len(usable)
        self.flagged += len(rows) - len(trusted)
        self.classes.update(columns["tissue_class"][usable].tolist())
        for name, (known, counts) in self._tallies.items():
            values = columns[name][trusted].astype(np.float64) * 10 ** ANY_COLUMN[name].decimals
            new, new_counts = np.unique(np.rint(values[~np.isnan(values)]), return_counts=True)
            distinct, places = np.unique(np.concatenate([known, new]), return_inverse=True)
            self._tallies[name] = distinct, np.bincount(places, np.concatenate([counts, new_counts]))

    def statistics(self, features: Sequence[str]) -> Row:
        row: Row = {}
        for name in features:
            (values, counts), decimals = self._tallies[name], ANY_COLUMN[name].decimals
            for statistic, value in _statistics(values / 10**decimals, counts).items():
                row[f"{name}_{statistic}"] = None if value is None else round(float(value), decimals + 1)
        return row


def _statistics(values: np.ndarray, counts: np.ndarray) -> Row:
    total = counts.sum()
    if not total:
        return {"median": None, "mean": None, "sd": None}
    middle = counts.cumsum().searchsorted([(total + 1) // 2, total // 2 + 1])
    mean = (values * counts).sum() / total
    sd = np.sqrt(((values - mean) ** 2 * counts).sum() / (total - 1)) if total > 1 else None
    return {"median": values[middle].mean(), "mean": mean, "sd": sd}


def _ratio(amount: float, area: float, decimals: int) -> float | None:
    return round(amount / area, decimals) if area else None
