"""The order of a sheet's values, in which numbers count as numbers and dates as dates."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from nucleiflow.core.dates import DatesError, parse_dates
from nucleiflow.core.spelling import in_natural_order

_QUANTITY = re.compile(r"[<>≤≥~]?\s*([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)(\D*|\s\D.*)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def in_order(cells: Iterable[str]) -> list[str]:
    """The distinct `cells` of a column: quantities such as -1.5 and 10 mg, then texts, with P2 before P10."""
    distinct = set(cells)
    with suppress(DatesError):
        moments = parse_dates({cell: cell for cell in distinct})
        return sorted(distinct, key=lambda cell: (moments[cell].replace(tzinfo=None), cell))
    groups_thousands = all(_THOUSANDS.match(cell) for cell in distinct if "," in cell)

    def key(cell: str) -> tuple[Any, ...]:
        text = cell.casefold().replace("\N{MINUS SIGN}", "-")
        if quantity := _QUANTITY.fullmatch(text.replace(",", "") if groups_thousands else text):
            return 0, float(quantity[1].replace(",", ".")), cell
        return 1, in_natural_order(text), cell

    return sorted(distinct, key=key)
