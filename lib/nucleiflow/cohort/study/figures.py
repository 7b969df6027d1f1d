"""One measure by group, with a point for each patient, at the size of a journal's column."""

import io
import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from nucleiflow.cohort.records.table import Row
from nucleiflow.cohort.study.comparisons import Grouping

# Text stays text in both formats, and the same numbers give the same bytes. Embedding a font takes
# longer than drawing a figure, so there is only one.
_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,  # Otherwise Matplotlib 3.11 embeds the font in a PDF twice.
    "svg.fonttype": "none",
    "svg.hashsalt": "nucleiflow",
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
_LEAST_WIDTH_IN, _GROUP_WIDTH_IN, _PLOT_HEIGHT_IN, _LEFT_IN, _LINE_IN = 3.4, 0.95, 1.9, 0.7, 0.135
_MAX_PAIRS = 3


def draw(grouping: Grouping, measure: str, title: str, heading: str) -> dict[str, bytes]:
    """The figure as `svg` and as `pdf`.

    Args:
        grouping: Its contrasts are printed below the plot.
        measure: A column of patients.csv.
        title: Of its axis.
        heading: Stands above the plot.
    """
    values = {group: grouping.values(group, measure) for group in grouping.groups}
    labels = [f"{_wrapped(group, 14, 3)}\nn = {len(own):,}" for group, own in values.items()]
    width = max(_LEAST_WIDTH_IN, _LEFT_IN + _GROUP_WIDTH_IN * len(values))
    caption = _caption([row for row in grouping.contrasts if row["measure"] == measure], int(17.5 * width))
    below = _LINE_IN * (max(label.count("\n") for label in labels) + len(caption) + 2.6)
    height = below + _PLOT_HEIGHT_IN + 2 * _LINE_IN
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG has the text in any script.
        figure = Figure((width, height))
        axes = figure.add_axes(
            (_LEFT_IN / width, below / height, 0.98 - _LEFT_IN / width, _PLOT_HEIGHT_IN / height)
        )
        for place, own in enumerate(values.values()):
            if len(own):
                colour, median = _COLOURS[place % len(_COLOURS)], np.median(own)
                size = np.clip(30 / len(own) ** 0.5, 2, 4.5)
                axes.plot(
                    place + _offsets(own),
                    own,
                    "o",
                    ms=size,
                    mew=0,
                    color=colour,
                    alpha=0.8,
                    gid=f"patients-{place}",
                )
                axes.plot([place - 0.22, place + 0.22], [median, median], color="black", linewidth=1)
                axes.text(place + 0.24, median, _number(median), fontsize=7, verticalalignment="center")
        axes.set_xticks(range(len(values)), labels)
        axes.set(xlim=(-0.45, len(values) - 0.35), ylabel=_wrapped(title, 34, 2))
        axes.margins(y=0.08)
        axes.locator_params("y", nbins=5)
        figure.text(
            _LEFT_IN / width,
            1 - 0.05 / height,
            _wrapped(heading, int(12 * width), 1),
            fontsize=9,
            va="top",
        )
        figure.text(0.02, 0.05 / height, "\n".join(caption), fontsize=7, linespacing=1.35, va="bottom")
        files = {kind: io.BytesIO() for kind in _UNDATED}
        for kind, file in files.items():
            figure.savefig(file, format=kind, metadata=_UNDATED[kind])
    return {kind: file.getvalue() for kind, file in files.items()}


def _offsets(values: np.ndarray) -> np.ndarray:
    """Sideways, so that patients with like values do not hide one another."""
    ranks = values.argsort(kind="stable").argsort()
    return 0.36 * ((ranks * 0.618 + 0.5) % 1 - 0.5)


def _caption(contrasts: Sequence[Row], letters: int) -> list[str]:
    lines = ["Each point is a patient, and bars are medians."]
    if len(contrasts) > _MAX_PAIRS:
        lines.append(f"The {_MAX_PAIRS} pairs with the lowest p, of {len(contrasts)}:")
        contrasts = sorted(contrasts, key=lambda row: row["p_value"])[:_MAX_PAIRS]
    for row in contrasts:
        effect, low, high = (_number(row[column]) for column in ("effect", "effect_low", "effect_high"))
        lines += [
            f"{row['group_b']} minus {row['group_a']}: {effect} ({row['confidence']:.0%} CI {low} to {high})",
            f"Mann\N{EN DASH}Whitney p = {row['p_value']:.2g}, q = {row['q_value']:.2g}",
        ]
        if row["confounded_with"]:
            lines.append(f"Confounded with {row['confounded_with'].replace(';', ', ')}")
    return [part for line in lines for part in _wrapped(line, letters, 4).splitlines()]


def _wrapped(text: str, letters: int, lines: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, letters, max_lines=lines, placeholder="…")


def _number(value: float) -> str:
    text = f"{value:,.0f}" if abs(value) >= 99.95 or not value else f"{value:#.3g}"
    return text.replace("-", "\N{MINUS SIGN}")
