"""Writes a slide's page."""

import json

from nucleiflow.report.page import write_page
from nucleiflow.steps.job import SlideJob


def report(job: SlideJob, seconds: dict[str, float] | None = None) -> None:
    summary = json.loads((job.work / "merge" / "summary.json").read_bytes())
    write_page(job.results / "report.html", "rows.html", rows=[summary, seconds or {}])
