"""The study's figures on the cohort's page. They have a point for each patient, and name none."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from nucleiflow.report.page import data_uri
from nucleiflow.report.privacy import is_identifying


class Figure(NamedTuple):
    title: str
    picture: str
    link: str
    """To its files, without their extension."""


def patient_figures(
    out: Path, charts: Sequence[Mapping[str, Any]], asked: Collection[str]
) -> dict[str, list[Figure]]:
    """The figures that the page may show, by their heading.

    Args:
        out: The output folder.
        charts: As study.json has them.
        asked: The sheet's columns that the user wants shown. Another is, if its groups give nobody away.
    """
    return {
        chart["heading"]: [
            Figure(title, data_uri((out / name).read_bytes(), "svg+xml"), quote(name.removesuffix(".svg")))
            for name, title in chart["figures"].items()
        ]
        for chart in charts
        if chart["column"] in ("", *asked)
        or (min(chart["groups"].values()) > 1 and not is_identifying(chart["column"], chart["groups"]))
    }
