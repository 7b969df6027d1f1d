"""One Snakemake job: takes each slide of a batch up to a stage.

The slides run in a child process. If one of them kills it, that slide fails and a new child takes the rest.
"""

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

from filelock import FileLock

from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.registry import Record, Setback
from nucleiflow.cohort.state import SlideState
from nucleiflow.cohort.worker import SlideWorker
from nucleiflow.core.allocator import keep_freed_memory
from nucleiflow.workflow.plan import Plan

# Dask's threads fill the job's allocation, so each library gets one.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_PLAN_POLL_S = 1
_TAKEN_OVER = "A later run has taken over."


def run_job(out: Path, run: str, batch: str, last_stage: str, threads: int) -> list[str]:
    """Returns the failures that another try, with more memory and time, might mend."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Checkpoints make a sudden end safe.
    gc.set_threshold(10_000)  # The imports that follow make many objects and no garbage.
    keep_freed_memory()
    folder = OutputFolder(out)
    plan = Plan.read(folder.plan(run))
    if plan is None:
        return [_TAKEN_OVER]
    records = plan.batches[batch].records
    # A slide that took a whole job down goes last, so that the others are finished first.
    left = sorted(records, key=lambda record: SlideState.of(folder, record.name).unfinished_tries)
    while left:
        child = multiprocessing.get_context("fork").Process(
            target=_work, args=(folder, plan, batch, left, last_stage, threads)
        )
        child.start()
        child.join()
        if not child.exitcode:
            break
        if not folder.plan(run).exists():
            return [_TAKEN_OVER]
        left = _after_crash(folder, left, child.exitcode)
    states = {record.name: SlideState.of(folder, record.name) for record in records}
    return [
        f"{name}: {state.setback.reason}"
        for name, state in states.items()
        if state.setback and state.setback.status == "failed" and not state.refused_as
    ]


def _work(
    folder: OutputFolder, plan: Plan, batch: str, records: list[Record], last_stage: str, threads: int
) -> None:
    sys.stderr = sys.__stderr__  # The worker points descriptor 2 at each slide's log in turn.
    faulthandler.enable()
    with FileLock(folder.batch_lock(plan.run, batch)):
        _exit_without(folder.plan(plan.run))
        for record in records:
            SlideWorker(folder, plan, batch, record, threads).advance(last_stage)


def _exit_without(plan: Path) -> None:
    """Ends this process as soon as its plan is gone."""

    def check() -> None:
        if not plan.exists():
            os._exit(1)

    def watch() -> None:
        while True:
            time.sleep(_PLAN_POLL_S)
            check()

    check()
    threading.Thread(target=watch, daemon=True).start()


def _after_crash(folder: OutputFolder, records: list[Record], exit_code: int) -> list[Record]:
    """Records the failure of the slide that was running, and returns the slides after it."""
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    for index, record in enumerate(records):
        state = SlideState.of(folder, record.name)
        if state.batch:
            reason = (
                f"Its process ended ({cause}) in {state.activity}. "
                "It may need more memory, or the file may be damaged; see its log."
            )
            state.batch, state.setback = None, Setback(status="failed", reason=reason)
            state.save(folder, record.name)
            return records[index + 1 :]
    raise ChildProcessError(f"The job's process ended ({cause}).")
