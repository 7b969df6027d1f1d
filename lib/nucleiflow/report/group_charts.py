"""The charts that compare groups. Where the cohort has patients, each is one dot, however many slides."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from nucleiflow.report import charts
from nucleiflow.report.groupings import grouping_columns, groups_of
from nucleiflow.report.trends import Measure


class Stratum(NamedTuple):
    """Slides or patients that may be compared, since their stain and the like agree."""

    heading: str
    rows: Sequence[Mapping[str, Any]]
    """Each has its numbers and its sheet's values."""
    slides: Sequence[Sequence[str]]
    """The names of each row's slides."""
    outlying: Mapping[str, np.ndarray] = {}
    """Which rows are, by the column of a measure."""
    tests: Mapping[str, Sequence[Mapping[str, str]]] = {}
    """Its rows of comparisons.csv, by the sheet's column."""


class Plot(NamedTuple):
    """One measure by group. `q_values` has one for each pair of groups that was tested."""

    measure: Measure
    svg: Markup
    q_values: list[float]


class Panel(NamedTuple):
    """The plots of one stratum, and what else differs between its groups."""

    heading: str
    plots: list[Plot]
    confounders: list[str]


def panels(
    strata: Sequence[Stratum], columns: Sequence[str], asked: Sequence[str], measures: Sequence[Measure]
) -> dict[str, list[Panel]]:
    """A panel for each stratum, by each column that groups them, or under an empty name if none does.

    Args:
        strata: Their rows are never charted together.
        columns, asked: See `grouping_columns`.
        measures: Those that a stratum has are plotted.
    """
    rows = [row for stratum in strata for row in stratum.rows]
    chosen = grouping_columns(rows, columns, asked) or [""] if rows else []
    return {column: [_panel(stratum, column, measures) for stratum in strata] for column in chosen}


def _panel(stratum: Stratum, column: str, measures: Sequence[Measure]) -> Panel:
    groups, tests, plots = groups_of(stratum.rows, column), stratum.tests.get(column, ()), []
    titles = np.array([", ".join(names) for names in stratum.slides], object)
    linked = np.array([names[0] for names in stratum.slides], object)
    for measure in measures:
        values = np.array([row.get(measure.column) for row in stratum.rows], float)
        if np.isfinite(values).any():
            outlying = stratum.outlying.get(measure.column, np.zeros(len(values), bool))
            svg = charts.boxes(groups, charts.Dots(values, titles, linked, outlying))
            q_values = [float(test["q_value"]) for test in tests if test["measure"] == measure.column]
            plots.append(Plot(measure, svg, q_values))
    confounders = {factor for test in tests for factor in test["confounded_with"].split(";") if factor}
    return Panel(stratum.heading, plots, sorted(confounders))
