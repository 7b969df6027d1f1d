"""Static SVG charts. leather lays them out; it imports in milliseconds, and the pages need no script."""

import textwrap
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import leather
import numpy as np
from markupsafe import Markup

from nucleiflow.drift import Change, shuffled
from nucleiflow.report.page import number, page_of, quoted

_WIDTH, _WIDE = 340, 420
_MAX_NAMED_DOTS = 300
_LINE_LETTERS, _LINE, _ROW, _FRAME = 40, 16, 36, 56
_DATE_LABELS = 3


class Dots(NamedTuple):
    """Arrays with an item for each slide or patient."""

    values: np.ndarray  # or NaN
    titles: np.ndarray  # shown on pointing at it
    slides: np.ndarray  # the name of the one that it links to
    outlying: np.ndarray


class _Text(NamedTuple):
    style: str
    x: float
    y: float
    words: str


class _Mark(NamedTuple):
    style: str  # a class in the style sheet
    lines: Any  # (lines, points, x and y)
    title: str = ""
    slides: Sequence[str] = ()  # to which each line links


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
    return _draw(marks, _Scale(edges[0], edges[-1]), _Scale(0, top), (_WIDTH, 160), y_labels={0: ""})


def boxes(groups: dict[str, np.ndarray], dots: Dots) -> Markup:
    """A row for each group: its whole name, median and n, its quartiles, and its dots while they are few.

    Args:
        groups: The indices of each group's dots, by its label.
        dots: Outliers are always drawn.
    """
    marks: list[_Mark | _Text] = []
    x_scale, y = _scale_of(dots.values), 0  # y is in the units of the drawing, and falls.
    for label, members in groups.items():
        members = members[np.isfinite(dots.values[members])]
        values = dots.values[members]
        size = f"median {number(np.median(values))}, n = {len(values):,}" if len(values) else "n = 0"
        is_narrow = label.isascii() and not label.isupper()
        lines = textwrap.wrap(label, _LINE_LETTERS if is_narrow else _LINE_LETTERS // 2) or [""]
        shares_line = len(lines[-1]) * (1 if is_narrow else 2) + len(size) < _LINE_LETTERS
        marks += [_Text("heading", x_scale.low, y - _LINE * (i + 1), line) for i, line in enumerate(lines)]
        y -= _LINE * (len(lines) + (not shares_line))
        marks.append(_Text("size", x_scale.high, y, size))
        middle, y = y - _ROW / 2 - 2, y - _ROW
        if len(values):
            first, lower, median, upper, last = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
            top, bottom = middle + 0.32 * _ROW, middle - 0.32 * _ROW
            shown = members[dots.outlying[members] | (len(dots.values) <= _MAX_NAMED_DOTS)]
            jitter = 0.45 * _ROW * ((np.arange(len(shown)) * 0.618 + 0.5) % 1 - 0.5)
            shown = shown[dots.values[shown].argsort(kind="stable")]
            marks += [
                _Mark("whisker", [[(first, middle), (last, middle)]]),
                _Mark("box", [[(lower, top), (upper, top), (upper, bottom), (lower, bottom), (lower, top)]]),
                _Mark("level", [[(median, top), (median, bottom)]]),
                *_dots(dots.values[shown], middle + jitter, dots, shown),
            ]
    return _draw(marks, x_scale, _Scale(y, 0), (_WIDTH, _FRAME - y), y_labels={y: ""})


def timeline(dots: Dots, changes: Sequence[Change], batches: np.ndarray, days: Sequence[str]) -> Markup:
    """A dot for each slide in order of time, with the level between changes.

    Args:
        dots: One for each slide.
        changes: The lasting changes in their values, earliest first.
        batches: Each slide's. A batch's dots are shuffled, or its names could suggest a change.
        days: Each slide's date. If there are none, the axis counts the slides.
    """
    values = dots.values
    places, known = np.flatnonzero(np.isfinite(values)), shuffled(values, batches)
    x_scale, y_scale = _Scale(0.5, len(values) + 0.5, whole=True), _scale_of(values)
    edges = np.array([0, *(change.began for change in changes), len(values)]) + 0.5
    levels = [changes[0].before, *(change.after for change in changes)] if changes else [np.nanmedian(values)]
    marks = [
        _Mark(
            "level", [[(a, level), (b, level)] for a, b, level in zip(edges, edges[1:], levels, strict=False)]
        ),
        *(
            _Mark(
                "change",
                [[(x, y_scale.low), (x, y_scale.high)]],
                f"Changed with the batch of {dots.titles[change.began]}",
            )
            for x, change in zip(edges[1:], changes, strict=False)
        ),
        *_dots(places + 1, values[known], dots, known),
    ]
    return _draw(marks, x_scale, y_scale, (_WIDE, 190), x_labels=_date_labels(days))


def _date_labels(days: Sequence[str]) -> dict[float, str]:
    """Evenly spaced, each under a slide of its date. A date that would be repeated stands once, between."""
    places = defaultdict(list)
    for index in ((np.arange(_DATE_LABELS) + 0.5) * len(days) / _DATE_LABELS).astype(int) if days else ():
        places[days[index]].append(index + 1)
    return {float(np.mean(own)): day for day, own in places.items()}


def _dots(x: np.ndarray, y: np.ndarray, dots: Dots, which: np.ndarray) -> list[_Mark]:
    """Dots are lines of no length. Many of them share one path and one link, which a script then steers."""
    lines = np.stack([x, y], 1)[:, None].repeat(2, 1)
    titles, slides, outlying = dots.titles[which], dots.slides[which], dots.outlying[which]
    alone = outlying | (len(x) <= _MAX_NAMED_DOTS)
    return [
        _Mark("dot small", lines[~alone], "Slides", slides[~alone].tolist()),
        *(
            _Mark("dot outlier" if outlying[i] else "dot", lines[i : i + 1], titles[i], [slides[i]])
            for i in np.flatnonzero(alone)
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
    def __init__(self, marks: Sequence[_Mark | _Text]) -> None:
        self._marks = marks

    def validate_series(self, series: leather.Series) -> None:
        """The marks carry their own data."""

    def to_svg(self, width: float, height: float, x_scale: _Scale, y_scale: _Scale, *_: Any) -> ET.Element:
        group = ET.Element("g")
        for mark in self._marks:
            if isinstance(mark, _Text):
                x, y = x_scale.project(mark.x, 0, width), y_scale.project(mark.y, height, 0)
                ET.SubElement(group, "text", {"class": mark.style}, x=f"{x:g}", y=f"{y:g}").text = mark.words
            elif len(lines := np.array(mark.lines, float)):
                points = np.dstack(
                    [x_scale.project(lines[..., 0], 0, width), y_scale.project(lines[..., 1], height, 0)]
                )
                commands = ("M" + " %g" * points[0].size) * len(points) % tuple(points.ravel().tolist())
                parent = _link(group, mark.slides) if mark.slides else group
                path = ET.SubElement(parent, "path", {"class": mark.style, "d": commands})
                if mark.title:
                    ET.SubElement(path, "title").text = mark.title
        return group


def _link(group: ET.Element, slides: Sequence[str]) -> ET.Element:
    link = ET.SubElement(group, "a", href=page_of(slides[0]))
    if len(slides) > 1:
        link.set("data-slides", "/".join(map(quoted, slides)))
    return link


def _draw(
    marks: Sequence[_Mark | _Text],
    x_scale: _Scale,
    y_scale: _Scale,
    size: tuple[int, int],
    x_labels: Mapping[float, str] | None = None,
    y_labels: Mapping[float, str] | None = None,
) -> Markup:
    width, height = size
    chart = leather.Chart()
    chart.set_x_scale(x_scale)
    chart.set_y_scale(y_scale)
    if x_labels:
        chart.add_x_axis(list(x_labels), lambda tick, *_: x_labels[tick])
    if y_labels:
        chart.add_y_axis(list(y_labels), lambda tick, *_: y_labels[tick])
    chart.add_series(leather.Series([(x_scale.low, y_scale.low)]), _Marks(marks))
    svg = ET.Element("svg", {"class": "chart", "role": "group", "viewBox": f"0 10 {width} {height - 20}"})
    svg.append(chart.to_svg_group(width, height))
    return Markup(ET.tostring(svg, "unicode"))  # ElementTree has escaped the users' text.
