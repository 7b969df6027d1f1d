"""Exact summaries of the main features, gathered batch by batch."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nucleiflow.features.catalogue import (
    ANY_COLUMN,
    COLUMNS,
    FLAGS,
    PLEOMORPHIC,
    SUMMARISED,
    SUMMARISED_BY_TYPE,
)
from nucleiflow.features.legend import CellType
from nucleiflow.features.tally import Tally

Row = dict[str, float | None]


class Summary:
    """The counts, densities and features of some nuclei: in all, and for each type in the `legend`.

    `columns` names those that the nuclei have, which depend on their stain.
    """

    def __init__(self, legend: Sequence[CellType] = (), columns: Collection[str] = COLUMNS) -> None:
        self._features = [name for name in SUMMARISED if name in columns]
        self.all = Group(self._features)
        self._by_type = {one: Group((*SUMMARISED_BY_TYPE, "cell_type_confidence")) for one in legend}

    @property
    def groups(self) -> list["Group"]:
        """Everything that it holds. Summaries of like slides are pooled group by group."""
        return [self.all, *self._by_type.values()]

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
            "nuclei_flagged": self.all.counts["flagged"],
            **self.all.statistics(self._features),
        }
        for name, class_mm2 in class_areas_mm2.items():
            row[f"class_{name}_area_mm2"] = round(class_mm2, 6)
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


class Group:
    """All that is kept of some nuclei. Its `counts`, `classes` and `tallies` add up over slides."""

    def __init__(self, features: Sequence[str]) -> None:
        self.counts: Counter[str] = Counter()
        self.classes: Counter[str] = Counter()
        self.tallies = dict.fromkeys(features, Tally())

    @property
    def nuclei(self) -> int:
        return self.counts["nuclei"]

    @property
    def usable(self) -> int:
        return self.counts["usable"]

    def add(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        trusted = rows[~np.any([columns[flag][rows] for flag in FLAGS], axis=0)]
        usable = rows[~(columns["out_of_focus"][rows] | columns["in_fold"][rows])]
        self.counts.update(nuclei=len(rows), usable=len(usable), flagged=len(rows) - len(trusted))
        self.classes.update(columns["tissue_class"][usable].tolist())
        for name, tally in self.tallies.items():
            self.tallies[name] = tally.merged(Tally.of(columns[name][trusted], ANY_COLUMN[name].decimals))

    def absorb(self, other: "Group") -> None:
        self.counts.update(other.counts)
        self.classes.update(other.classes)
        for name, tally in other.tallies.items():
            self.tallies[name] = self.tallies[name].merged(tally)

    def statistics(self, features: Sequence[str]) -> Row:
        row: Row = {}
        for name in features:
            wanted = ("median", "mean", "sd", *(("cv", "iqr", "p90") if name in PLEOMORPHIC else ()))
            found = self.tallies[name].statistics(ANY_COLUMN[name].decimals, wanted)
            row |= {f"{name}_{statistic}": value for statistic, value in found.items()}
        return row


def _ratio(amount: float, area: float, decimals: int) -> float | None:
    return round(amount / area, decimals) if area else None
