"""The cohort's page. It is rewritten on every run, so it loads no compiled kernels and opens no slide."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from nucleiflow.drift import ARRIVED, MIN_SERIES, TimeOrder
from nucleiflow.features.legend import CellType, legend_in
from nucleiflow.report import charts
from nucleiflow.report.flags import explain
from nucleiflow.report.groupings import find_column, groupings
from nucleiflow.report.page import THUMBNAIL, data_uri, number, write_page
from nucleiflow.report.patients import patient_figures
from nucleiflow.report.privacy import without_folders
from nucleiflow.report.trends import (
    NUCLEI,
    STAIN_AND_FOCUS,
    WATCHED,
    Trend,
    class_measures,
    class_names,
    type_measures,
)
from nucleiflow.settings import Settings
from nucleiflow.tissue.classes.palette import css_colours

Row = dict[str, Any]

_STATES = ("failed", "waiting", "flagged", "outlying", "done")  # the most pressing first
_TABLE_COLUMNS = {
    "nuclei": "Nuclei",
    "tissue_mm2": "Tissue, mm²",
    "nuclei_per_mm2": "Nuclei per mm²",
    "area_um2_median": "Median area, µm²",
    "haematoxylin_od": "Haematoxylin, OD",
    "focus": "Focus",
}


@dataclass(frozen=True)
class ListedSlide:
    """One slide as the page shows it."""

    name: str
    state: str
    notes: list[str]
    new: bool
    link: str | None
    thumbnail: str | None
    texts: list[str]
    numbers: list[float | None]
    shares: list[float | None]


def write_cohort_report(
    out: Path,
    rows: list[Row],
    settings: Settings,
    sheet_columns: Sequence[str] = (),
    patient_charts: Sequence[Row] | None = None,
) -> list[str]:
    """Writes the cohort's report.html.

    Args:
        out: The output folder.
        rows: Those of cohort.csv, each also with `new`. The paths under `path`,
            `annotations` and `sheet` are cut to file names wherever a reason quotes them.
        settings: Its `report` section says which of the sheet's columns may be shown.
        sheet_columns: The keys of `rows` that came from a sample sheet.
        patient_charts: The study's, if it has patients. They take the place of the slides' groups.

    Returns:
        A line on the latest lasting change of each measure that has one, or on why none was looked for.
    """
    named = settings.report.date_column
    order = TimeOrder.of(rows, sheet_columns, named and (find_column(named, sheet_columns) or named))
    pooled, dated = order.rows + order.undated, slice(len(order.rows))
    names = np.array([row["slide"] for row in pooled], object)
    classes = class_names(pooled)
    legend = next(filter(None, map(legend_in, filter(_has_current_settings, rows))), [])
    measures = STAIN_AND_FOCUS + NUCLEI + class_measures(classes) + type_measures(legend)
    trends = {measure: Trend.of(measure, order) for measure in measures}
    watched = [trends[measure] for measure in WATCHED if np.isfinite(trends[measure].values[dated]).any()]
    compared = [trend for measure, trend in trends.items() if trend.known and measure not in STAIN_AND_FOCUS]

    oddities = _oddities([trends[measure] for measure in STAIN_AND_FOCUS + NUCLEI], names)
    asked = {
        name: find_column(name, sheet_columns)
        for name in filter(None, (settings.report.group_by, *settings.report.columns))
    }
    shown_columns = list(dict.fromkeys(filter(None, asked.values())))
    groupable = [column for column in sheet_columns if column != order.column or column in shown_columns]
    entries = [_listed(out, row, oddities[row["slide"]], shown_columns, classes, legend) for row in rows]
    entries.sort(key=lambda entry: (_STATES.index(entry.state), not entry.new))
    changes = sorted(
        ((change, trend) for trend in watched for change in trend.changes), key=lambda pair: -pair[0].began
    )
    write_page(
        out / "report.html",
        "cohort.html",
        title=out.resolve().name,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        entries=entries,
        states=Counter(entry.state for entry in entries),
        pooled=pooled,
        changes=[(change.describe(trend.measure.title), change.began) for change, trend in changes],
        order=order,
        is_by_arrival=order.column == ARRIVED,
        shows_dates=order.column in (ARRIVED, *shown_columns),
        min_series=MIN_SERIES,
        headings=[*shown_columns, *_TABLE_COLUMNS.values(), *(f"{one.name}, %" for one in legend)],
        has_builtin_types=bool(legend) and settings.types.model == "builtin",
        absent_columns=[name for name, column in asked.items() if not column],
        text_columns=len(shown_columns),
        table=[vars(entry) for entry in entries],
        classes=css_colours(classes),
        timelines=[
            (
                trend,
                charts.timeline(
                    trend.values[dated], names, trend.outlying[dated], trend.changes, order.batches
                ),
            )
            for trend in watched
        ],
        groupings={
            column: [(trend, charts.boxes(groups, trend.values, names, trend.outlying)) for trend in compared]
            for column, groups in groupings(pooled, groupable, settings.report.group_by).items()
            if patient_charts is None
        },
        charts=patient_charts,
        patient_figures=patient_figures(out, patient_charts or (), shown_columns),
    )
    return order.notes + [
        f"Drift: {latest.describe(trend.measure.column)}, from {order.describe_batch(latest.began)} on."
        for trend in watched
        for latest in trend.changes[-1:]
    ]


def _has_current_settings(row: Row) -> bool:
    return "old_settings" not in (row.get("flags") or ())


def _oddities(trends: list[Trend], names: np.ndarray) -> dict[str, list[str]]:
    """For each slide, a sentence on each measure in which it lies far from the others."""
    notes = defaultdict(list)
    for trend in trends:
        for i in np.flatnonzero(trend.outlying):
            side = "high" if trend.deviations[i] > 0 else "low"
            value = f"{number(trend.values[i])} {trend.measure.unit}".strip()
            notes[names[i]].append(f"{trend.measure.title} is unusually {side} ({value}).")
    return notes


def _listed(
    out: Path,
    row: Row,
    oddities: list[str],
    sheet_columns: list[str],
    classes: list[str],
    legend: list[CellType],
) -> ListedSlide:
    done, folder = row["status"] == "done", f"slides/{row['slide']}"
    flags = [explain(flag, row) for flag in row.get("flags") or ()]
    thumbnail = Path(out, folder, THUMBNAIL)
    link = f"{folder}/report.html" if done else row.get("log")
    paths = [row.get("path"), row.get("annotations"), row.get("sheet"), out.absolute()]
    # Another model's types may have the same names.
    type_shares = [row.get(f"{one.prefix}_percent") if _has_current_settings(row) else None for one in legend]
    return ListedSlide(
        name=row["slide"],
        state=("flagged" if flags else "outlying" if oddities else "done") if done else row["status"],
        notes=[without_folders(note, paths) for note in (row.get("reason"), *flags, *oddities) if note],
        new=row["new"],
        link=quote(str(link), errors="surrogateescape") if link else None,
        thumbnail=data_uri(thumbnail.read_bytes(), "webp") if done and thumbnail.exists() else None,
        texts=[row.get(column) or "" for column in sheet_columns],
        numbers=[row.get(column) for column in _TABLE_COLUMNS] + type_shares,
        shares=[row.get(f"class_{name}_percent") for name in classes],
    )
