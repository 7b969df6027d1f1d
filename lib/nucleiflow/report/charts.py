"""Static SVG charts. leather lays them out; it imports in milliseconds, and the pages need no script."""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import leather
import numpy as np
from markupsafe import Markup

from nucleiflow.drift import Change, shuffled

_WIDTH, _WIDE = 340, 420
_MAX_NAMED_DOTS = 300
_MAX_LABEL_LETTERS = 14


@dataclass(frozen=True)
class _Mark:
    style: str  # a class in the style sheet
    lines: Any  # (lines, points, x and y)
    title: str = ""


def histogram(values: np.ndarray) -> Markup:
    """A chart of the middle 99% of `values`, with a line at the median."""
    low, median, high = np.quantile(values, [0.005, 0.5, 0.995]).tolist()
    counts, edges = np.histogram(
        values.astype(float), int(np.clip(len(values) ** 0.5, 8, 40)), _padded(low, high, 0)
    )
    return bars(edges, counts, [median])


def bars(edges: np.ndarray, counts: np.ndarray, levels: Sequence[float]) -> Markup:
    """A chart of the `counts` between `edges`, with a line at each of the `levels`."""
    top = 1.05 * max(counts.max(), 1)
    shapes = [
        [(a, 0), (a, count), (b, count), (b, 0)]
        for a, b, count in zip(edges, edges[1:], counts, strict=False)
    ]
    marks = [_Mark("bars", shapes), _Mark("level", [[(level, 0), (level, top)] for level in levels])]
    return _draw(marks, _Scale(edges[0], edges[-1]), _Scale(0, top), (_WIDTH, 160), ([0], lambda _: ""))


def boxes(
    groups: dict[str, np.ndarray], values: np.ndarray, names: np.ndarray, outlying: np.ndarray
) -> Markup:
    """A row for each group: its quartiles, and a dot for each slide while they are few.

    Args:
        groups: The indices of each group's slides, by its label.
        values: One for each slide, or NaN.
        names: Each slide's, shown on pointing at its dot.
        outlying: Whether each slide is an outlier. Those always get a dot.
    """
    marks = []
    for row, members in enumerate(groups.values()):
        members = members[np.isfinite(values[members])]
        if not len(members):
            continue
        first, lower, median, upper, last = np.quantile(values[members], [0.05, 0.25, 0.5, 0.75, 0.95])
        top, bottom = 0.3 - row, -0.3 - row
        marks += [
            _Mark("whisker", [[(first, -row), (last, -row)]]),
            _Mark("box", [[(lower, top), (upper, top), (upper, bottom), (lower, bottom), (lower, top)]]),
            _Mark("level", [[(median, top), (median, bottom)]]),
        ]
        if len(values) > _MAX_NAMED_DOTS:
            members = members[outlying[members]]
        jitter = 0.4 * (np.arange(len(members)) * 0.618 % 1 - 0.5)
        marks += _dots(values[members], jitter - row, names[members], outlying[members])
    labels = [
        name if len(name) <= _MAX_LABEL_LETTERS else f"{name[: _MAX_LABEL_LETTERS - 1]}…" for name in groups
    ]
    rows = [-row for row in range(len(groups))], lambda tick: labels[-tick]
    return _draw(
        marks, _scale_of(values), _Scale(0.5 - len(groups), 0.5), (_WIDTH, 62 + 36 * len(groups)), rows
    )


def timeline(
    values: np.ndarray,
    names: np.ndarray,
    outlying: np.ndarray,
    changes: Sequence[Change],
    batches: np.ndarray,
) -> Markup:
    """A dot for each slide in order of time, with the level between changes.

    Args:
        values: One for each slide, or NaN.
        names: Each slide's, shown on pointing at its dot.
        outlying: Whether each slide is an outlier.
        changes: The lasting changes in `values`, earliest first.
        batches: Each slide's. A batch's dots are shuffled, or its names could suggest a change.
    """
    places, known = np.flatnonzero(np.isfinite(values)), shuffled(values, batches)
    x_scale, y_scale = _Scale(0.5, len(values) + 0.5, whole=True), _scale_of(values)
    edges = np.array([0, *(change.began for change in changes), len(values)]) + 0.5
    levels = [changes[0].before, *(change.after for change in changes)] if changes else [np.nanmedian(values)]
    marks = [
        *_dots(places + 1, values[known], names[known], outlying[known]),
        _Mark(
            "level", [[(a, level), (b, level)] for a, b, level in zip(edges, edges[1:], levels, strict=False)]
        ),
        *(
            _Mark(
                "change",
                [[(x, y_scale.low), (x, y_scale.high)]],
                f"Changed with the batch of {names[change.began]}",
            )
            for x, change in zip(edges[1:], changes, strict=False)
        ),
    ]
    return _draw(marks, x_scale, y_scale, (_WIDE, 190))


def _dots(x: np.ndarray, y: np.ndarray, names: np.ndarray, outlying: np.ndarray) -> list[_Mark]:
    """Dots are lines of no length. Many of them share one path, and only outliers keep their names."""
    lines = np.stack([x, y], 1)[:, None].repeat(2, 1)
    named = outlying | (len(x) <= _MAX_NAMED_DOTS)
    return [
        _Mark("dot small", lines[~named]),
        *(
            _Mark("dot outlier" if outlying[i] else "dot", lines[i : i + 1], names[i])
            for i in np.flatnonzero(named)
        ),
    ]


def _padded(low: float, high: float, share: float) -> tuple[float, float]:
    margin = share * (high - low) if high - low > 1e-6 * abs(high) else 0.05 * abs(high) or 1
    return low - margin, high + margin


def _scale_of(values: np.ndarray) -> "_Scale":
    return _Scale(*_padded(np.nanmin(values), np.nanmax(values), 0.07))


class _Scale(leather.Linear):
    """Spans just its domain, and projects whole arrays."""

    def __init__(self, low: float, high: float, whole: bool = False) -> None:
        self.low, self.high, self._whole = float(low), float(high), whole
        super().__init__(self.low, self.high)

    def project(self, value: Any, range_min: float, range_max: float) -> Any:
        return np.round(range_min + (value - self.low) / (self.high - self.low) * (range_max - range_min), 1)

    def ticks(self) -> list[float]:
        inside = [float(tick) for tick in super().ticks() if self.contains(tick)]
        return [tick for tick in inside if tick.is_integer() or not self._whole]

    def format_tick(self, value: float, i: int, count: int) -> str:
        return f"{value:,.6g}"


class _Marks(leather.Shape):
    def __init__(self, marks: list[_Mark]) -> None:
        self._marks = marks

    def validate_series(self, series: leather.Series) -> None:
        """The marks carry their own data."""

    def to_svg(self, width: float, height: float, x_scale: _Scale, y_scale: _Scale, *_: Any) -> ET.Element:
        group = ET.Element("g")
        for mark in self._marks:
            if len(lines := np.array(mark.lines, float)):
                points = np.dstack(
                    [x_scale.project(lines[..., 0], 0, width), y_scale.project(lines[..., 1], height, 0)]
                )
                commands = ("M" + " %g" * points[0].size) * len(points) % tuple(points.ravel().tolist())
                path = ET.SubElement(group, "path", {"class": mark.style, "d": commands})
                if mark.title:
                    ET.SubElement(path, "title").text = mark.title
        return group


def _draw(
    marks: list[_Mark],
    x_scale: _Scale,
    y_scale: _Scale,
    size: tuple[int, int],
    y_labels: tuple[list[int], Callable[[int], str]] | None = None,
) -> Markup:
    width, height = size
    chart = leather.Chart()
    chart.set_x_scale(x_scale)
    chart.set_y_scale(y_scale)
    if y_labels:
        chart.add_y_axis(y_labels[0], lambda tick, *_: y_labels[1](tick))
    chart.add_series(leather.Series([(x_scale.low, y_scale.low)]), _Marks(marks))
    svg = ET.Element("svg", {"class": "chart", "role": "img", "viewBox": f"0 10 {width} {height - 20}"})
    svg.append(chart.to_svg_group(width, height))
    return Markup(ET.tostring(svg, "unicode"))  # ElementTree has escaped the users' text.
