"""What the Snakefile and its rules ask of the planner.

Each run's jobs have paths that no earlier run has used, so a kill leaves no Snakemake lock or incomplete
file in the next run's way.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import nucleiflow
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.planner import check_request, plan_run
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.state import SlideState
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import settings_from
from nucleiflow.workflow.closing import Summary, close_run
from nucleiflow.workflow.locks import lock_folder
from nucleiflow.workflow.plan import Batch, Plan


class Planner:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow = workflow
        self._slides = config.get("slides")
        self.folder = OutputFolder(_path(config["out"]))
        runs = os.path.relpath(self.folder.runs.resolve())
        self.runs = ".snakemake/runs" if set(runs) & set("{}<>") else runs
        """Where jobs leave their marks. Snakemake would take a brace in a path for a wildcard."""
        self.retries = 0
        if workflow.is_main_process and self._slides:
            with _exit_on_error():
                self._settings = settings_from(config)
                inputs = self._slides if isinstance(self._slides, list) else [self._slides]
                self._entries = check_request(list(map(_path, inputs)), self.folder, self._settings)
                self._lock = None if workflow.output_settings.dryrun else lock_folder(self.folder)
            self.retries = self._settings.run.retries

    @cached_property
    def plan(self) -> Plan:
        """Made when the DAG is built, as only then does Snakemake say what it was asked to do."""
        workflow = self._workflow
        is_executing = workflow.is_main_process and workflow.executor_plugin and not workflow.touch
        with _exit_on_error():
            if not is_executing and (last := self._last_plan()):
                return last  # For a job on a cluster, and for `--report`.
            if not self._slides or not workflow.is_main_process:
                raise InputError("There is no run to join. Start one with --config slides=PATH out=DIR.")
            is_dry = not is_executing or workflow.dryrun
            if not is_dry:
                workflow.execution_settings.keep_going = True  # One bad slide never stops the rest.
                if workflow.local_exec:  # The limit's timer would hold up the exit for a second.
                    workflow.scheduling_settings.max_jobs_per_timespan = None
            cores = workflow.resource_settings.cores if workflow.local_exec else None
            is_forced = workflow.dag_settings.forceall
            return plan_run(
                self._entries, self.folder, self._settings, cores, is_dry=is_dry, is_forced=is_forced
            )

    def places(self, wildcards: Any) -> dict[str, str]:
        """The output folder, and where a script in a conda environment finds this package.

        From a function, since Snakemake would take braces in a plain value for a wildcard.
        """
        return {"out": str(self.folder.root), "library": str(Path(nucleiflow.__file__).parents[1])}

    def last_jobs(self, wildcards: Any) -> list[str]:
        return [self._marker(wildcards.run, batch, "publish") for batch in self.plan.batches]

    def job_before(self, rule: str) -> Callable[[Any], list[str]]:
        def marker(wildcards: Any) -> list[str]:
            rules = self._batch(wildcards).rules
            return [
                self._marker(wildcards.run, wildcards.batch, name) for name in rules[: rules.index(rule)][-1:]
            ]

        return marker

    def group(self, wildcards: Any) -> str:
        """The run's name marks its jobs in a cluster's queue."""
        return f"{wildcards.run}-{wildcards.batch}"

    def threads(self, wildcards: Any) -> int:
        return self._batch(wildcards).threads

    def memory_mb(self, wildcards: Any, threads: int, attempt: int) -> int:
        return self._batch(wildcards).memory_mb(self.plan.settings, threads, attempt)

    def minutes(self, wildcards: Any, threads: int, attempt: int) -> int:
        batch = self._batch(wildcards)
        tissue_mm2 = [SlideState.of(self.folder, record.name).tissue_mm2 for record in batch.records]
        return batch.minutes(tissue_mm2, threads, attempt)

    def finish(self) -> NoReturn:
        """Prints the last lines, and exits with 1 if a slide failed, though its job may not have."""
        run = self.plan.run
        with _exit_on_error():
            # After a failed job, Snakemake has skipped the cohort's rule.
            summary = Summary.read(self.folder.summary(run)) or close_run(self.folder, run)
        print(*summary.lines, sep="\n", flush=True)
        sys.exit(1 if summary.failed else 0)

    def _marker(self, run: str, batch: str, rule: str) -> str:
        return f"{self.runs}/{run}/{batch}/{rule}.done"

    def _batch(self, wildcards: Any) -> Batch:
        return self.plan.batches[wildcards.batch]

    def _last_plan(self) -> Plan | None:
        registry = Registry.read(self.folder.registry)
        return Plan.read(self.folder.plan(registry.run)) if registry else None


def _path(value: Any) -> Path:
    """Snakemake's `--config` turns a folder named 2024 into a number."""
    return Path(str(value)).expanduser().absolute()


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
