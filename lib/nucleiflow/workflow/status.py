"""Where each slide stands now."""

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry, Setback
from nucleiflow.cohort.records.table import FIRST_COLUMNS, CohortTable, Row, written_rows
from nucleiflow.cohort.records.verification import faults_in_cohort
from nucleiflow.cohort.records.work import Work
from nucleiflow.errors import InputError
from nucleiflow.workflow.locks import is_held

_QUEUED = Setback(status="waiting", reason="Queued.")
_INTERRUPTED = Setback(status="waiting", reason="The last run was interrupted. The same command resumes it.")


def current_rows(folder: OutputFolder) -> list[Row]:
    """The rows of `folder`'s table as they would be now. A slide that a job is working on is `running`."""
    if not any(faults_in_cohort(folder)) or not (registry := Registry.read(folder.registry)):
        written = written_rows(folder.table)  # The last run has ended, or was of format 1.
        if not written or not set(FIRST_COLUMNS) <= written[0].keys():
            raise InputError(f"No run has started in {folder.root}, or its table was altered. Run it again.")
        return [row | {"flags": list(filter(None, row["flags"].split(";")))} for row in written]
    rows = CohortTable(folder, registry, _QUEUED if is_held(folder.lock) else _INTERRUPTED).rows
    running = {lock.stem for lock in folder.runs.glob("*/*.lock") if is_held(lock)}
    for row, record in zip(rows, registry.records, strict=True):
        if record.work_id in running:
            row.update(
                status="running", reason=Work(folder, record, registry.fingerprint).last_activity().text
            )
    return rows
