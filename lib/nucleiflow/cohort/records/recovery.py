"""The slides that an output folder knows, also when its registry is lost or of format 1."""

import json
from pathlib import Path

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Published, seal_of
from nucleiflow.cohort.records.registry import Record, Records
from nucleiflow.cohort.records.table import FIRST_COLUMNS, LAST_COLUMNS, written_rows
from nucleiflow.core.files import write_text
from nucleiflow.core.tables import as_text


def known_records(folder: OutputFolder) -> list[Record]:
    """Results in `folder` that its registry lacks are known by their provenance and their row."""
    registry = Records.read(folder.registry) or Records.read(folder.first_registry)
    records = registry.records if registry else []
    listed = {name for record in records for name in (record.name, record.former_name)}
    strays = {name: Published.of(folder.slides / name) for name in folder.published() if name not in listed}
    found = {name: one for name, one in strays.items() if one and one.slide.name == name}
    rows = {row.get("slide"): row for row in written_rows(folder.table)} if found else {}
    own = {None, *FIRST_COLUMNS, *LAST_COLUMNS, *(key for one in found.values() for key in one.summary)}
    for name, published in found.items():
        slide, row = published.slide, rows.get(as_text(name), {})
        columns = {column: cell for column, cell in row.items() if column not in own and cell}
        extra = {"columns": columns, "found_at": slide.path, "signature": slide.content_key}
        records.append(Record(**slide.model_dump(), **extra))
    return records


def forget_sheet_values(folder: OutputFolder, slide: str, current: dict[str, str]) -> None:
    """Format 1 copied the sheet's row into provenance. Those copies in `folder` go once they are outdated.

    Args:
        folder: The output folder.
        slide: A slide's name.
        current: Its columns now.
    """
    for path in [folder.slides / slide / PROVENANCE, *(folder.superseded / slide).glob(f"*/{PROVENANCE}")]:
        if Published.read(path):
            _forget(path, current)


def _forget(path: Path, current: dict[str, str]) -> None:
    record = json.loads(path.read_bytes())
    if not record["slide"].get("columns", {}).items() <= current.items():
        was_sealed = record.get("seal") == seal_of(record)
        record["slide"]["columns"] = {}
        record["seal"] = seal_of(record) if was_sealed else ""
        write_text(path, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
