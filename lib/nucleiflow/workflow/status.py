"""Where each slide stands now."""

from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry, Setback
from nucleiflow.cohort.records.table import UNFINISHED, CohortTable, Row
from nucleiflow.cohort.state import SlideState
from nucleiflow.errors import InputError
from nucleiflow.workflow.locks import is_held

_QUEUED = Setback(status="waiting", reason="Queued.")
_INTERRUPTED = Setback(status="waiting", reason="The last run was interrupted. The same command resumes it.")


def current_rows(folder: OutputFolder) -> list[Row]:
    """The rows of cohort.csv as they would be now, with `running` for slides that a job is working on."""
    registry = Registry.read(folder.registry)
    if registry is None:
        raise InputError(f"No run has started in {folder.root}.")
    if folder.summary(registry.run).exists():
        unfinished = UNFINISHED
    else:
        unfinished = _QUEUED if is_held(folder.lock) else _INTERRUPTED
    rows = CohortTable(folder, registry, unfinished).rows
    for row in rows:
        if row["status"] != "done":
            state = SlideState.of(folder, row["slide"])
            if state.batch and is_held(folder.batch_lock(registry.run, state.batch)):
                row.update(status="running", reason=state.activity)
    return rows
