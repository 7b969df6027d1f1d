"""A column of dates as people and spreadsheets write them."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from nucleiflow.core.tables import parse_number

Key = TypeVar("Key", bound=Hashable)

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_EXCEL_EPOCH, _EXCEL_DAYS = datetime(1899, 12, 30), (20_000, 80_000)  # from 1954 to 2119
_YEARS = range(1900, 2200)
_TIME = re.compile(
    r"(?:[\s,]+(?:at )?|t)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?"
    r"\s*(?:[+-]\d\d:?\d\d)?$"
)
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th)\b|\bof\b"
)
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = _ORDERS = "dmy", "mdy", "ymd"
_MIN_MIXED_CELLS = 3

Readings = dict[str, datetime]
"""What a cell says under each order of day, month and year that fits it."""


class DatesError(ValueError):
    """A column cannot be read as dates. The message quotes no cell.

    Args:
        cause: What is wrong, to follow the name of the column.
        key: The cell at fault, if it is one alone.
    """

    def __init__(self, cause: str, key: Any = None) -> None:
        super().__init__(cause)
        self.key = key


def is_date(cell: str) -> bool:
    """Whether `cell` can be read as a date in some way."""
    return bool(_readings(cell))


def parse_dates(cells: Mapping[Key, str]) -> dict[Key, datetime]:
    """The moment in each of a column's `cells`. Together they must show whether day or month comes first.

    Raises:
        DatesError: If a cell is no date, or the column can be read in two ways or in none.
    """
    by_text = {cell: _readings(cell) for cell in set(cells.values())}
    for key, cell in cells.items():
        if not by_text[cell]:
            raise DatesError("is not a date", key)
    columns = {
        order: {cell: readings[order] for cell, readings in by_text.items()}
        for order in _ORDERS
        if all(order in readings for readings in by_text.values())
    }
    if not columns:
        raise DatesError("has the day first in some dates, and the month in others")
    # 25-01-31 may start with its year. Taking days for years scatters the dates over decades.
    if len(columns) > 1 and _YEAR_FIRST in columns and by_text:
        spans = {order: max(column.values()) - min(column.values()) for order, column in columns.items()}
        if spans.pop(_YEAR_FIRST) >= min(spans.values()):
            del columns[_YEAR_FIRST]
    chosen, *others = columns.values()
    if any(other != chosen for other in others):
        rival = "year" if _YEAR_FIRST in columns else "month"
        raise DatesError(f"does not show whether the day or the {rival} comes first")
    if _is_half_converted(by_text):
        raise DatesError("is part dates and part text, so a spreadsheet has probably swapped days and months")
    return {key: chosen[cell] for key, cell in cells.items()}


def _is_half_converted(by_text: dict[str, Readings]) -> bool:
    """A spreadsheet that expects the other order converts the days up to 12, wrongly, and leaves the rest."""
    early = [cell for cell, readings in by_text.items() if next(iter(readings.values())).day <= 12]
    text = [
        cell for cell, readings in by_text.items() if (_DAY_FIRST in readings) != (_MONTH_FIRST in readings)
    ]
    is_converted = all(re.match(r"\d{4}", cell) for cell in early)
    return (
        is_converted
        and len(early) + len(text) == len(by_text)
        and min(len(early), len(text)) >= _MIN_MIXED_CELLS
    )


def _readings(cell: str) -> Readings:
    cell = cell.strip().removeprefix("'")
    if (days := parse_number(cell)) and _EXCEL_DAYS[0] <= days < _EXCEL_DAYS[1]:
        return dict.fromkeys(_ORDERS, _EXCEL_EPOCH + timedelta(days))
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub(r"^(\d{8})(\d{6})$", r"\1T\2", cell))
        return dict.fromkeys(_ORDERS, moment) if moment.year in _YEARS else {}
    text, time = _split_time(cell.casefold())
    if re.search(r"[^\w\s,./:-]", text) or days is not None:
        return {}
    parts = re.findall(r"[0-9]+|[^\W0-9_]+", _FILLER.sub(" ", text))
    if len(parts) == 2 and sorted(len(part) == 4 and part.isdecimal() for part in parts) == [False, True]:
        parts = [*sorted(parts, key=lambda part: len(part) != 4 or not part.isdecimal()), "1"]  # a month
    found = {order: day + time for order in _ORDERS if len(parts) == 3 and (day := _day(parts, order))}
    if found and (len(parts[0]) == 4 or not all(map(str.isdecimal, parts))):  # The cell shows its own order.
        return dict.fromkeys(_ORDERS, next(iter(found.values())))
    return found


def _split_time(text: str) -> tuple[str, timedelta]:
    if not (match := _TIME.search(text)):
        return text, timedelta()
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    if match[4]:
        hours = hours % 12 + 12 * (match[4] == "p")
    return text[: match.start()], timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _day(parts: list[str], order: str) -> datetime | None:
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    named = [number for number, name in enumerate(_MONTHS, 1) if len(month) >= 3 and name.startswith(month)]
    with suppress(ValueError, OverflowError):
        full_year = int(year) + (len(year) == 2) * (2000 if int(year) < 69 else 1900)  # as POSIX has it
        if full_year in _YEARS:
            return datetime(full_year, named[0] if named else int(month), int(day))
    return None
