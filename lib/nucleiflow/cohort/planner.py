"""What the Snakefile asks: which jobs this run has, and what each needs.

Snakemake judges files by date and path, which does not suit slides. The planner judges them by content,
and gives Snakemake only the work that is left, under paths that no earlier run has used. So there is no
stale lock or incomplete file to clear after a kill.
"""

import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import yaml

import nucleiflow
from nucleiflow.cohort.closing import Summary, close_run
from nucleiflow.cohort.discovery import discover
from nucleiflow.cohort.folder import OutputFolder, remove
from nucleiflow.cohort.locks import end_earlier_runs, lock_folder
from nucleiflow.cohort.plan import Batch, Plan, form_batches
from nucleiflow.cohort.registry import Registry
from nucleiflow.cohort.rows import QUEUED, CohortTable
from nucleiflow.cohort.sheet import Entry
from nucleiflow.cohort.stages import Recipe
from nucleiflow.cohort.state import SlideState
from nucleiflow.cohort.survey import Finding, survey
from nucleiflow.errors import InputError
from nucleiflow.files import write_text
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import settings_from


class Planner:
    library = Path(nucleiflow.__file__).parents[1]
    """Where scripts find this package when they run in a conda environment."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow = workflow
        self._entries: list[Entry] | None = None
        self.folder = OutputFolder(Path(str(config["out"])).expanduser().absolute())
        self.workdir = self.folder.state if config.get("slides") else Path()
        self.retries = 0
        if workflow.is_main_process and config.get("slides"):
            with _exit_on_error():
                self._settings = settings_from(config)
                self._entries = check_request(_as_paths(config["slides"]), self.folder, self._settings)
                self._lock = None if workflow.output_settings.dryrun else lock_folder(self.folder)
            self.retries = self._settings.run.retries

    def last_jobs(self, wildcards: Any) -> list[str]:
        return [f"runs/{wildcards.run}/{batch}/publish.done" for batch in self.plan.batches]

    def job_before(self, rule: str) -> Callable[[Any], list[str]]:
        def marker(wildcards: Any) -> list[str]:
            rules = self._batch(wildcards).rules
            before = rules[: rules.index(rule)]
            return [f"runs/{wildcards.run}/{wildcards.batch}/{name}.done" for name in before[-1:]]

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
        """Prints the last lines, and exits with 1 if a slide failed, though its job did not."""
        with _exit_on_error():
            summary = Summary.read(self.folder.summary(self.plan.run)) or close_run(
                self.folder, self.plan.run
            )
        print(*summary.lines, sep="\n", flush=True)
        sys.exit(1 if summary.failed else 0)

    @cached_property
    def plan(self) -> Plan:
        """Made when the DAG is built, as only then does Snakemake say what it was asked to do."""
        workflow = self._workflow
        is_executing = workflow.is_main_process and workflow.executor_plugin and not workflow.touch
        with _exit_on_error():
            if not is_executing and (last := self._last_plan()):
                return last  # For a job on a cluster, and for `--report`.
            if self._entries is None:
                raise InputError("Say what to run on: snakemake --cores N --config slides=PATH out=DIR")
            is_real = is_executing and not workflow.dryrun
            if is_real:
                workflow.execution_settings.keep_going = True  # One bad slide never stops the rest.
                end_earlier_runs(self.folder)
            recipe = Recipe.of(self._settings)
            findings = survey(self._entries, self.folder, recipe, self._settings.run)
            cores = workflow.resource_settings.cores if workflow.local_exec else None
            plan = Plan(
                run=f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}",
                settings=self._settings,
                recipe=recipe,
                batches=form_batches(findings, self._settings.run, cores),
                is_on_cluster=not workflow.local_exec,
            )
            if is_real:
                _begin(plan, findings, self.folder)
            if is_executing:
                print(*_describe(findings, in_full=workflow.dryrun), sep="\n", flush=True)
            return plan

    def _batch(self, wildcards: Any) -> Batch:
        return self.plan.batches[wildcards.batch]

    def _last_plan(self) -> Plan | None:
        registry = Registry.read(self.folder.registry)
        return Plan.read(self.folder.plan(registry.run)) if registry else None


def check_request(inputs: Sequence[Path], folder: OutputFolder, settings: Settings) -> list[Entry]:
    """Raises InputError for whatever would make the whole run pointless. Writes nothing."""
    if settings.tissue_classes.model:
        from nucleiflow.tissue.classes.model import load_model

        load_model(settings.tissue_classes)
    return discover(inputs, folder)


def _as_paths(slides: Any) -> list[Path]:
    return [Path(str(path)).expanduser() for path in (slides if isinstance(slides, list) else [slides])]


def _begin(plan: Plan, findings: Sequence[Finding], folder: OutputFolder) -> None:
    """In an order that leaves nothing stale looking current, wherever a kill comes."""
    registry = Registry(run=plan.run, recipe=plan.recipe, records=[finding.record for finding in findings])
    for finding in findings:
        name = finding.record.name
        if finding.is_replaced:
            folder.forget(name)
        elif (
            finding.record.held and finding.record.held.status == "failed" and not finding.record.is_archived
        ):
            folder.set_aside(name)
        elif finding.stages:
            remove(folder.scratch(name))  # On a full disk, this makes room to go on.
            state = SlideState.of(folder, name)
            if state.setback or state.batch:
                state.model_copy(update={"setback": None, "refused_as": None, "batch": None}).save(
                    folder, name
                )
    folder.manifest.unlink(missing_ok=True)
    if plan.batches:
        CohortTable(folder, registry, QUEUED, [finding.published for finding in findings]).write()
    registry.write(folder.registry)
    write_text(folder.config, yaml.safe_dump(plan.settings.model_dump(mode="json"), sort_keys=False))
    plan.write(folder.plan(plan.run))


def _describe(findings: Sequence[Finding], in_full: bool) -> Iterator[str]:
    if in_full:
        for finding in findings:
            if finding.stages or finding.record.held:
                held = finding.record.held
                yield f"{finding.record.name}: {held.reason if held else ', '.join(finding.stages)}"
    yield f"Slides to analyse: {sum(bool(finding.stages) for finding in findings)} of {len(findings)}."


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
