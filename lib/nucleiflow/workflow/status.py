"""Where each slide stands now."""

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry, Setback
from nucleiflow.cohort.records.table import FIRST_COLUMNS, CohortTable, Row, whole_results, written_rows
from nucleiflow.cohort.records.verification import Manifest
from nucleiflow.cohort.records.work import Work
from nucleiflow.core.checksums import file_sha256
from nucleiflow.core.tables import as_text
from nucleiflow.errors import InputError
from nucleiflow.workflow.locks import is_held

_QUEUED = Setback(status="waiting", reason="Queued.")
_INTERRUPTED = Setback(status="waiting", reason="The last run was interrupted. The same command resumes it.")
_LOST = Setback(
    status="waiting", reason="Its outputs are no longer whole. The same command makes them again."
)


def current_rows(folder: OutputFolder) -> list[Row]:
    """The rows of `folder`'s table as they would be now. A slide that a job is working on is `running`."""
    if not (registry := Registry.read(folder.registry)):
        return _rows_without_registry(folder)
    rows = CohortTable(folder, registry, _QUEUED if is_held(folder.lock) else _INTERRUPTED).rows
    running = {lock.stem for lock in folder.runs.glob("*/*.lock") if is_held(lock)}
    last_words = _last_words(folder)
    for row, record in zip(rows, registry.records, strict=True):
        if record.work_id in running:
            row.update(
                status="running", reason=Work(folder, record, registry.fingerprint).last_activity().text
            )
        elif row["status"] != "done" and (said := last_words.get(as_text(record.name))):
            row.update(said.model_dump())
    return rows


def _last_words(folder: OutputFolder) -> dict[str, Setback]:
    """Why each slide would not be done, by the table of a run that has ended. Only it knows of lost jobs."""
    manifest = Manifest.read(folder.manifest)
    if not (
        manifest
        and folder.table.is_file()
        and manifest.files.get(folder.table.name) == file_sha256(folder.table)
    ):
        return dict.fromkeys(map(as_text, manifest.slides if manifest else ()), _LOST)
    return {
        row["slide"]: _LOST if row["status"] == "done" else Setback.model_validate(row)
        for row in written_rows(folder.table)
    }


def _rows_without_registry(folder: OutputFolder) -> list[Row]:
    """Format 1 has none."""
    written = written_rows(folder.table)
    if not written or not set(FIRST_COLUMNS) <= written[0].keys():
        raise InputError(f"No run has started in {folder.root}, or its table was altered. Run it again.")
    whole = {as_text(name) for name in folder.published() if whole_results(folder, name)}
    return [
        row
        | {"flags": list(filter(None, row["flags"].split(";")))}
        | (_LOST.model_dump() if row["status"] == "done" and row["slide"] not in whole else {})
        for row in written
    ]
