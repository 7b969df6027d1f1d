"""What the cohort page says about each per-slide measure: its changes over time, and its outliers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nucleiflow.drift import Change, TimeOrder, find_changes
from nucleiflow.features.legend import CellType
from nucleiflow.report.page import number

OUTLIER_DEVIATIONS = 4.5
_MIN_SLIDES_FOR_OUTLIERS = 8
_STAIN_TITLES = {"he": "H&E", "hdab": "H-DAB"}


class Measure(NamedTuple):
    """A number that each slide has, and what the page calls it."""

    column: str  # of cohort.csv
    title: str
    unit: str = ""


STAIN_AND_FOCUS = [
    Measure("haematoxylin_od", "Haematoxylin", "OD"),
    Measure("eosin_od", "Eosin", "OD"),
    Measure("focus", "Focus"),
]
NUCLEI = [
    Measure("nuclei_per_mm2", "Density of nuclei", "per mm²"),
    Measure("area_um2_median", "Nuclear area", "µm²"),
    Measure("haematoxylin_mean_od_median", "Nuclear haematoxylin", "OD"),
    Measure("circularity_median", "Circularity"),
    Measure("eccentricity_median", "Eccentricity"),
    Measure("nearest_neighbour_um_median", "Nearest neighbour", "µm"),
]
WATCHED = STAIN_AND_FOCUS + NUCLEI[:3]
# These are findings, which differ between patients without any fault, so no slide is outlying in them.
INDEX = [
    Measure("positive_percent", "Positive nuclei", "%"),
    Measure("h_score", "H-score"),
    Measure("hotspot_positive_percent", "Positive in the hotspot", "%"),
]


@dataclass(frozen=True)
class Trend:
    """One measure across the pooled slides."""

    measure: Measure
    values: np.ndarray  # one for each pooled slide, with undated ones last; NaN where it has none
    changes: list[Change]
    deviations: np.ndarray  # robust, from the level of the slide's own period

    @classmethod
    def of(cls, measure: Measure, order: TimeOrder) -> "Trend":
        """The trend of `measure` over the slides of `order`."""
        values = np.array([row.get(measure.column) for row in order.rows + order.undated], float)
        dated = len(order.rows)
        changes = find_changes(values[:dated], order.batches) if measure in WATCHED else []
        return cls(measure, values, changes, _deviations(values, changes, dated))

    @property
    def outlying(self) -> np.ndarray:
        """Whether each slide lies far from the others of its period."""
        return np.abs(self.deviations) > OUTLIER_DEVIATIONS


class Period(NamedTuple):
    """The slides from a lasting change to the next, as indices of their order in time."""

    start: int
    end: int
    changes: list[str]
    """A clause on each measure that changed at its start."""


@dataclass(frozen=True)
class Pool:
    """The pooled slides of one type of stain. They are judged only against one another."""

    stain: str
    title: str
    """Empty in a cohort that has only H&E."""
    order: TimeOrder
    trends: list[Trend]

    @classmethod
    def of(cls, stain: str, order: TimeOrder, is_named: bool) -> "Pool":
        """For the slides of a `stain` in their `order`. It has a title if it `is_named`."""
        trends = [Trend.of(measure, order) for measure in STAIN_AND_FOCUS + NUCLEI]
        return cls(stain, stain_title(stain) if is_named else "", order, trends)

    @property
    def rows(self) -> list[Mapping[str, Any]]:
        """The slides, in the order of the trends' values."""
        return self.order.rows + self.order.undated

    @property
    def watched(self) -> list[Trend]:
        """The trends in which drift is looked for, as far as slides with a date have values."""
        dated = slice(len(self.order.rows))
        return [one for one in self.trends if one.measure in WATCHED and np.isfinite(one.values[dated]).any()]

    @cached_property
    def oddities(self) -> dict[str, list[str]]:
        """For each outlying slide, a sentence on each measure in which it lies far from the others."""
        notes, rows = defaultdict(list), self.rows
        for trend in self.trends:
            for i in np.flatnonzero(trend.outlying):
                side = "high" if trend.deviations[i] > 0 else "low"
                value = f"{number(trend.values[i])} {trend.measure.unit}".strip()
                notes[rows[i]["slide"]].append(f"{trend.measure.title} is unusually {side} ({value}).")
        return dict(notes)

    @cached_property
    def periods(self) -> list[Period]:
        """Those after each lasting change, the latest first."""
        clauses = defaultdict(list)
        for trend in self.watched:
            ends = [*(change.began for change in trend.changes[1:]), len(self.order.rows)]
            for change, end in zip(trend.changes, ends, strict=False):
                clauses[change.began, end].append(change.describe(trend.measure.title))
        return [Period(*span, clauses[span]) for span in sorted(clauses, reverse=True)]

    def drift_lines(self) -> list[str]:
        """A line on the latest lasting change of each measure that has one, or on why none was looked for."""
        among = self.title and f" in {self.title} slides"
        return [f"{self.title}: {note}" if self.title else note for note in self.order.notes] + [
            f"Drift: {latest.describe(trend.measure.column)}{among}, "
            f"from {self.order.describe_batch(latest.began)} on."
            for trend in self.watched
            for latest in trend.changes[-1:]
        ]


def stain_title(stain: str) -> str:
    """What the pages call a type of `stain`."""
    return _STAIN_TITLES.get(stain, stain)


def class_names(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The tissue classes that these `rows` of cohort.csv have shares of, sorted."""
    columns = {column for row in rows for column, value in row.items() if isinstance(value, float)}
    return sorted(
        match[1] for column in columns if (match := re.fullmatch("class_(.+)_percent", column, re.S))
    )


def class_measures(names: list[str]) -> list[Measure]:
    """The share of each class in `names`, then the density of nuclei in each."""
    shares = [Measure(f"class_{name}_percent", f"Share of {name}", "%") for name in names]
    return shares + [
        Measure(f"class_{name}_nuclei_per_mm2", f"Nuclei in {name}", "per mm²") for name in names
    ]


def type_measures(legend: Sequence[CellType]) -> list[Measure]:
    """The share of each cell type in the `legend`, then its density, then the spread of its areas."""
    kinds = (
        ("percent", "share", "% of nuclei"),
        ("nuclei_per_mm2", "density", "per mm²"),
        ("area_um2_sd", "SD of area", "µm²"),
    )
    return [
        Measure(f"{one.prefix}_{column}", f"{one.name}: {title}", unit)
        for column, title, unit in kinds
        for one in legend
    ]


def _deviations(values: np.ndarray, changes: list[Change], dated: int) -> np.ndarray:
    if np.isfinite(values).sum() < _MIN_SLIDES_FOR_OUTLIERS:
        return np.zeros(len(values))
    levels = np.array([changes[0].before, *(c.after for c in changes)] if changes else [np.nanmedian(values)])
    periods = np.searchsorted([change.began for change in changes], np.arange(len(values)), "right")
    periods[dated:] = np.abs(values[dated:, None] - levels).argmin(
        1
    )  # An undated slide may be of any period.
    residuals = values - levels[periods]
    # Among slides that are nearly identical, a difference of a few percent is still no outlier.
    scale = max(1.483 * np.nanmedian(np.abs(residuals)), 0.03 * abs(np.nanmedian(values)))
    return residuals / scale if scale else np.zeros(len(values))
