"""One start of Snakemake, as our rules see it: its settings, its output folder, its plan and its end.

Nothing is read or locked until the DAG needs one of our files.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from nucleiflow.cohort.inputs.discovery import Request, discover
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.stages import EVERY_STAGE
from nucleiflow.cohort.records.table import CohortTable
from nucleiflow.cohort.study.record import Study
from nucleiflow.core.checksums import digest
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import own_config, settings_from
from nucleiflow.workflow.admission import admit, check_means, intentions
from nucleiflow.workflow.closing import close_run, write_cohort, write_study
from nucleiflow.workflow.locks import lock_folder
from nucleiflow.workflow.neighbourhoods import share_neighbourhoods
from nucleiflow.workflow.plan import PLAN, Plan, gpus, share_jobs

_NOT_IN_PATTERNS = "{}<>"


class Invocation:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        """Takes Snakemake's `config` and `workflow`, which it only reads."""
        self._workflow, self.wants_cohort = workflow, False
        self.is_main = is_main(workflow)
        with _exit_on_error():
            self._config = own_config(config, is_shared=not self.is_main)
            self.settings = settings_from(self._config)
        self._out = _path(self._config.get("out") or "results")
        link = Path(".snakemake", digest(str(self._out)))  # Stands in for a path that reads as a wildcard.
        self.files = OutputFolder(self._out if set(str(self._out)).isdisjoint(_NOT_IN_PATTERNS) else link)
        """The output folder as rules name it, before any prefix of a module."""
        self.retries = self.settings.run.retries if workflow.is_main_process else 0
        self._stages: dict[str, str] = {}

    def learn_names(self, rules: Any) -> None:
        """Notes what a module has made of the names and paths of our `rules`."""
        if not self._stages:
            self._stages = {getattr(rules, name).rule.name: name for name in (*EVERY_STAGE, "batch")}
            self._prefixed = Path(rules.cohort.output.table).parent

    @cached_property
    def folder(self) -> OutputFolder:
        if self.files.root == self._out:
            return OutputFolder(self._prefixed.absolute())
        if not self._prefixed.is_symlink():
            self._prefixed.parent.mkdir(parents=True, exist_ok=True)
            self._prefixed.symlink_to(self._out.absolute())
        return OutputFolder(self._out.absolute())

    @cached_property
    def plan(self) -> Plan:
        """The Snakemake within a cluster's job takes that of its own run, and never a later one's."""
        variable = f"NUCLEIFLOW_RUN_{digest(str(self.folder.root))}"
        with _exit_on_error():
            if self._workflow.is_main_process:
                plan = self._admit()
                os.environ[variable] = plan.run
                return plan
            for path in self.folder.runs.glob(f"{os.environ.get(variable, '*')}/{PLAN}"):
                return Plan.model_validate_json(path.read_bytes())
            raise InputError("This job's run has been ended.")

    @cached_property
    def proposal(self) -> str:
        """The plan as a file. It is newer than every output, so Snakemake runs what depends on it."""
        if not self._is_executing:
            self._stand_in = NamedTemporaryFile(suffix="-proposal.json")  # noqa: SIM115
            return self._stand_in.name
        with _exit_on_error():
            self.plan.write(self.folder.proposal)
        # Absolute if possible, since Snakemake may have noted that a relative output folder does not exist.
        absolute = str(self.folder.proposal)
        return absolute if set(absolute).isdisjoint(_NOT_IN_PATTERNS) else str(self.files.proposal)

    def slide_names(self) -> list[str]:
        """The slides that are done or pending. A user's Snakefile may ask while it is still being read."""
        with _exit_on_error():
            plan = vars(self).get("plan") or admit(self._request, self.folder, self.settings, lambda _: ())
        done = [
            row["slide"] for row in CohortTable(self.folder, plan.registry).rows if row["status"] == "done"
        ]
        return sorted({*done, *plan.pending})

    def write_study(self) -> None:
        write_study(self.folder)

    def require_study_file(self, name: str) -> None:
        """Fails, saying why, unless the last study has the file of that `name`."""
        study, path = Study.read(self.folder.study) or Study(), self.folder.root / name
        if not (name in study.files or (path.is_relative_to(self.folder.neighbourhoods) and path.exists())):
            raise InputError(
                " ".join([f"This study has no {name}.", *(study.errors or ["See docs/study.md."])])
            )

    def write_cohort(self) -> None:
        plans = filter(None, map(Plan.read, self.folder.runs.glob(f"*/{PLAN}")))
        write_cohort(self.folder, {name for plan in plans for name in plan.pending})

    def finish(self, has_failed: bool) -> None:
        """Prints the last lines. Exits with 1 if a job `has_failed`, or a slide, though its job did not."""
        if "plan" in vars(self) and (opened := Plan.read(self.folder.runs / self.plan.run / PLAN)):
            with _exit_on_error():
                status = close_run(self.folder, opened, has_failed and self.wants_cohort)
            if status and self.wants_cohort:
                sys.exit(status)

    @cached_property
    def _request(self) -> Request:
        if not (slides := self._config.get("slides")):
            raise InputError("Name the slides: --config slides=PATH out=DIR.")
        given = slides if isinstance(slides, list) else [slides]
        return discover([_path(one).absolute() for one in given], self.folder)

    @property
    def _is_executing(self) -> bool:
        return bool(self._workflow.executor_plugin) and not (self._workflow.dryrun or self._workflow.touch)

    def _admit(self) -> Plan:
        workflow, request, asked = self._workflow, self._request, self._workflow.dag_settings
        self._lock = lock_folder(self.folder) if self._is_executing else None
        plan = admit(request, self.folder, self.settings, self._forcing(asked))
        if plan.complaints and not self.is_main:  # The exit status of another's workflow is not ours to set.
            raise InputError(" ".join(plan.complaints))
        is_local = not self._is_executing or workflow.local_exec
        named = {self._stages.get(name) for name in [*asked.forcerun, *asked.until, *asked.omit_from]}
        cores = workflow.resource_settings.cores if is_local else None
        share_jobs(list(plan.tickets.values()), self.settings.run, cores, named.isdisjoint(EVERY_STAGE))
        plan.neighbourhoods = share_neighbourhoods(plan)
        if plan.tickets:
            runs_here = self._is_executing and is_local  # A dry run may be on a login node.
            check_means(self.settings, runs_here and gpus(plan.tickets.values(), self.settings) > 0)
        if workflow.executor_plugin and workflow.dryrun:
            print(*intentions(plan), sep="\n", flush=True)
        return plan

    def _forcing(self, asked: Any) -> Callable[[str], set[str]]:
        """Finished slides are not in the DAG, so admission has to know what Snakemake was asked to force."""
        stages = {self._stages[name] for name in asked.forcerun if name in self._stages}
        stages = set(EVERY_STAGE) if asked.forceall or "batch" in stages else stages
        targets = asked.targets if asked.forcetargets else ()
        files = [Path(name).absolute() for name in [*asked.forcerun, *targets]]
        slides = {path.parent.name for path in files if path.parent.parent == self.folder.slides}
        return lambda name: stages | {"merge"} if name in slides else stages


def is_main(workflow: Any) -> bool:
    """Whether Snakemake's `workflow` began with the file that it is reading, and did not import it."""
    return len(workflow.included_stack) == 1


def _path(value: Any) -> Path:
    """Snakemake's `--config` turns a folder named 2024 into a number."""
    return Path(str(value)).expanduser()


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
