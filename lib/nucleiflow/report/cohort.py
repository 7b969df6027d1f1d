"""The cohort's page. It is rewritten on every run, so it loads no compiled kernels and opens no slide."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from nucleiflow.core.tables import find_column
from nucleiflow.drift import ARRIVED, MIN_SERIES, TimeOrder
from nucleiflow.features.legend import legend_in
from nucleiflow.report import charts
from nucleiflow.report.flags import explain
from nucleiflow.report.group_charts import Stratum, panels
from nucleiflow.report.groupings import grouping_columns
from nucleiflow.report.listing import has_current_settings, list_slides
from nucleiflow.report.page import filled, write_page
from nucleiflow.report.patients import Study, patient_panels
from nucleiflow.report.trends import INDEX, NUCLEI, Pool, Trend, class_measures, class_names, type_measures
from nucleiflow.settings import Settings
from nucleiflow.tissue.classes.palette import css_colours

Row = dict[str, Any]

# A slide is given these by comparison with the others, so its published page cannot know of them.
_FLAGS_FROM_COHORT = ("other_extent", "duplicate")


class Told(NamedTuple):
    """What the cohort's page says that belongs elsewhere too."""

    drift: list[str]
    """A line on the latest lasting change of each measure that has one, or on why none was looked for."""
    notes: dict[str, str]
    """By slide, the HTML with which its own page ends: its groups, and how it stands out. May be empty."""


def write_cohort_report(
    out: Path,
    rows: list[Row],
    settings: Settings,
    sheet_columns: Sequence[str] = (),
    study: Study | None = None,
) -> Told:
    """Writes the cohort's report.html.

    Args:
        out: The output folder.
        rows: Those of cohort.csv, each also with `new`. The paths under `path`,
            `annotations` and `sheet` are cut to file names wherever a reason quotes them.
        settings: Its `report` section says which of the sheet's columns may be shown.
        sheet_columns: The keys of `rows` that came from a sample sheet.
        study: What has been written of patients and regions, if the cohort has any.
    """
    named = settings.report.date_column
    orders = TimeOrder.by_stain(rows, sheet_columns, named and (find_column(named, sheet_columns) or named))
    pools = [Pool.of(stain, order, is_named=list(orders) != ["he"]) for stain, order in orders.items()]
    pooled, date_column = [row for pool in pools for row in pool.rows], pools[0].order.column
    classes = class_names(pooled)
    legend = next(filter(None, map(legend_in, filter(has_current_settings, rows))), [])
    asked = {
        name: find_column(name, sheet_columns)
        for name in filter(None, (settings.report.group_by, *settings.report.columns))
    }
    shown_columns = list(dict.fromkeys(filter(None, asked.values())))
    shows_dates = pools[0].order.dates_the_slides or date_column in shown_columns
    listing = list_slides(out, rows, pools, shown_columns, classes, legend)

    groupable = [column for column in sheet_columns if column != date_column or column in shown_columns]
    wanted = list(filter(None, (settings.report.group_by, *settings.study.compare)))
    measures = INDEX + NUCLEI + class_measures(classes) + type_measures(legend)
    if study and study.has_patients:
        groupings = patient_panels(out, study, rows, groupable, wanted, measures)
    else:
        groupings = panels([_slides_of(pool) for pool in pools if pool.rows], groupable, wanted, measures)

    write_page(
        out / "report.html",
        "cohort/page.html",
        title=out.resolve().name,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        tables=["cohort.csv", *(name for name in (study.files if study else ()) if "/" not in name)],
        listing=listing,
        table=[vars(slide) for slide in listing.slides],
        states=Counter(slide.state for slide in listing.slides),
        absent_columns=[name for name, column in asked.items() if not column],
        classes=css_colours(classes),
        has_builtin_types=bool(legend) and settings.types.model == "builtin",
        pools=pools,
        is_by_arrival=date_column == ARRIVED,
        shows_dates=shows_dates,
        min_series=MIN_SERIES,
        timelines={pool.stain: _timelines(pool, shows_dates) for pool in pools if len(pool.order.rows) > 1},
        study=study,
        region_classes=settings.study.region_classes,
        groupings=groupings,
    )
    slide_columns = list(dict.fromkeys([*groupings, *grouping_columns(rows, groupable, wanted)]))
    oddities = {name: notes for pool in pools for name, notes in pool.oddities.items()}
    return Told(
        [line for pool in pools for line in pool.drift_lines()],
        {row["slide"]: _note(row, slide_columns, oddities.get(row["slide"], [])) for row in rows},
    )


def _slides_of(pool: Pool) -> Stratum:
    outlying = {trend.measure.column: trend.outlying for trend in pool.trends}
    return Stratum(pool.title, pool.rows, [[row["slide"]] for row in pool.rows], outlying)


def _timelines(pool: Pool, shows_dates: bool) -> list[tuple[Trend, Markup]]:
    names, days = np.array([row["slide"] for row in pool.order.rows], object), pool.order.days
    titles = names + [f", {day}" for day in days] if shows_dates else names
    dots = (
        charts.Dots(trend.values[: len(names)], titles, names, trend.outlying[: len(names)])
        for trend in pool.watched
    )
    return [
        (trend, charts.timeline(own, trend.changes, pool.order.batches, days if shows_dates else []))
        for trend, own in zip(pool.watched, dots, strict=True)
    ]


def _note(row: Row, columns: Sequence[str], oddities: list[str]) -> str:
    """It holds nothing that every new slide would change, so few pages are written on any night."""
    groups = {column: row[column] for column in columns if row.get(column)}
    flags = [flag for flag in row.get("flags") or () if flag in _FLAGS_FROM_COHORT and not row["pooled"]]
    remarks = oddities + [explain(flag, row) for flag in flags]
    if not (groups or remarks):
        return ""
    return filled("slide/note.html", groups=groups, remarks=remarks, is_outlying=bool(oddities))
