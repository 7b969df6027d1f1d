"""The study's tables as the cohort's page reads them, so that it shows the numbers that were tested."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from nucleiflow.core.tables import as_typed
from nucleiflow.report.group_charts import Panel, Stratum, panels
from nucleiflow.report.groupings import SEVERAL
from nucleiflow.report.trends import Measure, stain_title

PATIENTS, COMPARISONS = "patients.csv", "comparisons.csv"


class Figures(Protocol):
    """Those of one column of the sheet within one stratum."""

    column: str
    heading: str
    figures: dict[str, str]
    """The title of each, by the path of its SVG, which is named after its measure."""


class Study(Protocol):
    """What study.json records."""

    files: dict[str, str]
    has_patients: bool

    @property
    def charts(self) -> Sequence[Figures]: ...


def patient_panels(
    out: Path,
    study: Study,
    slides: Sequence[Mapping[str, Any]],
    columns: Sequence[str],
    asked: Sequence[str],
    measures: Sequence[Measure],
) -> dict[str, list[Panel]]:
    """What `panels` gives for the patients that have numbers, apart as the study keeps them.

    Args:
        out: The output folder.
        study: Its record. The columns and measures of its figures are charted too.
        slides: The rows of cohort.csv.
        columns, asked, measures: See `panels`.
    """
    if COMPARISONS not in study.files:
        return {}
    drawn = {PurePosixPath(path).stem: title for one in study.charts for path, title in one.figures.items()}
    known = {measure.column for measure in measures}
    measures = [*measures, *(Measure(name, title) for name, title in drawn.items() if name not in known)]
    columns = list(dict.fromkeys([*(one.column for one in study.charts if one.column), *columns]))
    return panels(_strata(out, slides, columns, measures), columns, asked, measures)


def _strata(
    out: Path, slides: Sequence[Mapping[str, Any]], columns: Sequence[str], measures: Sequence[Measure]
) -> list[Stratum]:
    names = {row["slide"] for row in slides}
    cells = {column: {row.get(column) or "" for row in slides} for column in columns}
    rows, own_slides, apart = defaultdict(list), defaultdict(list), list[str]()
    for line in _lines(out / PATIENTS):
        apart = apart or list(line)[1 : list(line).index("slides")]  # stain_type, and the like
        if not line["slide_names"]:
            continue
        row: dict[str, Any] = {one.column: float(cell) for one in measures if (cell := line.get(one.column))}
        for column in cells.keys() - {"patient", *apart}:
            cell = line.get(f"sheet_{column}", line.get(column, ""))
            row[column] = SEVERAL if ";" in cell and cell not in cells[column] else cell
        key, listed = tuple(line[column] for column in apart), line["slide_names"]
        rows[key].append(row)
        own_slides[key].append([listed] if listed in names else listed.split(";"))
    tests = defaultdict[tuple[str, ...], dict[str, list[dict[str, str]]]](dict)
    charted = {one.column for one in measures}
    for line in _lines(out / COMPARISONS):
        if line["measure"] in charted and line["column"] in columns:
            tests[tuple(line[column] for column in apart)].setdefault(line["column"], []).append(line)
    varying = [len(set(values)) > 1 for values in zip(*rows, strict=True)]
    return [
        Stratum(_heading(apart, key, varying), rows[key], own_slides[key], tests=tests[key])
        for key in sorted(rows, key=lambda key: (key[0] != "he", key))
    ]


def _lines(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            yield {as_typed(heading): as_typed(cell) for heading, cell in line.items()}


def _heading(columns: Sequence[str], values: Sequence[str], varying: Sequence[bool]) -> str:
    return ", ".join(
        stain_title(value) if column == "stain_type" else f"{column} {value}"
        for column, value, varies in zip(columns, values, varying, strict=True)
        if varies and value
    )
