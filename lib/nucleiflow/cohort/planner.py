"""Decides what a run has to do, and prepares the output folder for it.

Snakemake judges files by date and path, which does not suit slides. The planner judges them by content,
and admits only the work that is left.
"""

import secrets
import socket
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from nucleiflow.cohort.folder import OutputFolder, remove
from nucleiflow.cohort.inputs.discovery import discover
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.table import QUEUED, CohortTable
from nucleiflow.cohort.state import SlideState
from nucleiflow.cohort.survey import Finding, survey
from nucleiflow.core.files import write_text
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.workflow.locks import end_earlier_runs
from nucleiflow.workflow.plan import Plan, form_batches
from nucleiflow.workflow.stages import Recipe

_CONNECT_TIMEOUT_S = 10


def check_request(inputs: Sequence[Path], folder: OutputFolder, settings: Settings) -> list[Entry]:
    """Raises InputError for whatever would make the whole run pointless. Writes nothing."""
    if settings.tissue_classes.model:
        from nucleiflow.tissue.classes.model import load_model

        load_model(settings.tissue_classes)
    return discover(inputs, folder)


def plan_run(
    entries: Sequence[Entry],
    folder: OutputFolder,
    settings: Settings,
    cores: int | None,
    *,
    is_dry: bool = False,
    is_forced: bool = False,
) -> Plan:
    """`cores` is None on a cluster. Unless the run is dry, the caller holds the folder's lock."""
    if not is_dry:
        end_earlier_runs(folder)
    recipe = Recipe.of(settings)
    findings = survey(entries, folder, recipe, settings.run, is_forced)
    plan = Plan(
        run=f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}",
        settings=settings,
        recipe=recipe,
        batches=form_batches(findings, settings.run, cores),
        is_on_cluster=cores is None,
    )
    if plan.batches:
        _check_members(plan)
    if is_dry:
        print(*_intentions(findings), sep="", end="")
    else:
        if plan.batches and settings.run.dask_address:
            _check_scheduler(settings.run.dask_address)
        _begin(plan, findings, folder)
    print(f"Slides to analyse: {len(plan.slides)} of {len(findings)}.", flush=True)
    return plan


def _check_members(plan: Plan) -> None:
    """The user's own weights, and the GPU if the jobs will run on this machine."""
    chosen = plan.settings.segmentation
    if plan.is_on_cluster:
        chosen = chosen.model_copy(update={"network_device": "cpu"})
    if chosen.network_weights or chosen.dictionary_atoms or chosen.network_device != "cpu":
        from nucleiflow.segmentation import check

        check(plan.settings.model_copy(update={"segmentation": chosen}))


def _check_scheduler(address: str) -> None:
    """Else each slide would wait for it in turn, and fail."""
    if not find_spec("distributed"):
        raise InputError("Setting run.dask_address needs nucleiflow's `distributed` extra. Install it.")
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        socket.create_connection((url.hostname, url.port or 0), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"Setting run.dask_address: no scheduler answers at {address} ({error}).") from error


def _begin(plan: Plan, findings: Sequence[Finding], folder: OutputFolder) -> None:
    """In an order that leaves nothing stale looking current, wherever a kill comes."""
    remove(folder.scratch)  # On a full disk, this makes room to go on.
    for finding in findings:
        _clear_the_way(finding, folder)
    for departed in set(folder.in_work()) - {finding.record.name for finding in findings}:
        remove(folder.work(departed))
    folder.manifest.unlink(missing_ok=True)
    registry = Registry(run=plan.run, recipe=plan.recipe, records=[finding.record for finding in findings])
    if plan.batches:
        CohortTable(folder, registry, QUEUED, [finding.published for finding in findings]).write()
    registry.write(folder.registry)
    write_text(folder.config, yaml.safe_dump(plan.settings.model_dump(mode="json"), sort_keys=False))
    plan.write(folder.plan(plan.run))


def _clear_the_way(finding: Finding, folder: OutputFolder) -> None:
    """Results that only a changed setting makes stale stay until their job starts."""
    name, held = finding.record.name, finding.record.held
    if finding.starts_afresh:
        folder.set_aside(name)
        remove(folder.work(name))
    elif held and held.status == "failed" and not finding.record.is_archived:
        folder.set_aside(name)
    elif finding.stages:
        state = SlideState.of(folder, name)
        if state.setback or state.batch:
            state.setback = state.refused_as = state.batch = None
            state.save(folder, name)


def _intentions(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        if held := finding.record.held:
            yield f"{finding.record.name}: {held.status}: {held.reason}\n"
        elif finding.stages:
            yield f"{finding.record.name}: {', '.join(finding.stages)}\n"
