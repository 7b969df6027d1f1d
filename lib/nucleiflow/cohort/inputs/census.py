"""Compares the slides that a run was given with those that the output folder knows. It only reads."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from nucleiflow.cohort.inputs.discovery import Request
from nucleiflow.cohort.inputs.identity import Known, Sighting, identify
from nucleiflow.cohort.inputs.naming import free_work_id, name_slides
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.recovery import known_records
from nucleiflow.cohort.records.registry import Record, Setback
from nucleiflow.errors import InputError, cannot_read
from nucleiflow.slides.content import Stamp, annotations_sha256


@dataclass
class Standing:
    """Where one slide of the cohort stands."""

    record: Record
    published: Published | None = None
    """Its results, if they are whole and were made from its content."""
    stamp: Stamp | None = None
    """Set if its file is there to be analysed."""
    is_displaced: bool = False
    """Its results were made from other content."""
    lacks_sheet: bool = False
    """An earlier run's sheet gave it values, and this run has it from no sheet."""


def take_census(request: Request, folder: OutputFolder, mpp: float | None) -> list[Standing]:
    """The slides of `request` and those archived in `folder`, in order of arrival. `mpp` is the setting."""

    def is_away(path: Path) -> bool:
        return any(map(path.is_relative_to, request.empty))

    known = [
        Known(record, Published.of(folder.slides / record.name) or _former_results(record, folder))
        for record in known_records(folder)
    ]
    sightings = identify(request.entries, known, is_away)
    listed = {seen.known.record.name for seen in sightings if seen.known}
    results = set(folder.published())
    unlisted = [one for one in known if one.record.name not in listed]
    standings = []
    for left in unlisted:
        if left.published or left.record.name in results:
            standings.append(_archived(left))
        elif is_away(left.record.path):  # It keeps its failed row.
            standings.append(Standing(left.record))
    _drop_removed_columns([one.record for one in standings], request)
    given = [_given(seen, mpp) for seen in sightings]
    name_slides([one.record for one in given], sightings, [one.record for one in standings], results)
    standings += given
    latest = max((one.record.arrived for one in standings), default="")
    work_ids = {one.record.work_id.lower() for one in standings}
    earlier = {one.record.name: rank for rank, one in enumerate(known)}
    for one in standings:
        record, published = one.record, one.published
        record.work_id = record.work_id or free_work_id(record.name, work_ids)
        if published and not published.is_whole_in(folder.slides / published.slide.name):
            one.published = None
        if record.is_archived and not one.published:
            record.held = Setback(
                reason=f"Its results are incomplete or not its own. Give {record.path} again."
            )
        if one.stamp and not record.arrived:
            record.arrived = _arrival(one.stamp, latest)
            earlier.pop(record.name, None)
    return sorted(
        standings,
        key=lambda one: (one.record.arrived, earlier.get(one.record.name, len(known)), one.record.name),
    )


def _arrival(stamp: Stamp, latest: str) -> str:
    """The file's date or, if that is not after the `latest` of earlier runs, when it was copied in."""
    modified, changed = (
        datetime.fromtimestamp(max(0, min(seconds, time.time())), UTC).isoformat(timespec="seconds")
        for seconds in (stamp.modified, stamp.changed)
    )
    return modified if modified > latest else max(changed, latest)


def _former_results(record: Record, folder: OutputFolder) -> Published | None:
    return Published.of(folder.slides / record.former_name) if record.former_name else None


def _archived(known: Known) -> Standing:
    """Its record goes back to what its results were made with, whatever was asked of it since."""
    old, published = known
    record = old.model_copy(update={"is_archived": True, "held": None, "path": old.found_at or old.path})
    is_own = published and published.slide.name in (old.name, old.former_name)
    if not published or not is_own or old.content_key not in ("", published.slide.content_key):
        return Standing(record)
    made_with = published.slide.model_dump(exclude={"identity", "is_named", "path", "arrived"})
    return Standing(record.model_copy(update=made_with | {"former_name": None}), published)


def _drop_removed_columns(archived: Sequence[Record], request: Request) -> None:
    """A column that has left the sheet also leaves the slides that are no longer in it."""
    sheets = {entry.sheet for entry in request.entries if entry.sheet}
    columns = {column for entry in request.entries for column in entry.columns}
    for record in archived if sheets else ():
        if not record.sheet or record.sheet in sheets or not record.sheet.exists():
            record.columns = {column: cell for column, cell in record.columns.items() if column in columns}


def _given(seen: Sighting, mpp: float | None) -> Standing:
    entry, stamp = seen.entry, seen.stamp
    old, published = seen.known or (Record(name="", identity="", path=entry.path), None)
    record = old.model_copy(update={"path": entry.path, "is_archived": False})
    lacks_sheet = not entry.sheet and bool(old.is_named or old.sheet_mpp or old.annotations or old.columns)
    if not lacks_sheet:
        record.is_named, record.sheet, record.columns = entry.is_named, entry.sheet, entry.columns
        record.sheet_mpp, record.annotations = entry.mpp, entry.annotations
    standing = Standing(record, published, stamp, lacks_sheet=lacks_sheet)
    problem = seen.problem
    try:
        record.annotations_sha256 = annotations_sha256(record.annotations)
    except (OSError, InputError) as error:
        problem = problem or cannot_read(error)
    if stamp:
        same_content = seen.known and seen.content_key_of(seen.known)
        record.content_key = same_content or stamp.signature
        record.found_at, record.signature, record.size = entry.path, stamp.signature, stamp.size
        if not same_content:
            standing.published, standing.is_displaced, record.arrived = None, bool(published), ""
    elif (
        published and not (entry.problem or entry.path.exists()) and entry.path == (old.found_at or old.path)
    ):
        then = published.slide
        if (record.sheet_mpp, record.annotations_sha256) == (then.sheet_mpp, then.annotations_sha256):
            return _archived(Known(record, published))
        problem = f"{problem} Its results were made with another mpp or other annotations."
    kept = standing.published
    has_own_mpp = kept and not kept.used_mpp_setting and kept.slide.sheet_mpp == record.sheet_mpp
    record.setting_mpp = kept.slide.setting_mpp if kept and has_own_mpp else mpp
    if lacks_sheet and (record.sheet_mpp or record.annotations):
        problem = "Its mpp or annotations come from a sample sheet that was not given. Give the sheet again."
    elif kept and kept.used_mpp_setting and not (mpp or record.sheet_mpp):
        problem = f"Its results were made with --mpp {kept.slide.setting_mpp:g}. Give that option again."
    record.held = Setback(reason=problem) if problem else None
    return standing
