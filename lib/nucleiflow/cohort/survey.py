"""Compares the slides that a run was given with what the output folder has. Nothing is written here."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from nucleiflow.cohort.checksums import Stamp, cannot_read, file_sha256, slide_sha256
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.inputs.naming import identify, new_names
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.provenance import PROVENANCE, Published
from nucleiflow.cohort.records.registry import Record, Registry, Setback
from nucleiflow.cohort.state import SlideState
from nucleiflow.settings.run import RunSettings
from nucleiflow.workflow.stages import Recipe

_HASHING_THREADS = 4


@dataclass
class Finding:
    record: Record
    published: Published | None
    stamp: Stamp | None = None
    starts_afresh: bool = False
    """Nothing made under this name counts, as when the content is new."""
    stages: Sequence[str] = ()
    """What this run has to do."""


def survey(
    entries: Sequence[Entry], folder: OutputFolder, recipe: Recipe, run: RunSettings, is_forced: bool
) -> list[Finding]:
    """One finding for each slide of the cohort, in the order of arrival."""
    known = _known_records(folder)
    given = dict(zip(identify(entries, known.values()), entries, strict=True))
    newcomers = {identity: entry for identity, entry in given.items() if identity not in known}
    taken = [*(record.name for record in known.values()), *folder.published()]
    for identity, name in new_names(newcomers, taken).items():
        known[identity] = Record(name=name, identity=identity, path=given[identity].path)
    listed = {identity: _look_at(entry, known[identity], folder) for identity, entry in given.items()}
    _compare_contents(list(listed.values()), folder)
    for finding in listed.values():
        if is_forced and finding.stamp:
            finding.starts_afresh, finding.published = True, None
        _admit(finding, folder, recipe, run)
    archived = [
        _archived(record, folder)
        for identity, record in known.items()
        if identity not in listed and folder.results(record.name).exists()
    ]
    return _in_order_of_arrival([*listed.values(), *archived])


def _known_records(folder: OutputFolder) -> dict[str, Record]:
    """Results that the registry lacks, as in a copy without hidden files, are known by their provenance."""
    registry = Registry.read(folder.registry)
    records = {record.identity: record for record in registry.records} if registry else {}
    for name in sorted(set(folder.published()) - {record.name for record in records.values()}):
        published = Published.read(folder.results(name) / PROVENANCE)
        if published and published.slide.name == name:
            records.setdefault(published.slide.identity, Record(**published.slide.model_dump()))
    return records


def _archived(record: Record, folder: OutputFolder) -> Finding:
    published = Published.whole(folder.results(record.name))
    reason = f"Its results are incomplete, and {record.path} is not among the inputs. Give it again."
    held = None if published else Setback(status="failed", reason=reason)
    return Finding(record.model_copy(update={"is_archived": True, "held": held}), published)


def _look_at(entry: Entry, known: Record, folder: OutputFolder) -> Finding:
    record = known.model_copy(
        update={
            "path": entry.path,
            "is_named": entry.is_named,
            "sheet_mpp": entry.mpp,
            "annotations": entry.annotations,
            "annotations_sha256": None,
            "columns": entry.columns,
            "is_archived": False,
            "held": None,
        }
    )
    finding = Finding(record, Published.whole(folder.results(record.name)))
    problem = entry.problem
    try:
        if not problem:
            finding.stamp = Stamp.of(entry.path)
            record.annotations_sha256 = file_sha256(entry.annotations) if entry.annotations else None
    except OSError as error:
        if finding.published and not finding.stamp:
            return _archived(known.model_copy(update={"columns": entry.columns}), folder)
        problem = cannot_read(error)
    if problem:
        record.held = Setback(status="failed", reason=problem)
    return finding


def _compare_contents(findings: list[Finding], folder: OutputFolder) -> None:
    """Reads only the slides that were touched, copied or replaced and still have their old size."""

    def compare(finding: Finding, stamp: Stamp) -> None:
        record = finding.record
        try:
            earlier = _earlier_sha256(record, folder) if stamp.size == record.size else None
            finding.starts_afresh = earlier is None or earlier != slide_sha256(record.path)
        except OSError as error:
            record.held = Setback(status="failed", reason=cannot_read(error))
            return
        record.signature, record.size = stamp.signature, stamp.size
        if finding.starts_afresh:
            finding.published, record.arrived = None, ""

    stirred = [
        (one, one.stamp) for one in findings if one.stamp and one.stamp.signature != one.record.signature
    ]
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        list(pool.map(lambda pair: compare(*pair), stirred))


def _earlier_sha256(record: Record, folder: OutputFolder) -> str | None:
    if published := Published.read(folder.results(record.name) / PROVENANCE):
        return published.sha256
    # An interrupted job may have read the slide while it was changing, so its checkpoints do not count.
    state = SlideState.of(folder, record.name)
    return None if state.batch else state.sha256


def _admit(finding: Finding, folder: OutputFolder, recipe: Recipe, run: RunSettings) -> None:
    record, published = finding.record, finding.published
    if record.held or not finding.stamp or (published and published.is_current(record, recipe)):
        return
    state = SlideState() if finding.starts_afresh else SlideState.of(folder, record.name)
    if state.is_refused(record, recipe) and not run.retry_failed:
        return
    if run.settle_minutes and time.time() - finding.stamp.changed < 60 * run.settle_minutes:
        reason = f"It changed in the last {run.settle_minutes:g} minutes, and may still be being copied."
        record.held = Setback(status="waiting", reason=reason)
        return
    finding.stages = state.outstanding(record, recipe)
    if finding.stages == ["merge", "report"] and published and published.is_current(record, recipe, "merge"):
        finding.stages = ["report"]


def _in_order_of_arrival(findings: list[Finding]) -> list[Finding]:
    """A slide arrives at its file's date, but never before the slides of earlier runs."""
    latest = max((finding.record.arrived for finding in findings), default="")
    for finding in findings:
        if finding.stamp and not finding.record.arrived:
            date = datetime.fromtimestamp(min(finding.stamp.modified, time.time()), UTC)
            finding.record.arrived = max(date.isoformat(timespec="seconds"), latest)
    return sorted(findings, key=lambda one: (one.record.arrived, one.starts_afresh, one.record.name))
