"""The inputs, parameters and resources of our rules, from the plan."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.table import CohortTable
from nucleiflow.cohort.records.work import Work
from nucleiflow.cohort.study.record import wants_study
from nucleiflow.errors import InputError
from nucleiflow.workflow.invocation import Invocation
from nucleiflow.workflow.neighbourhoods import first_request
from nucleiflow.workflow.plan import PLAN, Ticket, gpus, memory_mb, minutes

_WIRINGS: dict[tuple[int, str | None, str], "Wiring"] = {}


def wiring_for(config: Mapping[str, Any], workflow: Any, module: str | None) -> "Wiring":
    """One for each `workflow`, `module` and `config`, since each `use rule` reads our Snakefile again."""
    return _WIRINGS.setdefault((id(workflow), module, repr(config)), Wiring(config, workflow))


class Wiring(Invocation):
    """Snakemake calls these with a job's `wildcards`."""

    SLIDE_FILES = (
        r"nuclei\.(csv|parquet|geojson\.gz)|tissue_classes\.(csv|png|geojson\.gz)|regions\.csv|rois\.nfroi"
        r"|appearance\.arrow|report\.html|thumbnail\.webp|provenance\.json|tiles\.ome\.zarr/zarr\.json"
        r"|areas\.npz"
    )

    STUDY_FILES = (
        r"(patients|regions|comparisons)\.csv|figures/.+/[^/]+\.(svg|pdf)|neighbourhoods/[^/]+/[^/]+"
    )

    def opened(self, wildcards: Any) -> list[Path]:
        """The plan, so that even a run with nothing to do ends with its last lines."""
        return [self._plan_file] if self.is_main else []

    def plan_for(self, stage: str) -> Callable[[Any], Path]:
        """The plan, if it has this job of `stage`. If not, a file that nothing makes.

        Snakemake then takes the job's output as it is, and does not judge it by the dates of our scripts.
        """

        def plan(wildcards: Any) -> Path:
            ticket = self.plan.tickets.get(wildcards.work_id)
            if stage == "publish":
                return self._plan_file if ticket or wildcards.work_id in self._not_done else self._never
            return self._plan_file if ticket and not ticket.batch and stage in ticket.stages else self._never

        return plan

    def made_by(self, stage: str) -> Callable[[Any], list[Path]]:
        """A slide's folder of `stage`, or the outcome of its batch. Nothing if the stage is not in use."""

        def made(wildcards: Any) -> list[Path]:
            if not (ticket := self.plan.tickets.get(wildcards.work_id)):
                return []
            folder = Work(self.files, ticket.record, self.plan.registry.fingerprint).folders.get(stage)
            return [self._outcome(ticket)] if ticket.batch else [folder] if folder else []

        return made

    def outcomes(self, wildcards: Any) -> list[Path]:
        """Of the pending slides only, so that the DAG stays small in a large cohort."""
        self.wants_cohort = True
        if not self.plan.table:
            return [self._never]
        measured = [
            self._plan_file.with_name(f"neighbourhoods-{job}.txt") for job in self.plan.neighbourhoods
        ]
        return [self._plan_file, *dict.fromkeys(map(self._outcome, self.plan.tickets.values())), *measured]

    def outcomes_of_job(self, wildcards: Any) -> list[Path]:
        """Of the pending slides whose neighbourhoods that job measures."""
        tickets = map(self.plan.tickets.get, self.plan.neighbourhoods[wildcards.nf_job])
        return list(dict.fromkeys(map(self._outcome, filter(None, tickets))))

    def studied(self, wildcards: Any) -> list[Path]:
        """The study's record, if the cohort has patients or regions."""
        return [self.files.study] if wants_study(self.plan.registry) else []

    def outcome_of_slide(self, wildcards: Any) -> list[Any]:
        if not (work_id := self._work_ids.get(wildcards.slide)):
            raise InputError(f"The cohort in {self.folder.root} has no slide named {wildcards.slide!r}.")
        self._asked.add(work_id)
        outcome, last = _own_outcome(self.files, work_id), _own_outcome(self.folder, work_id)
        if work_id in self.plan.tickets or work_id in self._not_done:
            return [outcome]
        # The same input as when it was made, or Snakemake would take the file for stale.
        return [ancient(str(outcome))] if last.exists() and not last.stat().st_size else []

    def wanted(self, wildcards: Any) -> list[str]:
        """Snakemake asks just before the job runs. The DAG is whole by then, unless it has a checkpoint."""
        wants_all = self.wants_cohort or any(rule.is_checkpoint for rule in self._workflow.rules)
        return [work_id for work_id in self.plan.tickets if wants_all or work_id in self._asked]

    def threads(self, wildcards: Any) -> int:
        return max((ticket.threads for ticket in self.plan.tickets_of(wildcards)), default=1)

    def gpus(self, wildcards: Any) -> int | None:
        """None leaves the request out."""
        return gpus(self.plan.tickets_of(wildcards), self.settings) or None

    def resources(self, share: float) -> dict[str, Callable[..., int]]:
        """For a rule that takes this `share` of a slide's time. They grow with each try, in any run."""

        def tries(tickets: list[Ticket], attempt: int) -> int:
            return max([attempt, *(1 + min(ticket.kills, self.settings.run.retries) for ticket in tickets)])

        def memory(wildcards: Any, threads: int, attempt: int) -> int:
            tickets = self.plan.tickets_of(wildcards)
            return tries(tickets, attempt) * memory_mb(tickets, self.settings, threads)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            for ticket in (tickets := self.plan.tickets_of(wildcards)):  # An inspection may have ended since.
                work = Work(self.folder, ticket.record, self.plan.registry.fingerprint)
                ticket.tissue_mm2 = work.tissue_mm2(ticket.tissue_mm2)
            return tries(tickets, attempt) * minutes(tickets, threads, share)

        return {"mem_mb": memory, "runtime": runtime, "attempt": lambda wildcards, attempt: attempt}

    def neighbourhood_resources(self) -> dict[str, Callable[..., int]]:
        """They grow with each try."""

        def request(name: str) -> Callable[..., int]:
            return lambda wildcards, attempt: attempt * first_request(self.plan, wildcards.nf_job)[name]

        return {name: request(name) for name in ("mem_mb", "runtime")}

    @cached_property
    def _asked(self) -> set[str]:
        return set()

    @cached_property
    def _work_ids(self) -> dict[str, str]:
        return {record.name: record.work_id for record in self.plan.registry.records}

    @cached_property
    def _not_done(self) -> set[str]:
        rows = CohortTable(self.folder, self.plan.registry).rows
        return {self._work_ids[row["slide"]] for row in rows if row["status"] != "done"}

    @property
    def _plan_file(self) -> Path:
        return self.files.runs / self.plan.run / PLAN

    @property
    def _never(self) -> Path:
        return self.files.state / "not-in-the-plan"

    def _outcome(self, ticket: Ticket) -> Path:
        if ticket.batch:
            return self.files.runs / self.plan.run / f"batch-{ticket.batch}.txt"
        return _own_outcome(self.files, ticket.record.work_id)


def _own_outcome(folder: OutputFolder, work_id: str) -> Path:
    return folder.work / work_id / "outcome.txt"
