"""Watches a run's jobs in Slurm's queue, for what would make Snakemake wait for ever."""

import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

LONGEST_POLL_S = 180  # Snakemake's plugin asks about its jobs at least this often.
PATIENCE_S = LONGEST_POLL_S + 120  # With the wait for a job's files.
SHORT_PATIENCE_S = 15

_LIVE = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED", "RESIZING", "STOPPED")
_NEVER_STARTS = re.compile(
    r"Invalid|NotAllowed|PartitionTimeLimit|PartitionConfig|(PerJob(Limit)?|BadConstraints)$"
)


class Job(NamedTuple):
    id: str
    state: str
    reason: str


class Watch:
    """Snakemake waits on for a job that was preempted, or that a cluster without accounting forgot."""

    def __init__(self, workdir: Path) -> None:
        """`workdir` is Snakemake's, by which the run's jobs are known."""
        config = _ask("scontrol", "show", "config") or ""
        self.has_accounting = bool(re.search(r"^AccountingStorageType\s*=.*slurmdbd", config, re.MULTILINE))
        kept = re.search(r"^MinJobAge\s*=\s*(\d+)", config, re.MULTILINE)
        self._forgets = not self.has_accounting and bool(kept and 0 < int(kept[1]) <= LONGEST_POLL_S)
        self._workdir, self._last_live = workdir, time.monotonic()

    def has_lost_jobs(self, has_begun: bool) -> bool:
        """Whether a run that `has_begun` has long had no job queued. Cancels those that cannot start."""
        jobs = _jobs(self._workdir)
        for job in jobs or ():
            if job.state == "PENDING" and _NEVER_STARTS.search(job.reason):
                remedy = "Name another account or partition, or ask for less."
                print(
                    f"Cancelling Slurm job {job.id}, which can never start ({job.reason}). {remedy}",
                    flush=True,
                )
                _ask("scancel", job.id)
        if not has_begun or any(job.state in _LIVE for job in jobs or ()):
            self._last_live = time.monotonic()
        is_likely = jobs is not None and (self._forgets or any(job.state == "PREEMPTED" for job in jobs))
        is_overdue = time.monotonic() - self._last_live > (SHORT_PATIENCE_S if is_likely else PATIENCE_S)
        if is_overdue and any(job.state in _LIVE for job in _jobs(self._workdir, "--clusters=all") or ()):
            self._last_live, is_overdue = time.monotonic(), False
        return is_overdue


def cancel_jobs(workdir: Path) -> None:
    """Those queued from `workdir` would stop by themselves, but only after waiting for their turn."""
    if shutil.which("squeue") and (ids := [job.id for job in _jobs(workdir) or () if job.state in _LIVE]):
        print(f"Cancelling Slurm jobs of an ended run: {', '.join(ids)}", flush=True)
        _ask("scancel", *ids)


def _jobs(workdir: Path, *options: str) -> list[Job] | None:
    queue = _ask("squeue", "--me", "--noheader", "--states=all", "--format=%i|%T|%r|%Z", *options)
    rows = [line.split("|", 3) for line in (queue or "").splitlines()]
    places = str(workdir), str(workdir.resolve())
    return None if queue is None else [Job(*row[:3]) for row in rows if row[-1] in places]


def _ask(*command: str) -> str | None:
    """None if Slurm does not answer."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
