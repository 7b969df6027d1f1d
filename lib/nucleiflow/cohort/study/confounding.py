"""Whether two groups also differ in how their slides were made."""

from collections.abc import Iterator, Sequence

import numpy as np

from nucleiflow.cohort.records.table import CohortTable, Row
from nucleiflow.cohort.study.cases import Case
from nucleiflow.cohort.study.statistics import ALPHA, contrast
from nucleiflow.core.tables import find_column
from nucleiflow.drift import TimeOrder, find_changes

Period = dict[str, bool]
"""Whether each slide that has a place in time came after one lasting change."""

# Unlike a slide's mean densities, its references do not follow how crowded its nuclei are.
_SCAN_FACTORS = {
    "mpp": ("pixel size", 0.02),
    "haematoxylin_reference_od": ("stain strength", 0.1),
    "eosin_reference_od": ("stain strength", 0.1),
}
"""What each column stands for, and the least share by which the groups' geometric means must differ."""
_LEAST_SHARE_OF_PERIOD = 0.25


def drift_periods(cohort: CohortTable, date_column: str | None, watched: Sequence[str]) -> list[Period]:
    """One for each lasting change in the `watched` columns of `cohort`, in the order of `date_column`."""
    named, periods = date_column and (find_column(date_column, cohort.sheet_columns) or date_column), []
    for order in TimeOrder.by_stain(cohort.rows, cohort.sheet_columns, named).values():
        series = (np.array([row.get(column) for row in order.rows], float) for column in watched)
        for start in {change.began for values in series for change in find_changes(values, order.batches)}:
            periods.append({row["slide"]: place >= start for place, row in enumerate(order.rows)})
    return periods


def confounders(a: dict[Case, Row], b: dict[Case, Row], periods: Sequence[Period]) -> list[str]:
    """Which of pixel size, stain strength and the drift `periods` differ between the patients `a` and `b`."""

    def found() -> Iterator[str]:
        for column, (factor, share) in _SCAN_FACTORS.items():
            first, second = (_known([row.get(column) for row in group.values()]) for group in (a, b))
            if _differ(np.log(first), np.log(second), np.log1p(share)):
                yield factor
        for period in periods:
            first, second = (_known([_share_after(period, case) for case in group]) for group in (a, b))
            if _differ(first, second, _LEAST_SHARE_OF_PERIOD):
                yield "drift period"

    return list(dict.fromkeys(found()))


def _known(values: Sequence[float | None]) -> np.ndarray:
    return np.array([value for value in values if value is not None])


def _share_after(period: Period, case: Case) -> float | None:
    after = [period[piece.slide.name] for piece in case.pieces if piece.slide.name in period]
    return sum(after) / len(after) if after else None


def _differ(a: np.ndarray, b: np.ndarray, least: float) -> bool:
    """No test can show it for a few patients, so groups that do not overlap count too."""
    if not (len(a) and len(b)) or abs(a.mean() - b.mean()) <= least:
        return False
    found = contrast(a, b)
    return found.p_value < ALPHA or abs(found.cliffs_delta) == 1
