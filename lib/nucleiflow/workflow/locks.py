"""One run at a time. These locks belong to processes, so that a kill leaves none behind."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock, Timeout

from nucleiflow.cohort.folder import OutputFolder, remove
from nucleiflow.errors import InputError
from nucleiflow.workflow.plan import Plan

_PROBE_GRACE_S = 1  # `nucleiflow status` holds a lock for a moment.
_ORPHAN_WAIT_S = 300


def lock_folder(folder: OutputFolder) -> FileLock:
    """The lock lasts as long as the object returned."""
    lock = FileLock(folder.lock, thread_local=False)
    try:
        lock.acquire(timeout=_PROBE_GRACE_S)
    except Timeout:
        raise InputError(
            f"Another run is still going in {folder.root}, so this one does nothing. "
            "`nucleiflow status` shows how far it is."
        ) from None
    return lock


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # Only someone who can write to the folder can ask.
        return False


def end_earlier_runs(folder: OutputFolder) -> None:
    """Stops the jobs that outlived their run, waits until they are gone, and clears up."""
    for earlier in sorted(folder.runs.glob("[!.]*/")):
        plan = Plan.read(folder.plan(earlier.name))
        folder.plan(earlier.name).unlink(missing_ok=True)
        if plan and plan.is_on_cluster and not folder.summary(earlier.name).exists():
            _cancel_slurm_jobs(earlier.name)
        for lock in earlier.glob("*.lock"):
            try:
                with FileLock(lock, timeout=_ORPHAN_WAIT_S):
                    pass
            except Timeout:
                raise InputError(
                    f"A job of an earlier run still holds {lock}. End it, and run again."
                ) from None
        remove(earlier)
    for kind in ("metadata", "incomplete"):  # Snakemake's records of those jobs.
        for path in folder.state.glob(f".snakemake/{kind}/*"):
            path.unlink()


def _cancel_slurm_jobs(run: str) -> None:
    """Queued jobs would stop by themselves, but only after waiting for their turn."""
    if not shutil.which("squeue"):
        return
    queue = subprocess.run(["squeue", "--me", "--noheader", "--format=%i %k"], capture_output=True, text=True)
    if jobs := [line.split()[0] for line in queue.stdout.splitlines() if run in line]:
        print(f"Cancelling Slurm jobs left by an earlier run: {', '.join(jobs)}", flush=True)
        subprocess.run(["scancel", *jobs])
