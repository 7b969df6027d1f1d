"""One Snakemake job. Its slides run in a child process: if one kills it, a new child takes the rest."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.stages import STAGES
from nucleiflow.cohort.records.work import Failure
from nucleiflow.core.allocator import keep_freed_memory
from nucleiflow.core.threads import limit_libraries
from nucleiflow.workflow.plan import Plan
from nucleiflow.workflow.worker import SlideWorker

EVERY_STAGE = (*STAGES, "publish")

_PLAN_POLL_S = 0.5


def run_job(snakemake: Any, stages: Sequence[str]) -> None:
    """Runs `stages` on the slides of the job that a script's `snakemake` object describes.

    The job fails only if another try, with more memory and time, might mend a slide. Otherwise a failure is
    recorded and the job succeeds, so that one bad slide stops neither the others nor the cohort's table.
    """
    limit_libraries()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Checkpoints make a sudden end safe.
    gc.set_threshold(10_000)  # The imports that follow make many objects and no garbage.
    keep_freed_memory()
    path = Path(snakemake.input.plan)
    folder, plan = (
        OutputFolder(Path(snakemake.params.places["out"])),
        Plan.model_validate_json(path.read_bytes()),
    )
    is_last_try = snakemake.resources.get("attempt", inf) > plan.settings.run.retries
    tickets = plan.tickets_of(snakemake.wildcards.get("work_id"), snakemake.wildcards.get("batch"))
    workers = [SlideWorker(folder, plan, ticket, snakemake.threads, is_last_try) for ticket in tickets]
    # A slide that took a whole job down goes last, so that the others are finished first.
    left = sorted(workers, key=lambda worker: worker.work.last_activity().tries)
    while left:
        reached = multiprocessing.RawValue("i", 0)
        child = multiprocessing.get_context("fork").Process(target=_work, args=(left, stages, path, reached))
        child.start()
        child.join()
        if not path.exists():
            raise SystemExit("This job's run has been ended.")
        if not child.exitcode:
            break
        left[reached.value].record_crash(child.exitcode)
        left = left[reached.value + 1 :]
    failures = {
        ticket.record.name: Failure.read(one.work.failure)
        for ticket, one in zip(tickets, workers, strict=True)
    }
    lines = [f"{name}: {failure.reason}\n" for name, failure in failures.items() if failure]
    Path(snakemake.log[0]).write_text("".join(lines), encoding="utf-8", errors="replace")
    if any(failure and not failure.is_final for failure in failures.values()):
        raise SystemExit(1)
    if len(stages) == 1 and stages[0] in STAGES:  # After a failure it stays empty, which is not complete.
        Path(snakemake.output[0]).mkdir(parents=True, exist_ok=True)
    else:
        Path(snakemake.output[0]).write_text(
            _outcome(folder, plan, snakemake, lines), encoding="utf-8", errors="replace"
        )


def _outcome(folder: OutputFolder, plan: Plan, snakemake: Any, lines: list[str]) -> str:
    """Why slides are not done. A slide that was not admitted has no ticket, and its reason is an earlier one."""
    work_id = snakemake.wildcards.get("work_id")
    for record in plan.registry.records if work_id not in plan.tickets else ():
        if record.work_id == work_id:
            setback = record.held or Failure.read(folder.work / work_id / "failure.json")
            return f"{record.name}: {setback.reason if setback else 'It is away.'}\n"
    return "".join(lines)


def _work(workers: list[SlideWorker], stages: Sequence[str], plan: Path, reached: Any) -> None:
    def exit_without_plan() -> None:
        while plan.exists():
            time.sleep(_PLAN_POLL_S)
        os._exit(1)

    faulthandler.enable()
    threading.Thread(target=exit_without_plan, daemon=True).start()
    for reached.value, worker in enumerate(workers):
        worker.advance(stages)
