"""The first job of a run: prepares the output folder, whose lock the run holds, for its plan."""

import gc
from collections.abc import Collection, Iterator
from pathlib import Path

import yaml

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.recovery import forget_sheet_values
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.verification import Manifest
from nucleiflow.cohort.records.work import Work, remove
from nucleiflow.cohort.study.neighbourhoods import SUMS
from nucleiflow.cohort.study.record import clear_study, wants_patients
from nucleiflow.core.checksums import file_sha256
from nucleiflow.core.files import write_text
from nucleiflow.stores import CHECKPOINTS
from nucleiflow.workflow.locks import end_jobs
from nucleiflow.workflow.plan import PLAN, Plan
from nucleiflow.workflow.reruns import rerun_notice


def open_run(proposal: Path, wanted: Collection[str]) -> None:
    """Acts in an order that leaves nothing stale looking current, wherever a kill comes.

    Args:
        proposal: The file that holds what admission decided.
        wanted: The work ids of the slides that some target needs.
    """
    gc.disable()  # A large cohort makes many objects, and no garbage.
    plan = Plan.model_validate_json(proposal.read_bytes())
    folder = OutputFolder(plan.out)
    registry, earlier = plan.registry, Registry.read(folder.registry)
    end_jobs(folder, but=plan.run)
    _clear_work(plan, folder, set(wanted))
    if plan.table:
        folder.manifest.unlink(missing_ok=True)
        clear_study(folder)
        _clear_neighbourhoods(plan, folder)
    for name in plan.displaced:
        folder.set_aside(name)
    before = {record.name: record.columns for record in earlier.records} if earlier else {}
    now = {record.name: record.columns for record in registry.records}
    for name in before | now:
        if before.get(name) != now.get(name):
            forget_sheet_values(folder, name, now.get(name, {}))
    if registry != earlier:
        registry.write(folder.registry)
    if folder.first_registry.exists():
        # Format 1's checkpoints have no keys. An archived slide's map of its tissue is nowhere else.
        remove(*(path for path in folder.work.glob("*") if path.name not in _archived(plan)))
        remove(*(path for path in folder.work.glob("*/*/") if path.name != "inspect"))
        folder.first_registry.unlink()
    if plan.table and folder.table.exists():  # Or it would go on saying `done` during the run.
        write_text(folder.table, plan.table)
    config = yaml.safe_dump(registry.settings, sort_keys=False)
    if not folder.config.exists() or folder.config.read_bytes() != config.encode():
        write_text(folder.config, config)
        if manifest := Manifest.read(folder.manifest):
            manifest.files[folder.config.name] = file_sha256(folder.config)
            manifest.write(folder.manifest)
    plan.tickets = {work_id: plan.tickets[work_id] for work_id in wanted}
    plan.write(folder.runs / plan.run / PLAN)
    count = f"Slides to analyse: {len(plan.tickets)} of {len(registry.records)}."
    print(*forewarnings(plan), count, sep="\n", flush=True)


def _archived(plan: Plan) -> set[str]:
    """Their names, which format 1 gave to their working folders."""
    return {record.name for record in plan.registry.records if record.is_archived}


def forewarnings(plan: Plan) -> Iterator[str]:
    """What `plan` will rerun, and what will stop the study after it, so that either can be mended in time."""
    yield from rerun_notice(plan.tickets.values())
    if plan.tickets and wants_patients(plan.registry):
        from nucleiflow.cohort.study.writing import foreseen_error

        if error := foreseen_error(OutputFolder(plan.out), plan.registry):
            yield f"The slides can run, but patients.csv cannot be made: {error}"


def _clear_neighbourhoods(plan: Plan, folder: OutputFolder) -> None:
    stale = {*plan.tickets, *plan.unmeasured}
    kept = {record.name for record in plan.registry.records if record.work_id not in stale} - set(
        plan.displaced
    )
    remove(*(path.parent for path in folder.neighbourhoods.glob(f"*/{SUMS}") if path.parent.name not in kept))


def _clear_work(plan: Plan, folder: OutputFolder, wanted: set[str]) -> None:
    works = {key: Work(folder, one.record, plan.registry.fingerprint) for key, one in plan.tickets.items()}
    remove(*set(folder.scratch.glob("*")) - {work.tiles for work in works.values()})
    work_ids = {record.work_id for record in plan.registry.records} | _archived(plan)
    remove(*(path for path in folder.work.glob("*") if path.name not in work_ids))
    if plan.table:  # As after any kill, which may have come between publishing and tidying.
        untidy = {path.parts[-4] for path in folder.work.glob(f"*/segment/*/{CHECKPOINTS}")} - works.keys()
        for record in plan.registry.records:
            if record.work_id in untidy:
                Work(folder, record, plan.registry.fingerprint).tidy(plan.settings.run.keep_checkpoints)
    for work_id, work in works.items():
        work.failure.unlink(missing_ok=True)
        work.activity.unlink(missing_ok=True)  # Its count of kills is on the ticket now.
        if work_id in wanted:
            remove(*(work.root / stage for stage in plan.tickets[work_id].forced if stage in work.keys))
