"""The order in time of a cohort's slides, where they have one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from nucleiflow.core.dates import DatesError, is_date, parse_dates
from nucleiflow.drift.changes import MIN_BASELINE, MIN_RUN, MIN_SERIES

Row = Mapping[str, Any]

ARRIVED = "arrived"
MIN_PAUSE = timedelta(
    hours=4
)  # between batches. A copy writes one file after another, however long it takes.
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "?"}

_HE = "he"
_MADE = "scan(ned|ning)?|stain(ed|ing)?|digiti[sz](ed|ation)|acquired|acquisition|färbe|färbung"
_WHEN = "date|datum|day|time|timestamp|on|at"
_ASIDE = f"{_WHEN}|of|sheet|slide|wsi|image|he|hande|utc|iso|dd|mm|yy"
# Whole headings without spaces and signs, so `ct_scan_date` and `date_of_diagnosis` are none.
_DATE_HEADING = re.compile(rf"(?=.*({_WHEN}|ed$))({_ASIDE})*({_MADE})({_ASIDE})*")
_MAX_HEADING_CHARACTERS = 60
_HOW = "Give the sample sheet a column `scan_date`, or name your own with the setting report.date_column."


@dataclass(frozen=True)
class TimeOrder:
    """Pooled slides, in batches. The slides of one batch have no order among themselves."""

    rows: list[Row]
    """Those that have a place in time, earliest batch first."""
    batches: np.ndarray
    """The number of each one's batch."""
    days: list[str]
    """The date of that batch, as YYYY-MM-DD."""
    undated: list[Row]
    """The others."""
    column: str
    """Where the order comes from: a column of the sheet, or ARRIVED."""
    notes: list[str]
    """Sentences on what stood in the way. They quote no value of the sheet."""

    @classmethod
    def of(cls, rows: Sequence[Row], columns: Iterable[str], named: str | None = None) -> "TimeOrder":
        """Orders a cohort by a column of dates if it has one, and else by arrival.

        Args:
            rows: All those of cohort.csv, with `pooled` as a boolean.
            columns: Those that may hold the dates.
            named: The one that the user chose. By default, the one that plainly holds scan or staining dates.

        Raises:
            DatesError: If `arrived` was altered, and no longer holds dates.
        """
        column, times, notes = _times(rows, list(columns), named)
        pooled = sorted((row for row in rows if row["pooled"]), key=lambda row: row["slide"])
        dated = sorted((row for row in pooled if row["slide"] in times), key=lambda row: times[row["slide"]])
        batches = np.unique([times[row["slide"]] for row in dated], return_inverse=True)[1]
        undated = [row for row in pooled if row["slide"] not in times]
        days = [times[row["slide"]].isoformat()[:10] for row in dated]
        order = cls(dated, batches, days, undated, column, notes)
        if undated and column != ARRIVED:
            notes.append(f"Slides with no date under '{column}' are left out of drift: {len(undated):,}.")
        if len(pooled) >= MIN_SERIES and not order.can_show_change:
            notes.append(order._why_not())
        return order

    @classmethod
    def by_stain(
        cls, rows: Sequence[Row], columns: Sequence[str], named: str | None = None
    ) -> dict[str, "TimeOrder"]:
        """An order for each type of stain that is pooled, H&E first. `rows`, `columns`, `named`: see `of`."""

        def only(stain: str) -> list[Row]:
            # The others still show where one night's arrivals end.
            return [row if stain_type_of(row) == stain else {**row, "pooled": False} for row in rows]

        stains = sorted(
            {stain_type_of(row) for row in rows if row["pooled"]}, key=lambda one: (one != _HE, one)
        )
        return {stain: cls.of(only(stain), columns, named) for stain in stains or [_HE]}

    @property
    def dates_the_slides(self) -> bool:
        """Whether the dates are of arrival, scanning or staining, and so say nothing of a person."""
        return self.column == ARRIVED or _is_plain(self.column)

    @property
    def can_show_change(self) -> bool:
        """Whether a batch starts with enough slides before it, and enough from there on."""
        starts = np.flatnonzero(np.diff(self.batches)) + 1
        return bool(((starts >= MIN_BASELINE) & (starts <= len(self.rows) - MIN_RUN)).any())

    def describe_batch(self, index: int) -> str:
        """What to call the batch that starts at `index` of `rows`."""
        name, others = self.rows[index]["slide"], self.others_in_batch(index)
        return f"the batch of slide {name} and {others:,} more" if others else f"slide {name}"

    def others_in_batch(self, index: int) -> int:
        """How many slides share a batch with the one at `index` of `rows`."""
        return int(np.count_nonzero(self.batches == self.batches[index])) - 1

    def _why_not(self) -> str:
        is_by_arrival = self.column == ARRIVED
        if self.batches.any():
            cause = f"finding a change takes {MIN_BASELINE} slides, and {MIN_RUN} more in later batches"
        else:
            cause = "the slides arrived all at once" if is_by_arrival else f"'{self.column}' has one date"
        extent = "Too little" if self.batches.any() else "No"
        return f"{extent} time order, so drift was not looked for: {cause}." + f" {_HOW}" * is_by_arrival


def stain_type_of(row: Row) -> str:
    """That of a `row` of cohort.csv. Results that have none are of H&E."""
    return row.get("stain_type") or _HE


def _times(
    rows: Sequence[Row], columns: list[str], named: str | None
) -> tuple[str, Mapping[str, date], list[str]]:
    """The column that gives the order, the time of each slide's batch, and what was wrong with others."""
    found = [named] if named else [column for column in columns if _holds_dates(rows, column)]
    if not found or named == ARRIVED:
        return ARRIVED, _arrivals(rows), []
    column = found[0]
    if column not in columns:
        fault = f"No sample sheet has the column '{column}', which report.date_column names."
    elif len(found) > 1:
        listed = " and ".join(f"'{one}'" for one in sorted(found))
        fault = f"The columns {listed} could each order the slides. Name one with report.date_column."
    else:
        try:
            days = {name: moment.date() for name, moment in parse_dates(_cells(rows, column)).items()}
        except DatesError as error:
            place = f"the '{column}' of slide {error.key}" if error.key else f"'{column}'"
            fault = f"The sheet's dates were not used: {place} {error}. Write dates as YYYY-MM-DD."
        else:
            if days and (named or 2 * len(days) >= len(rows)):
                return column, days, []
            fault = f"The sheet's dates were not used: most slides have none under '{column}'."
    return ARRIVED, _arrivals(rows), [fault]


def _cells(rows: Sequence[Row], column: str) -> dict[str, str]:
    cells = sorted((row["slide"], row.get(column) or "") for row in rows)
    return {name: cell for name, cell in cells if cell.casefold() not in MISSING}


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _is_plain(heading: str) -> bool:
    letters = _letters(heading)
    return len(letters) <= _MAX_HEADING_CHARACTERS and bool(_DATE_HEADING.fullmatch(letters))


def _holds_dates(rows: Sequence[Row], column: str) -> bool:
    if not _is_plain(column) or not (cells := _cells(rows, column).values()):
        return False
    # `stained` may hold yes or no, and `scan_time` seconds.
    return "dat" in _letters(column) or any(map(is_date, cells))


def _arrivals(rows: Sequence[Row]) -> dict[str, datetime]:
    """When each slide's batch began. Slides that are not pooled count too, or they would leave pauses."""
    moments = {name: one.replace(tzinfo=None) for name, one in parse_dates(_cells(rows, ARRIVED)).items()}
    in_order = sorted(set(moments.values()))
    began = {moment: moment for moment in in_order}
    for earlier, later in pairwise(in_order):
        if later - earlier < MIN_PAUSE:
            began[later] = began[earlier]
    return {name: began[moment] for name, moment in moments.items()}
