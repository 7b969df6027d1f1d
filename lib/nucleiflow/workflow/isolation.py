"""One Snakemake job. Its slides run in a child process: if one kills it, a new child takes the rest."""

import faulthandler
import gc
import multiprocessing
import signal
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.work import Failure, setback_of
from nucleiflow.core.allocator import keep_freed_memory
from nucleiflow.core.files import write_text
from nucleiflow.core.imports import hidden
from nucleiflow.core.threads import limit_libraries
from nucleiflow.workflow.locks import end_with_plan
from nucleiflow.workflow.plan import Plan
from nucleiflow.workflow.worker import SlideWorker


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
    plan = Plan.model_validate_json(path.read_bytes())
    folder = OutputFolder(plan.out)
    is_last_try = snakemake.resources.get("attempt", inf) > plan.settings.run.retries
    tickets = plan.tickets_of(snakemake.wildcards)
    _run_apart(
        [SlideWorker(folder, plan, one, snakemake.threads, is_last_try) for one in tickets], stages, path
    )
    # A slide that was not admitted has no ticket, but a rule may still ask why it has no results.
    work_ids = {snakemake.wildcards.get("work_id"), *(ticket.record.work_id for ticket in tickets)}
    setbacks = {one.name: setback_of(folder, one) for one in plan.registry.records if one.work_id in work_ids}
    reasons = "".join(f"{name}: {setback.reason}\n" for name, setback in setbacks.items() if setback)
    write_text(Path(snakemake.log[0]), reasons)
    if any(isinstance(setback, Failure) and not setback.is_final for setback in setbacks.values() if tickets):
        raise SystemExit(1)
    if "publish" in stages:
        write_text(Path(snakemake.output[0]), reasons if tickets or reasons else "The slide is away.\n")
    else:  # After a failure the folder stays empty, which is not complete.
        Path(snakemake.output[0]).mkdir(parents=True, exist_ok=True)


def _run_apart(workers: list[SlideWorker], stages: Sequence[str], plan: Path) -> None:
    # A slide that took a whole job down goes last, so that the others are finished first.
    left = sorted(workers, key=lambda worker: worker.kills)
    while left:
        reached = multiprocessing.RawValue("i", 0)
        child = multiprocessing.get_context("fork").Process(target=_work, args=(left, stages, plan, reached))
        child.start()
        child.join()
        if not plan.exists():
            raise SystemExit("This job's run has been ended.")
        if not child.exitcode:
            return
        left[reached.value].record_crash(child.exitcode)
        left = left[reached.value + 1 :]


def _work(workers: list[SlideWorker], stages: Sequence[str], plan: Path, reached: Any) -> None:
    faulthandler.enable()
    end_with_plan(plan)
    with hidden("pandas"):  # pyarrow would import it, to ask whether each array is a Series.
        for reached.value, worker in enumerate(workers):
            worker.advance(stages)
