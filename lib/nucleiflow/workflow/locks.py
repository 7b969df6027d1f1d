"""One run at a time. These locks belong to processes, so that a kill leaves none behind."""

import os
import threading
import time
from pathlib import Path

from filelock import FileLock, Timeout

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.work import remove
from nucleiflow.errors import InputError
from nucleiflow.workflow import slurm
from nucleiflow.workflow.plan import PLAN

_PROBE_GRACE_S = 1  # `nucleiflow status` holds a lock for a moment.
_PLAN_POLL_S = 0.5
JOB_WAIT_S = 300


def take_lock(path: Path, wait_s: float, otherwise: str) -> FileLock:
    """Locks `path` for as long as the result lives. After `wait_s`, raises InputError with `otherwise`."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise InputError(otherwise) from None
    return lock


def lock_folder(folder: OutputFolder) -> FileLock:
    """Keeps other runs out of `folder`."""
    going = f"Another run is still going in {folder.root}, so this one does nothing."
    return take_lock(folder.lock, _PROBE_GRACE_S, f"{going} `nucleiflow status` shows how far it is.")


def is_held(lock: Path) -> bool:
    """Whether a process holds `lock`. Only someone who can write to the folder can tell."""
    try:
        with FileLock(lock, blocking=False):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def end_with_plan(plan: Path) -> None:
    """Makes this process exit as soon as its run's `plan` is gone."""

    def watch() -> None:
        while plan.exists():
            time.sleep(_PLAN_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_jobs(folder: OutputFolder, but: str = "") -> None:
    """Stops the jobs of every run in `folder` `but` one, waits until they are gone, and clears up."""
    for run in sorted(set(folder.runs.glob("*/")) - {folder.runs / but}):
        if (run / PLAN).exists():
            (run / PLAN).unlink()
            slurm.cancel_jobs(folder.state)
        for lock in run.glob("*.lock"):
            take_lock(
                lock, JOB_WAIT_S, f"A job of an earlier run still holds {lock}. End it, and run again."
            ).release()
        remove(run)
