"""The groups that a sheet's columns make, compared with the patient as the unit."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.stats import false_discovery_control

from nucleiflow.cohort.records.table import Row
from nucleiflow.cohort.study.cases import Case
from nucleiflow.cohort.study.confounding import Period, confounders
from nucleiflow.cohort.study.statistics import Contrast, contrasts
from nucleiflow.core.spelling import in_natural_order

ALL, MAX_GROUPS = "All", 12
COLUMNS = (
    "column", "group_a", "group_b", "measure", "n_a", "n_b", "median_a", "median_b", *Contrast._fields,
    "q_value", "confounded_with", "patients_left_out",
)  # fmt: skip

# Areas grow with a patient's slides, as counts do. The others say how sure a method was, or where.
_NO_MEASURE = re.compile(
    r"(?!.*per_mm2).*_mm2|agreement_.*|type_.*_confidence_mean|hotspot_.*_um|positive_percent_.+", re.DOTALL
)


@dataclass
class Grouping:
    """The patients of one stratum, by one column of the sheet."""

    column: str
    stratum: dict[str, str]
    groups: dict[str, dict[Case, Row]]
    """Each group's rows of patients.csv."""
    left_out: int = 0
    """Patients with no value in the column, or with several."""
    contrasts: list[Row] = field(default_factory=list)
    """Its rows of comparisons.csv."""

    def values(self, group: str, measure: str) -> np.ndarray:
        """Those that the patients of a `group` have of a `measure`."""
        return np.array([row[measure] for row in self.groups[group].values() if row.get(measure) is not None])


def is_measure(column: str, value: object) -> bool:
    """Whether a `column` of pooled nuclei, which has this `value`, can be compared between patients."""
    return column == "allred_score" or (isinstance(value, float) and not _NO_MEASURE.fullmatch(column))


def groupings_by(column: str, patients: dict[Case, Row], is_named: bool) -> Iterator[Grouping]:
    """The `patients` of each stratum by their `column`, or all together if that is empty.

    Unless the column `is_named` by a setting, most patients must have one value in it, and share that.
    """
    strata = defaultdict(list)
    for case in patients:
        strata[tuple(case.stratum.values())].append(case)
    for _, cases in sorted(strata.items()):
        groups, divided = defaultdict[str, dict[Case, Row]](dict), 0
        for case in cases:
            values = case.values[column] if column else [ALL]
            divided += len(values) > 1
            if len(values) == 1:
                groups[values[0]][case] = patients[case]
        grouped = sum(map(len, groups.values()))
        is_plain = len(groups) <= (grouped + 1) // 2 and divided <= grouped
        if not column or (1 < len(groups) <= MAX_GROUPS and (is_named or is_plain)):
            ordered = {name: groups[name] for name in sorted(groups, key=in_natural_order)}
            yield Grouping(column, cases[0].stratum, ordered, len(cases) - grouped)


def compare(groupings: Sequence[Grouping], measures: Sequence[str], periods: Sequence[Period]) -> None:
    """Fills in the contrasts of the `groupings` of one column, which share a false discovery rate.

    Args:
        groupings: One for each stratum.
        measures: The columns of patients.csv to compare.
        periods: Of drift.
    """
    for grouping in groupings:
        grouping.contrasts = list(_contrasts(grouping, measures, periods))
    if rows := [row for grouping in groupings for row in grouping.contrasts]:
        rates = false_discovery_control([row["p_value"] for row in rows])
        for row, q_value in zip(rows, rates.tolist(), strict=True):
            row["q_value"] = q_value


def _contrasts(grouping: Grouping, measures: Sequence[str], periods: Sequence[Period]) -> Iterator[Row]:
    values = {
        group: {measure: own for measure in measures if len(own := grouping.values(group, measure))}
        for group in grouping.groups
    }
    medians = {group: {name: float(np.median(own[name])) for name in own} for group, own in values.items()}
    for first, second in combinations(grouping.groups, 2):
        pair = grouping.stratum | {
            "column": grouping.column,
            "group_a": first,
            "group_b": second,
            "confounded_with": ";".join(
                confounders(grouping.groups[first], grouping.groups[second], periods)
            ),
            "patients_left_out": grouping.left_out,
        }
        shared = {
            name: (a, values[second][name]) for name, a in values[first].items() if name in values[second]
        }
        for (measure, (a, b)), found in zip(shared.items(), contrasts(list(shared.values())), strict=True):
            sizes = {"n_a": len(a), "n_b": len(b)}
            middles = {"median_a": medians[first][measure], "median_b": medians[second][measure]}
            yield pair | {"measure": measure} | sizes | middles | found._asdict()
