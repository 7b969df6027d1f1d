"""What the Snakefile and its rules ask of admission.

Nothing happens until the DAG needs one of our files, so a workflow that imports ours pays nothing for it.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from snakemake.io import ancient

import nucleiflow
from nucleiflow.cohort.inputs.discovery import discover
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Record
from nucleiflow.cohort.records.table import CohortTable
from nucleiflow.cohort.records.work import FACTS, Facts, Work
from nucleiflow.core.checksums import digest
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import own_config, settings_from
from nucleiflow.workflow.admission import admit, check_means
from nucleiflow.workflow.closing import close_run, write_cohort
from nucleiflow.workflow.isolation import EVERY_STAGE
from nucleiflow.workflow.locks import lock_folder
from nucleiflow.workflow.plan import PLAN, Plan, Ticket, memory_mb, minutes, share_jobs

Inputs = Callable[[Any], Any]


class Wiring:
    SLIDE_FILES = (
        r"nuclei\.(csv|parquet|geojson\.gz)|tissue_classes\.(csv|png|geojson\.gz)|regions\.csv|rois\.nfroi"
        r"|report\.html|thumbnail\.webp|provenance\.json|tiles\.ome\.zarr/zarr\.json"
    )

    def __init__(self, config: Mapping[str, Any], workflow: Any, rules: Any, is_main: bool) -> None:
        """Takes Snakemake's `config`, `workflow` and `rules`. If our Snakefile `is_main`, all keys are ours."""
        self._workflow, self._rules, self._is_main = workflow, rules, is_main
        with _exit_on_error():
            self._config = own_config(config, is_shared=not is_main)
            self._settings = settings_from(self._config)
        # Snakemake's `--config` turns a folder named 2024 into a number.
        self._out = Path(str(self._config.get("out") or "results")).expanduser()
        is_awkward = not set(str(self._out)).isdisjoint(
            "{}<>"
        )  # These would be wildcards, so a link stands in.
        self.files = OutputFolder(Path(".snakemake", digest(str(self._out))) if is_awkward else self._out)
        """As rules name them, before any prefix of a module."""
        self.retries = self._settings.run.retries if workflow.is_main_process else 0
        self._wanted: dict[str, Ticket] = {}

    @cached_property
    def folder(self) -> OutputFolder:
        named = Path(self._rules.cohort.output.table).parent  # With any prefix.
        if self.files.root != self._out and not named.is_symlink():
            named.parent.mkdir(parents=True, exist_ok=True)
            named.symlink_to(self._out.absolute())
        return OutputFolder((named if self.files.root == self._out else self._out).absolute())

    @cached_property
    def plan(self) -> Plan:
        with _exit_on_error():
            return self._admit() if self._workflow.is_main_process else self._join()

    def _admit(self) -> Plan:
        workflow, slides, asked = self._workflow, self._config.get("slides"), self._workflow.dag_settings
        if not slides:
            raise InputError("Name the slides: --config slides=PATH out=DIR.")
        inputs = [
            Path(str(one)).expanduser().absolute()
            for one in (slides if isinstance(slides, list) else [slides])
        ]
        request = discover(inputs, self.folder)
        self._lock = lock_folder(self.folder) if self._is_executing else None
        names = {getattr(self._rules, stage).rule.name: stage for stage in (*EVERY_STAGE, "batch")}
        forced = {names[name] for name in asked.forcerun if name in names}
        forced = set(EVERY_STAGE) if asked.forceall or "batch" in forced else forced
        files = {
            Path(name).absolute().parent
            for name in [*asked.forcerun, *(asked.targets if asked.forcetargets else ())]
        }
        plan = admit(
            request,
            self.folder,
            self._settings,
            lambda name: forced | {"merge"} if files and self.folder.slides / name in files else forced,
        )
        names_a_stage = any(
            names.get(name) in EVERY_STAGE for name in [*asked.forcerun, *asked.until, *asked.omit_from]
        )
        is_local = not self._is_executing or workflow.local_exec
        cores = workflow.resource_settings.cores if is_local else None
        share_jobs(list(plan.tickets.values()), self._settings.run, cores, may_batch=not names_a_stage)
        if plan.tickets:
            check_means(self._settings, is_local)
        if workflow.executor_plugin and workflow.dryrun:
            print(*_intentions(plan), sep="\n", flush=True)
        elif not self._is_main:
            print(
                *(f"Error: {complaint}\n" for complaint in plan.complaints), sep="", end="", file=sys.stderr
            )
        os.environ[self._run_variable] = plan.run
        return plan

    def _join(self) -> Plan:
        """For the Snakemake within a cluster's job, which must not take up a later run's plan."""
        for path in sorted(self.folder.runs.glob(f"{os.environ.get(self._run_variable, '*')}/{PLAN}")):
            return Plan.model_validate_json(path.read_bytes())
        raise InputError("This job's run has been ended.")

    @property
    def _run_variable(self) -> str:
        return f"NUCLEIFLOW_RUN_{digest(str(self.folder.root))}"

    @property
    def _is_executing(self) -> bool:
        workflow = self._workflow
        return bool(workflow.executor_plugin) and not (workflow.dryrun or workflow.touch)

    @cached_property
    def _proposal(self) -> str:
        """It is newer than every output, which makes Snakemake run whatever depends on the plan."""
        if self._is_executing:
            with _exit_on_error():
                self.plan.write(self.folder.state / "proposal.json")
            return str(self.files.state / "proposal.json")
        self._stand_in = NamedTemporaryFile(suffix="-proposal.json")  # noqa: SIM115
        return self._stand_in.name

    @cached_property
    def _records(self) -> dict[str, Record]:
        return {record.name: record for record in self.plan.registry.records}

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        return {row["slide"]: row for row in CohortTable(self.folder, self.plan.registry).rows}

    def slide_names(self) -> list[str]:
        """The slides that are done or that this run will analyse, for a user's rules."""
        admitted = {ticket.record.name for ticket in self.plan.tickets.values()}
        return sorted(name for name, row in self._rows.items() if name in admitted or row["status"] == "done")

    # Inputs. Each takes a job's wildcards.

    def proposal(self, wildcards: Any) -> str:
        return self._proposal

    def opened(self, wildcards: Any) -> list[Path]:
        """The plan, so that even a run with nothing to do ends with its last lines."""
        return [self._plan_file] if self._is_main else []

    def plan_for(self, stage: str) -> Inputs:
        """The plan, if it has this job of `stage`. If not, a file that does not exist.

        Snakemake then takes the job's output as it is, and does not judge it by the dates of our scripts.
        """

        def plan(wildcards: Any) -> Path:
            ticket = self.plan.tickets.get(wildcards.work_id)
            is_planned = ticket and not ticket.batch and stage in ticket.stages
            if stage == "publish":
                is_planned = ticket or wildcards.work_id in self._unpublished
            return self._plan_file if is_planned or not self._workflow.is_main_process else self._never

        return plan

    def made_by(self, stage: str) -> Inputs:
        """The folder that `stage` makes for a slide, or that of its batch. Nothing if the stage is not in use."""

        def made(wildcards: Any) -> list[Path]:
            ticket = self.plan.tickets.get(wildcards.work_id)
            if ticket and ticket.batch:
                return [self._outcome(ticket)]
            folders = (
                Work(self.files, ticket.record, self.plan.registry.fingerprint).folders if ticket else {}
            )
            return [folders[stage]] if stage in folders else []

        return made

    def outcomes(self, wildcards: Any) -> list[Path]:
        """Of the pending slides only, so that the DAG stays small in a large cohort."""
        if not self.plan.is_table_stale:
            return [self._never]
        self._wanted |= self.plan.tickets
        return [self._plan_file, *dict.fromkeys(map(self._outcome, self.plan.tickets.values()))]

    def outcome_of_slide(self, wildcards: Any) -> list[Any]:
        if not (record := self._records.get(wildcards.slide)):
            raise InputError(f"The cohort in {self.folder.root} has no slide named {wildcards.slide!r}.")
        outcome = Path(record.work_id, "outcome.txt")
        if ticket := self.plan.tickets.get(record.work_id):
            self._wanted[record.work_id] = ticket
        if ticket or record.work_id in self._unpublished:
            return [self.files.work / outcome]
        # The same input as when it was made, or Snakemake would take the file for stale.
        last = self.folder.work / outcome
        return [ancient(str(self.files.work / outcome))] if last.exists() and not last.stat().st_size else []

    @cached_property
    def _unpublished(self) -> set[str]:
        return {self._records[name].work_id for name, row in self._rows.items() if row["status"] != "done"}

    @property
    def _plan_file(self) -> Path:
        return self.files.runs / self.plan.run / PLAN

    @property
    def _never(self) -> Path:
        return self.files.state / "not-in-the-plan"

    def _outcome(self, ticket: Ticket) -> Path:
        if ticket.batch:
            return self.files.runs / self.plan.run / f"batch-{ticket.batch}.txt"
        return self.files.work / ticket.record.work_id / "outcome.txt"

    # Parameters and resources.

    def places(self, wildcards: Any) -> dict[str, str]:
        """The output folder, and where a script in a conda environment finds this package."""
        return {"out": str(self.folder.root), "library": str(Path(nucleiflow.__file__).parents[1])}

    def wanted(self, wildcards: Any) -> list[str]:
        """Snakemake asks again just before the job runs, when the DAG is whole."""
        return list(self._wanted)

    def threads(self, wildcards: Any) -> int:
        return max((ticket.threads for ticket in self._tickets(wildcards)), default=1)

    def resources(self, share: float) -> dict[str, Callable[..., int]]:
        """For a rule that takes about this `share` of a slide's time. They grow with each try."""

        def tries(wildcards: Any, attempt: int) -> int:
            kills = max((ticket.kills for ticket in self._tickets(wildcards)), default=0)
            return max(attempt, 1 + min(kills, self._settings.run.retries))

        def memory(wildcards: Any, threads: int, attempt: int) -> int:
            return tries(wildcards, attempt) * memory_mb(self._tickets(wildcards), self._settings, threads)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            tickets = self._tickets(wildcards)
            for ticket in tickets if len(tickets) == 1 else ():  # Its inspection may have ended since.
                facts = Facts.read(
                    Work(self.folder, ticket.record, self.plan.registry.fingerprint).folders["inspect"]
                    / FACTS
                )
                ticket.tissue_mm2 = facts.tissue_mm2 if facts else ticket.tissue_mm2
            return tries(wildcards, attempt) * minutes(tickets, threads, share)

        return {"mem_mb": memory, "runtime": runtime, "attempt": lambda wildcards, attempt: attempt}

    def _tickets(self, wildcards: Any) -> list[Ticket]:
        return self.plan.tickets_of(wildcards.get("work_id"), wildcards.get("batch"))

    # The end of a run.

    def write_cohort(self) -> None:
        plans = map(Plan.read, self.folder.runs.glob(f"*/{PLAN}"))
        write_cohort(
            self.folder, {one.record.name for plan in plans if plan for one in plan.tickets.values()}
        )

    def finish(self, has_failed: bool) -> None:
        """Prints the last lines. Exits with 1 if a job `has_failed`, or a slide, though its job did not."""
        if "plan" in vars(self) and (opened := Plan.read(self.folder.runs / self.plan.run / PLAN)):
            with _exit_on_error():
                status = close_run(self.folder, opened, has_failed)
            # One who asks for some slides' files is not told of the other slides by the status.
            if status and self._wanted.keys() == self.plan.tickets.keys():
                sys.exit(status)


def _intentions(plan: Plan) -> Iterator[str]:
    for record in plan.registry.records:
        if record.held:
            yield f"{record.name}: {record.held.status}: {record.held.reason}"
        elif ticket := plan.tickets.get(record.work_id):
            yield f"{record.name}: {', '.join(ticket.stages) or 'publish'}"
    yield from (f"Error: {complaint}" for complaint in plan.complaints)
    yield f"Slides to analyse: {len(plan.tickets)} of {len(plan.registry.records)}."


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
