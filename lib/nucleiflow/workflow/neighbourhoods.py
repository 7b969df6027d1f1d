"""The jobs that measure the neighbourhoods of published slides."""

from collections import defaultdict
from math import ceil
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.table import whole_results
from nucleiflow.cohort.study.neighbourhoods import measure_slide
from nucleiflow.core.files import write_text
from nucleiflow.core.threads import limit_libraries
from nucleiflow.errors import InputError
from nucleiflow.workflow.locks import JOB_WAIT_S, end_with_plan, take_lock
from nucleiflow.workflow.plan import Plan

_NUCLEI_PER_JOB = 3e6
_SLIDES_PER_JOB = 500  # Fifty small ones take less time than the job's imports.
_NUCLEI_PER_MB = 8000  # Until a slide has been published: dense tissue at 20x.
_BASE_MEMORY_MB, _MEMORY_MB_PER_MILLION = 1000, 600
_BASE_MINUTES, _MINUTES_PER_MILLION = 5, 1


def share_neighbourhoods(plan: Plan) -> dict[str, list[str]]:
    """The work ids of each job's slides. Pending slides of `plan` share one only if they share a batch.

    So a slide whose job is lost holds back no other.
    """
    together = defaultdict(list)
    for work_id, ticket in plan.tickets.items() if plan.settings.neighbourhoods.enabled else ():
        together[ticket.batch, None if ticket.batch else work_id].append(work_id)
    done = sorted(plan.unmeasured.keys() - plan.tickets.keys(), key=plan.unmeasured.__getitem__)
    count = min(
        len(done), ceil(max(len(done) / _SLIDES_PER_JOB, sum(plan.unmeasured.values()) / _NUCLEI_PER_JOB))
    )
    jobs = [*together.values(), *(done[first::count] for first in range(count))]
    return {f"{number:04}": job for number, job in enumerate(jobs, 1)}


def first_request(plan: Plan, job: str) -> dict[str, int]:
    """The memory and minutes for the first try of that `job` of `plan`."""
    millions = [
        (plan.unmeasured[key] if key in plan.unmeasured else plan.tickets[key].size_mb * _NUCLEI_PER_MB) / 1e6
        for key in plan.neighbourhoods[job]
    ]
    return {
        "mem_mb": plan.settings.run.memory_mb
        or ceil(_BASE_MEMORY_MB + _MEMORY_MB_PER_MILLION * max(millions)),
        "runtime": ceil(_BASE_MINUTES + _MINUTES_PER_MILLION * sum(millions)),
    }


def unmeasured_because(folder: OutputFolder, plan: Plan) -> list[str]:
    """What the jobs of `plan` in `folder` have refused, each cause once."""
    outputs = (folder.runs / plan.run).glob("neighbourhoods-*.txt")
    return sorted({line for path in outputs for line in path.read_text(encoding="utf-8").splitlines()})


def measure_neighbourhoods(snakemake: Any) -> None:
    """Does the job that a script's `snakemake` object describes. Its output says what it refused."""
    limit_libraries()
    from nucleiflow.core.kernel_cache import compiling_once

    path, job = Path(snakemake.input.plan), snakemake.wildcards.nf_job
    plan = Plan.model_validate_json(path.read_bytes())
    folder, faults = OutputFolder(plan.out), []
    end_with_plan(path)
    with (
        take_lock(path.with_name(f"neighbourhoods {job}.lock"), JOB_WAIT_S, "Another job has these slides."),
        compiling_once(folder.state / "kernels", warms_cache=False),
    ):
        for record in (one for one in plan.registry.records if one.work_id in plan.neighbourhoods[job]):
            published = whole_results(folder, record.name)
            if published and (record.is_archived or published.is_current(record, plan.registry.fingerprint)):
                places = folder.slides / record.name, folder.neighbourhoods / record.name
                try:
                    measure_slide(*places, plan.settings.neighbourhoods)
                except InputError as error:
                    if not record.is_archived:  # It may have another model's types, which no run can mend.
                        faults.append(f"{error}\n")
    for name in (snakemake.log[0], snakemake.output[0]):
        write_text(Path(name), "".join(faults))
