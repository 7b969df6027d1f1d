"""The end of a run: the cohort's table and report, and the last lines."""

from collections import Counter
from collections.abc import Sequence

from nucleiflow.cohort.checksums import file_sha256
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.cohort.records.table import UNFINISHED, CohortTable, Row
from nucleiflow.errors import InputError
from nucleiflow.workflow.plan import Plan

_MAX_LISTED = 20


class Summary(Stored):
    lines: list[str]
    failed: int


class Manifest(Stored):
    """The SHA-256 of the cohort's own files, as the last run left them."""

    files: dict[str, str]
    slides: list[str]
    """Those that were done."""


def close_run(folder: OutputFolder, run: str) -> Summary:
    from nucleiflow.report.cohort import write_cohort_report

    registry, plan = Registry.read(folder.registry), Plan.read(folder.plan(run))
    if not registry or not plan:
        raise InputError(f"A later run has taken over {folder.root}.")
    table = CohortTable(folder, registry, UNFINISHED)
    table.write()
    admitted = set(plan.slides)
    for row in table.rows:
        row["new"] = row["slide"] in admitted
        if row["new"] and row["status"] != "done":
            folder.set_aside(row["slide"])
    drift = write_cohort_report(folder.root, table.rows, plan.settings, table.sheet_columns)
    files = {path.name: file_sha256(path) for path in (folder.table, folder.report, folder.config)}
    done = [row["slide"] for row in table.rows if row["status"] == "done"]
    Manifest(files=files, slides=done).write(folder.manifest)
    summary = Summary(
        lines=[*_setbacks(table.rows), *drift, *_totals(table.rows, folder)],
        failed=sum(row["status"] == "failed" for row in table.rows),
    )
    summary.write(folder.summary(run))
    return summary


def _setbacks(rows: Sequence[Row]) -> list[str]:
    """Failures before waiting slides, and this run's before older ones."""
    troubled = [row for row in rows if row["status"] != "done"]
    troubled.sort(key=lambda row: (row["status"], not row["new"], row["slide"]))
    lines = [f"{row['status'].capitalize()}: {row['slide']}: {row['reason']}" for row in troubled]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"... and {len(lines) - _MAX_LISTED} more, which `nucleiflow status` lists."]
    return lines


def _totals(rows: Sequence[Row], folder: OutputFolder) -> list[str]:
    statuses = Counter(row["status"] for row in rows)
    new = sum(row["new"] and row["status"] == "done" for row in rows)
    flags = Counter(flag for row in rows for flag in row["flags"])
    flagged = ", ".join(f"{flag} {count}" for flag, count in flags.most_common())
    return [
        *([f"Flags: {flagged}."] if flags else []),
        f"Slides: {statuses['done']} done ({new} in this run), {statuses['failed']} failed, "
        f"{statuses['waiting']} waiting.",
        f"Table:  {folder.table}",
        f"Report: {folder.report}",
    ]
