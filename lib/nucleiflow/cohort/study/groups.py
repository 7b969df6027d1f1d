"""Writes comparisons.csv and the figures: which columns and measures they take, and where they go."""

import re
from collections.abc import Iterable, Sequence

from nucleiflow.cohort.records.table import Row
from nucleiflow.cohort.study import figures
from nucleiflow.cohort.study.cases import Case, names_stain
from nucleiflow.cohort.study.comparisons import (
    ALL,
    COLUMNS,
    MAX_GROUPS,
    Grouping,
    compare,
    groupings_by,
    is_measure,
)
from nucleiflow.cohort.study.confounding import Period
from nucleiflow.cohort.study.labels import folded_stain, listed, named_columns
from nucleiflow.cohort.study.record import Chart, StudyWriter
from nucleiflow.cohort.study.titles import is_main, title_of
from nucleiflow.core.checksums import digest
from nucleiflow.core.tables import csv_text, find_column
from nucleiflow.errors import InputError
from nucleiflow.features.legend import legend_in
from nucleiflow.settings import Settings

_ENOUGH_CHARTS = 4
_DIGITS = 6


def write_groups(
    writer: StudyWriter,
    patients: dict[Case, Row],
    pooled: Iterable[Row],
    periods: Sequence[Period],
    settings: Settings,
) -> None:
    """Compares the groups, and draws them.

    Args:
        writer: Takes the files and the notes.
        patients: The rows of patients.csv that have numbers.
        pooled: What `Pooler` gave for each of them.
        periods: Of drift.
        settings: Of the run.
    """
    first = next(iter(patients))
    measures = list({column: None for row in pooled for column in row if is_measure(column, row[column])})
    columns = list(first.values)
    if apart := [name for name in settings.study.compare if find_column(name, first.stratum)]:
        raise InputError(f"Setting study.compare: rows that differ in {apart[0]!r} are never compared.")
    named = named_columns("compare", settings.study.compare, columns)
    leading = settings.report.group_by and find_column(settings.report.group_by, columns)
    by_column = {}
    for column in sorted(named or columns, key=lambda column: column != leading):
        if groupings := list(groupings_by(column, patients, is_named=column in (*named, leading))):
            by_column[column] = groupings
            compare(groupings, measures, periods)
        if groupings or column in (*named, leading):
            writer.study.notes += _notes(column, groupings, patients)
    header = [*COLUMNS[:3], *first.stratum, *COLUMNS[3:]]
    rows = [row for groupings in by_column.values() for one in groupings for row in one.contrasts]
    writer.put(
        writer.folder.comparisons, csv_text([header, *([_brief(row[c]) for c in header] for row in rows)])
    )

    shown = named_columns("figures", settings.study.figures, measures) or list(filter(is_main, measures))
    charted: list[Grouping] = []
    for groupings in by_column.values():
        charted += groupings if named or len(charted) < _ENOUGH_CHARTS else []
    strata = [one.stratum for one in charted]
    for whole in groupings_by("", patients, is_named=False):
        if whole.stratum not in strata and (len(whole.groups[ALL]) > 1 or not strata):
            charted.append(whole)
    writer.study.charts = [_chart(writer, grouping, shown) for grouping in charted]


def _notes(column: str, groupings: Sequence[Grouping], patients: dict[Case, Row]) -> list[str]:
    notes = [] if groupings else [f"{column!r} does not divide the patients into 2 to {MAX_GROUPS} groups."]
    if divided := {case.patient for case in patients if len(case.values[column]) > 1}:
        notes.append(f"Patients whose slides differ in {column!r} are not compared by it: {listed(divided)}.")
    causes = {row["confounded_with"] for grouping in groupings for row in grouping.contrasts}
    if factors := {factor for cause in causes for factor in cause.split(";") if factor}:
        notes.append(f"The groups of {column!r} are confounded with {listed(factors)}.")
    return notes


def _brief(value: object) -> object:
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value


def _chart(writer: StudyWriter, grouping: Grouping, measures: Sequence[str]) -> Chart:
    """The figures of one grouping. Their folder and heading name its stratum, but take H&E for granted."""
    names = [grouping.column or "patients"]
    for column, value in grouping.stratum.items():
        if folded_stain(value) or not names_stain(column):
            names.append(value or f"no {column}")
    heading = ", ".join("H-DAB" if name == "hdab" else name for name in names)
    folder = writer.folder.figures.joinpath(*map(_file_name, names))
    any_case = next(case for group in grouping.groups.values() for case in group)
    legend = legend_in(any_case.pieces[0].slide.summary)
    chart = Chart(column=grouping.column, heading=heading, figures={})
    for measure in measures:
        if any(len(grouping.values(group, measure)) for group in grouping.groups):
            title = title_of(measure, legend)
            paths = {
                kind: writer.put(folder / f"{_file_name(measure)}.{kind}", content)
                for kind, content in figures.draw(grouping, measure, title, heading).items()
            }
            chart.figures[paths["svg"]] = title
    return chart


def _file_name(text: str) -> str:
    """Distinct for each `text`."""
    plain = re.sub(r"[^\w -]", "_", text)[:60].strip()
    return plain if plain == text else f"{plain}-{digest(text)[:6]}"
