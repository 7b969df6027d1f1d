"""Sums that add up over regions and slides, and the measures that follow from them."""

import math
from collections.abc import Callable, Iterable

Sums = dict[str, list[float]]
"""The terms of each measure, under `formula:column`. JSON can hold it."""


def _variation(total: float, squares: float, count: float) -> float:
    return math.sqrt(max(squares * count / total**2 - 1, 0))


FORMULAS: dict[str, Callable[..., float]] = {
    "any": bool,
    "count": round,
    "ratio": lambda amount, base: amount / base,
    "radius": lambda area, base: math.sqrt(area / base / math.pi),
    "variation": _variation,
}


def pooled(several: Iterable[Sums]) -> Sums:
    """The sums of `several` slides or regions, taken together."""
    total: Sums = {}
    for sums in several:
        for key, terms in sums.items():
            total[key] = [a + b for a, b in zip(total[key], terms, strict=True)] if key in total else terms
    return total


def measures(sums: Sums) -> dict[str, float | None]:
    """The columns that follow from `sums`. What is undefined is None."""
    row: dict[str, float | None] = {}
    for key, terms in sums.items():
        formula, _, column = key.partition(":")
        try:
            value = FORMULAS[formula](*terms)
            row[column] = value if isinstance(value, int) else round(value, 4)
        except ZeroDivisionError:
            row[column] = None
    return row
