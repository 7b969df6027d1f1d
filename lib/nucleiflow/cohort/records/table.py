"""cohort.csv: one truthful row for each slide."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record, Registry, Setback
from nucleiflow.cohort.state import SlideState
from nucleiflow.core.files import write_text
from nucleiflow.core.tables import as_text
from nucleiflow.workflow.stages import Recipe

Row = dict[str, Any]

QUEUED = Setback(status="waiting", reason="Queued. If no run is going, the same command resumes it.")
UNFINISHED = Setback(
    status="failed",
    reason="Its job never started, or was stopped by hand, memory or time. The same command resumes it.",
)

_FIRST_COLUMNS = ("slide", "status", "reason", "flags", "nuclei", "tissue_mm2", "nuclei_per_mm2", "mpp")
_LAST_COLUMNS = ("pooled", "settings_hash", "duplicate_of", "identity", "path", "sha256", "arrived", "log")
_NOT_POOLED = {"old_settings", "not_he"}


class CohortTable:
    def __init__(
        self,
        folder: OutputFolder,
        registry: Registry,
        unfinished: Setback,
        published: Iterable[Published | None] | None = None,
    ) -> None:
        """`unfinished` is said of slides with neither results nor a recorded setback."""
        records = registry.records
        if published is None:
            published = (Published.whole(folder.results(record.name)) for record in records)
        self.rows = [
            _row(record, results, folder, registry.recipe, unfinished)
            for record, results in zip(records, published, strict=True)
        ]
        """In the order of arrival."""
        _flag_duplicates(self.rows)
        own = dict.fromkeys([*_FIRST_COLUMNS, *(key for row in self.rows for key in row), *_LAST_COLUMNS])
        self.sheet_columns = _add_sheet_columns(self.rows, records, reserved={*own, "new"})
        measured = [key for key in own if key not in (*_FIRST_COLUMNS, *_LAST_COLUMNS)]
        self.columns = [*_FIRST_COLUMNS, *self.sheet_columns, *measured, *_LAST_COLUMNS]
        self._path = folder.table

    def write(self) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(as_text, self.columns))
        for row in sorted(self.rows, key=lambda row: row["slide"]):
            writer.writerow([_cell(row.get(column)) for column in self.columns])
        write_text(self._path, text.getvalue())


def _row(
    record: Record, published: Published | None, folder: OutputFolder, recipe: Recipe, unfinished: Setback
) -> Row:
    log = folder.log(record.name)
    row = {
        "slide": record.name,
        "identity": record.identity,
        "path": str(record.path),
        "arrived": record.arrived,
        "log": f"{log.parent.name}/{log.name}" if log.exists() else None,
    }
    if record.held or not published or not (record.is_archived or published.is_current(record, recipe)):
        setback = record.held or SlideState.of(folder, record.name).setback or unfinished
        return {**row, "status": setback.status, "reason": setback.reason, "flags": [], "pooled": False}
    flags = list(published.summary["flags"])
    if record.is_archived:
        flags.append("archived")
    if published.recipe.settings_hash != recipe.settings_hash:
        flags.append("old_settings")
    return {
        **published.summary,
        **row,
        "status": "done",
        "reason": "",
        "flags": flags,
        "pooled": _NOT_POOLED.isdisjoint(flags),
        "settings_hash": published.recipe.settings_hash,
        "sha256": published.sha256,
    }


def _flag_duplicates(rows: Sequence[Row]) -> None:
    by_content = defaultdict(list)
    for row in rows:
        if "sha256" in row:
            by_content[row["sha256"]].append(row)
    for first, *others in by_content.values():
        if others:
            for row in (first, *others):
                row["flags"].append("duplicate")
                row["duplicate_of"] = (others[0] if row is first else first)["slide"]


def _add_sheet_columns(rows: Sequence[Row], records: Sequence[Record], reserved: set[str]) -> list[str]:
    """A sheet's column that has the name of one of ours, such as `status`, becomes `sheet_status`."""
    given = dict.fromkeys(column for record in records for column in record.columns)
    names = {}
    for column in given:
        name = column
        while name.lower() in reserved or (name != column and name in given):
            name = f"sheet_{name}"
        names[column] = name
    for row, record in zip(rows, records, strict=True):
        row.update({name: record.columns.get(column, "") for column, name in names.items()})
    return list(names.values())


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return ";".join(value)
    return as_text(value) if isinstance(value, str) else value
