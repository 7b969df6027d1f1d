"""Runs Snakemake in a child process, so that a signal stops its jobs and a lost job cannot hang it."""

import gc
import io
import logging
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import redirect_stderr, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.errors import InputError
from nucleiflow.workflow import slurm
from nucleiflow.workflow.closing import close_run
from nucleiflow.workflow.locks import end_jobs, lock_folder
from nucleiflow.workflow.plan import PLAN, Plan

_WATCH_EVERY_S = 10
_STOP_WAIT_S = 5


def supervise(
    arguments: list[str], is_quiet: bool, folder: OutputFolder, watch: slurm.Watch | None, retries: int
) -> int:
    """Returns the exit status.

    Args:
        arguments: Snakemake's.
        is_quiet: Whether to show only its errors.
        folder: The output folder.
        watch: Of Slurm's queue. When jobs are lost, Snakemake starts again.
        retries: How often it does so without getting any further.
    """
    handler, left, fruitless = signal.signal(signal.SIGTERM, _interrupt), sys.maxsize, 0
    try:
        while True:
            earlier = _plans(folder)
            child = multiprocessing.get_context("fork").Process(target=_snakemake, args=(arguments, is_quiet))
            child.start()
            while child.is_alive() and not (
                watch and watch.has_lost_jobs(has_begun=bool(_plans(folder) - earlier))
            ):
                child.join(_WATCH_EVERY_S if watch else None)
            if child.exitcode is not None:
                return child.exitcode if child.exitcode >= 0 else 128 - child.exitcode
            plan = Plan.model_validate_json((_plans(folder) - earlier).pop().read_bytes())
            _stop(child, _plans(folder) - earlier)
            print("Slurm has preempted or forgotten jobs that Snakemake was waiting for.", flush=True)
            stages = sum(len(ticket.stages) + 1 for ticket in plan.tickets.values())
            left, fruitless = stages, 0 if stages < left else fruitless + 1
            if fruitless > retries:
                with lock_folder(folder):
                    return close_run(folder, plan, has_failed=True)
    except KeyboardInterrupt as stop:
        _stop(child, _plans(folder) - earlier)
        if folder.runs.exists():
            with suppress(InputError), lock_folder(folder):
                end_jobs(folder)
                if watch:
                    slurm.cancel_jobs(folder.state)
        print("Stopped. The same command resumes the run.", file=sys.stderr)
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _plans(folder: OutputFolder) -> set[Path]:
    return set(folder.runs.glob(f"*/{PLAN}"))


def _interrupt(number: int, _: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second one would cut the clearing up short.
    logging.disable()  # Snakemake would report each job that is ended as an error.
    raise KeyboardInterrupt(number)


def _stop(child: BaseProcess, plans: set[Path]) -> None:
    """On SIGINT Snakemake cancels its cluster jobs. Local ones end with their plan."""
    if child.pid and child.is_alive():
        os.kill(child.pid, signal.SIGINT)
    for plan in plans:
        plan.unlink(missing_ok=True)
    child.join(_STOP_WAIT_S)
    child.kill()
    child.join()


def _snakemake(arguments: list[str], is_quiet: bool) -> None:
    def exit_with(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    signal.signal(signal.SIGINT, _interrupt)
    gc.set_threshold(100_000)  # Else a short run keeps searching Snakemake's modules for garbage.
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger

    if is_quiet:  # The jobs report their own progress. `--quiet` would hide errors too.
        logger.addFilter(lambda record: record.levelno >= logging.WARNING)
    try:
        with redirect_stderr(io.StringIO() if is_quiet else sys.stderr):
            parser, options = parse_args(arguments)
        status = 0 if args_to_api(options, parser) else 1
    except SystemExit as stop:
        status = int(stop.code or 0)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.stdout.flush()
    os._exit(status)  # A timer of Snakemake's would hold up the exit for a second.
