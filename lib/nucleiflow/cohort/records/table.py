"""cohort.csv: one truthful row for each slide."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.page_note import PublishedPage
from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record, Registry, Setback
from nucleiflow.cohort.records.work import setback_of
from nucleiflow.cohort.study.neighbourhoods import Neighbourhoods
from nucleiflow.core.tables import csv_text
from nucleiflow.features.legend import LEGEND
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.settings.study import StudySettings
from nucleiflow.spatial.sums import measures

Row = dict[str, Any]

QUEUED = Setback(status="waiting", reason="Queued. If no run is going, the same command resumes it.")

FIRST_COLUMNS = ("slide", "status", "reason", "flags", "nuclei", "tissue_mm2", "nuclei_per_mm2", "mpp")
LAST_COLUMNS = (
    "pooled",
    "pool",
    "settings_hash",
    "duplicate_of",
    "identity",
    "path",
    "sha256",
    "arrived",
    "log",
)
_NOT_POOLED = {
    "old_settings",
    "not_he",
    "not_hdab",
    "no_tissue",
    "little_usable",
    "doubtful_colours",
    "compressed",
    "few_nuclei",
}


class CohortTable:
    def __init__(
        self,
        folder: OutputFolder,
        registry: Registry,
        unfinished: Setback = QUEUED,
        published: Iterable[Published | None] | None = None,
        retried: Collection[str] = (),
    ) -> None:
        """Makes the rows, in the order of arrival.

        Args:
            folder: The output folder.
            registry: Its slides and settings.
            unfinished: Is said of slides that have neither current results nor a recorded failure.
            published: Each record's whole results, if they have been read already.
            retried: The work ids of slides whose recorded failure no longer counts.
        """
        records = registry.records
        if published is None:
            published = (whole_results(folder, record.name) for record in records)
        self.rows: list[Row] = []
        self.pages: dict[str, PublishedPage] = {}
        for record, results in zip(records, published, strict=True):
            self.rows.append(_row(record, results, folder, registry, unfinished, record.work_id in retried))
            if results and results.page:
                self.pages[record.name] = results.page
        if not registry.settings["report"].get("pool_whole_with_regions"):
            wants_regions = StudySettings(**registry.settings.get("study", {})).wants_regions
            for pool in set(map(pool_of, self.rows)):
                _pool_one_extent([row for row in self.rows if pool_of(row) == pool], wants_regions)
        _pool_each_content_once(self.rows)
        own = dict.fromkeys([*FIRST_COLUMNS, *(key for row in self.rows for key in row), *LAST_COLUMNS])
        self.sheet_columns = _add_sheet_columns(self.rows, records, reserved={*own, "new", LEGEND})
        measured = [key for key in own if key not in (*FIRST_COLUMNS, *LAST_COLUMNS, LEGEND)]
        self.columns = [*FIRST_COLUMNS, *self.sheet_columns, *measured, *LAST_COLUMNS]

    def text(self) -> str:
        rows = [
            row | {"flags": ";".join(row["flags"])} | self.pooling(row)
            for row in sorted(self.rows, key=lambda row: row["slide"])
        ]
        return csv_text([self.columns, *(map(row.get, self.columns) for row in rows)])

    def pooling(self, row: Row) -> Row:
        """What files say of a `row`. There `pooled` marks one pool only, so that no script mixes stains."""
        # Users' scripts compare it with `True`, and would choose no slide if that became R's `TRUE`.
        return {"pooled": str(pool_of(row) == self._first_pool), "pool": pool_of(row)}

    @cached_property
    def _first_pool(self) -> str:
        """H&E's, if any."""
        return min(filter(None, map(pool_of, self.rows)), key=lambda pool: (pool != "he", pool), default="he")


def pool_of(row: Row) -> str:
    """The stain with whose other slides the slide of `row` may be compared. Empty if it is not pooled."""
    return row["stain_type"] if row["pooled"] else ""


def whole_results(folder: OutputFolder, slide: str) -> Published | None:
    """None unless `folder` has every output of `slide`."""
    published = Published.of(folder.slides / slide)
    return published if published and published.is_whole_in(folder.slides / slide) else None


def written_rows(table: Path) -> list[dict[str, str]]:
    """The rows of a cohort.csv at `table`, as text. There are none if it is absent."""
    if not table.exists():
        return []
    with table.open(encoding="utf-8", errors="replace", newline="") as file:
        return list(csv.DictReader(file, restval=""))


def _row(
    record: Record,
    published: Published | None,
    folder: OutputFolder,
    registry: Registry,
    unfinished: Setback,
    is_retried: bool,
) -> Row:
    log = folder.logs / f"{record.name}.log"
    row = {
        "slide": record.name,
        "identity": record.identity,
        "path": str(record.path),
        "arrived": record.arrived,
        "log": f"{folder.logs.name}/{log.name}" if log.exists() else None,
    }
    fingerprint = registry.fingerprint
    if record.held or not published or not (record.is_archived or published.is_current(record, fingerprint)):
        setback = unfinished if is_retried else setback_of(folder, record) or unfinished
        return {**row, "status": setback.status, "reason": setback.reason, "flags": [], "pooled": False}
    flags = [*published.summary["flags"], *["archived"] * record.is_archived]
    has_other_mpp = published.used_mpp_setting and published.slide.setting_mpp != registry.settings["mpp"]
    settings_hash = published.fingerprint.settings_hash
    if has_other_mpp or settings_hash != published.relevant_part(fingerprint).settings_hash:
        flags.append("old_settings")
    nearby = None
    if registry.settings.get("neighbourhoods", {}).get("enabled"):
        settings = NeighbourhoodSettings(**registry.settings["neighbourhoods"])
        nearby = Neighbourhoods.current(folder.neighbourhoods / record.name, published, settings)
    return {
        "stain_type": "other" if "not_he" in flags else "he",  # Older results do not say.
        **published.summary,
        **(measures(nearby.whole) if nearby else {}),
        **row,
        "status": "done",
        "reason": "",
        "flags": flags,
        "pooled": _NOT_POOLED.isdisjoint(flags),
        "settings_hash": settings_hash,
        "sha256": published.sha256,
    }


def _pool_one_extent(rows: Sequence[Row], wants_regions: bool) -> None:
    """A tumour's density is not a whole section's. The commoner extent is pooled; in a tie, whole slides.

    If the study `wants_regions`, it is the slides that were restricted to them.
    """
    pooled = [row for row in rows if row["pooled"]]
    in_regions = [row for row in pooled if row["analysed_extent"] == "regions"]
    whole = [row for row in pooled if row["analysed_extent"] == "whole"]
    for row in whole if wants_regions and in_regions else min(in_regions, whole, key=len):
        row.update(flags=[*row["flags"], "other_extent"], pooled=False)


def _pool_each_content_once(rows: Sequence[Row]) -> None:
    """The one that is pooled is the first to arrive, unless it is archived and another is not."""
    by_content = defaultdict(list)
    for row in sorted(rows, key=lambda row: (not row["pooled"], "archived" in row["flags"])):
        if "sha256" in row:
            by_content[row["sha256"]].append(row)
    for first, *others in by_content.values():
        for row in others:
            row.update(flags=[*row["flags"], "duplicate"], duplicate_of=first["slide"], pooled=False)
        if others:
            first.update(flags=[*first["flags"], "duplicate"], duplicate_of=others[0]["slide"])


def _add_sheet_columns(rows: Sequence[Row], records: Sequence[Record], reserved: set[str]) -> list[str]:
    """A sheet's column that has the name of one of ours, such as `status`, becomes `sheet_status`."""
    given = dict.fromkeys(column for record in records for column in record.columns)
    names = {}
    for column in given:
        name = column
        while name.lower() in reserved or (name != column and name in given):
            name = f"sheet_{name}"
        names[column] = name
    for row, record in zip(rows, records, strict=True):
        row.update({name: record.columns.get(column, "") for column, name in names.items()})
    return list(names.values())
