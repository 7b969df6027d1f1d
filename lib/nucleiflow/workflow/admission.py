"""Decides what a run has to do. It only reads.

Snakemake judges files by date and path, which does not suit slides. Admission judges them by content.
"""

import secrets
import socket
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from urllib.parse import urlsplit

from nucleiflow.cohort.inputs.census import Standing, take_census
from nucleiflow.cohort.inputs.discovery import Request
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry, Setback
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.records.table import CohortTable
from nucleiflow.cohort.records.verification import faults_in_cohort
from nucleiflow.cohort.records.work import Failure, Work
from nucleiflow.cohort.study.neighbourhoods import Neighbourhoods
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.run import RunSettings
from nucleiflow.workflow.opening import forewarnings
from nucleiflow.workflow.plan import Plan, Ticket
from nucleiflow.workflow.reruns import Explainer

_CONNECT_TIMEOUT_S = 10


def admit(
    request: Request, folder: OutputFolder, settings: Settings, forced: Callable[[str], Collection[str]]
) -> Plan:
    """The plan of a run, before its slides are shared out to jobs.

    Args:
        request: The slides that were given.
        folder: The output folder.
        settings: Of this run.
        forced: For a slide's name, the stages that must run even if they are up to date.
    """
    fingerprint, standings = Fingerprint.of(settings), take_census(request, folder, settings.mpp)
    tickets = [_ticket(one, folder, fingerprint, settings.run, forced(one.record.name)) for one in standings]
    explainer = Explainer(folder, settings, fingerprint)
    for one, ticket in zip(standings, tickets, strict=True):
        if ticket:
            ticket.reasons = explainer.reasons(one, ticket)
    records = [one.record for one in standings]
    registry = Registry(records=records, settings=settings.model_dump(mode="json"), fingerprint=fingerprint)
    admitted = {ticket.record.work_id: ticket for ticket in tickets if ticket}
    cohort = CohortTable(folder, registry, published=[one.published for one in standings], retried=admitted)
    table, unmeasured = cohort.text(), {}
    for one, row in zip(standings, cohort.rows, strict=True) if settings.neighbourhoods.enabled else ():
        if one.published and row["status"] == "done":
            place = folder.neighbourhoods / one.record.name
            if not Neighbourhoods.current(place, one.published, settings.neighbourhoods):
                unmeasured[one.record.work_id] = row["nuclei"]
    return Plan(
        run=f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}",
        out=folder.root,
        settings=settings,
        registry=registry,
        tickets=admitted,
        displaced=[one.record.former_name or one.record.name for one in standings if one.is_displaced],
        complaints=list(_complaints(request, standings)),
        unmeasured=unmeasured,
        table=table if admitted or unmeasured or not _is_current(table, folder, registry) else None,
    )


def _ticket(
    slide: Standing, folder: OutputFolder, fingerprint: Fingerprint, run: RunSettings, forced: Collection[str]
) -> Ticket | None:
    record, published = slide.record, slide.published
    is_current = published and published.is_current(record, fingerprint)
    if record.held or not slide.stamp or (is_current and not forced):
        return None
    work = Work(folder, record, fingerprint)
    failure = Failure.read(work.failure)
    if failure and failure.refused_as == work.refusal_key and not (run.retry_failed or forced):
        return None
    if run.settle_minutes and time.time() - slide.stamp.changed < 60 * run.settle_minutes:
        reason = f"It changed in the last {run.settle_minutes:g} minutes, and may still be being copied."
        record.held = Setback(status="waiting", reason=reason)
        return None
    return Ticket(
        record=record,
        stages=work.outstanding(forced),
        forced=list(forced),
        tissue_mm2=work.tissue_mm2(published.summary["tissue_mm2"] if published else None),
        kills=work.last_activity().tries,
    )


def _complaints(request: Request, standings: Sequence[Standing]) -> Iterator[str]:
    for path in request.empty:
        yield f"No slide of {path} is there. If its disk is not mounted, mount it; else leave it out."
    if bare := [one.record for one in standings if one.lacks_sheet]:
        yield (
            f"{bare[0].sheet or 'A sample sheet'} was not given, but {len(bare)} of the slides, such as "
            f"{bare[0].name}, have values from it. Give it again, or drop them with a sheet of only paths."
        )


def _is_current(table: str, folder: OutputFolder, registry: Registry) -> bool:
    earlier = Registry.read(folder.registry)
    if not earlier or _cohort_settings(earlier) != _cohort_settings(registry):
        return False
    if not folder.analysed.exists() or any(faults_in_cohort(folder)):
        return False
    return table.encode(errors="backslashreplace") == folder.table.read_bytes()


def _cohort_settings(registry: Registry) -> list[object]:
    """What the cohort's own files depend on, beside its table."""
    sections = map(registry.settings.get, ("report", "study", "neighbourhoods"))
    return [*sections, registry.fingerprint.files.get("study.cores")]


def intentions(plan: Plan) -> Iterator[str]:
    """What `plan` would do, as a dry run says it."""
    for record in plan.registry.records:
        if record.held:
            yield f"{record.name}: {record.held.status}: {record.held.reason}"
        elif ticket := plan.tickets.get(record.work_id):
            yield f"{record.name}: {', '.join(ticket.stages) or 'publish'}"
    yield from (f"Error: {complaint}" for complaint in plan.complaints)
    yield from forewarnings(plan)
    yield f"Slides to analyse: {len(plan.tickets)} of {len(plan.registry.records)}."


def check_means(settings: Settings, tries_gpu: bool) -> None:
    """Refuses `settings` under which every slide would fail. It `tries_gpu` if this machine will use one."""
    chosen = settings.segmentation.model_copy(update={} if tries_gpu else {"network_device": "cpu"})
    if chosen.network_weights or chosen.dictionary_atoms or chosen.network_device != "cpu":
        from nucleiflow.segmentation import check

        check(settings.model_copy(update={"segmentation": chosen}))
    if settings.tissue_classes.model:
        from nucleiflow.tissue.classes.model import load_model

        load_model(settings.tissue_classes)
    if settings.types.model or settings.dab.cell_types:
        from nucleiflow.stores.cell_types import Typist

        Typist(settings)
    if address := settings.run.dask_address:
        if not find_spec("distributed"):
            raise InputError("Setting run.dask_address needs nucleiflow's `distributed` extra. Install it.")
        try:
            url = urlsplit(address if "://" in address else f"tcp://{address}")
            socket.create_connection((url.hostname, url.port or 0), _CONNECT_TIMEOUT_S).close()
        except (OSError, ValueError) as error:
            raise InputError(
                f"Setting run.dask_address: no scheduler answers at {address} ({error})."
            ) from error
