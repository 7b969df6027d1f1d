"""The slides as the cohort's page lists them: their states, their notes and the cells of their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from nucleiflow.drift import stain_type_of
from nucleiflow.features.legend import CellType
from nucleiflow.report.flags import explain
from nucleiflow.report.ordering import in_order
from nucleiflow.report.page import THUMBNAIL, data_uri, page_of
from nucleiflow.report.privacy import without_folders
from nucleiflow.report.trends import Pool, stain_title

Row = Mapping[str, Any]

_STATES = ("failed", "waiting", "flagged", "outlying", "done")  # the most pressing first
_NUMBERS = {
    "nuclei": "Nuclei",
    "tissue_mm2": "Tissue, mm²",
    "nuclei_per_mm2": "Nuclei per mm²",
    "area_um2_median": "Median area, µm²",
    "haematoxylin_od": "Haematoxylin, OD",
    "focus": "Focus",
}
_INDEX = {"positive_percent": "Positive, %", "h_score": "H-score", "hotspot_positive_percent": "Hotspot, %"}


@dataclass(frozen=True)
class ListedSlide:
    """One slide as the page shows it."""

    name: str
    state: str
    notes: list[str]
    new: bool
    link: str | None
    thumbnail: str | None
    texts: list[str]
    ranks: list[int | None]  # of the texts in their columns
    numbers: list[float | None]
    shares: list[float | None]
    place: tuple[str, int] | None  # its type of stain, and its index in that stain's order of time


@dataclass(frozen=True)
class Listing:
    """The table of all slides, the most pressing first."""

    text_headings: list[str]
    number_headings: list[str]
    slides: list[ListedSlide]


def has_current_settings(row: Row) -> bool:
    """Whether the slide of a `row` of cohort.csv was analysed as this run would."""
    return "old_settings" not in (row.get("flags") or ())


def list_slides(
    out: Path,
    rows: Sequence[Row],
    pools: Sequence[Pool],
    sheet_columns: Sequence[str],
    classes: Sequence[str],
    legend: Sequence[CellType],
) -> Listing:
    """Makes the table.

    Args:
        out: The output folder, which has the thumbnails.
        rows: Those of cohort.csv.
        pools: Say which slides are outlying, and their order in time.
        sheet_columns: Those that the user asked to show.
        classes, legend: The tissue classes and the cell types whose shares are shown.
    """
    texts = [(column, [row.get(column) or "" for row in rows]) for column in sheet_columns]
    numbers = _NUMBERS
    if any(stain_type_of(row) != "he" for row in rows):
        stains = [stain_title(stain_type_of(row)) if row["status"] == "done" else "" for row in rows]
        texts, numbers = [*texts, ("Stain", stains)], _INDEX | _NUMBERS
    ranks = [{cell: rank for rank, cell in enumerate(in_order(filter(None, cells)))} for _, cells in texts]
    oddities = {name: notes for pool in pools for name, notes in pool.oddities.items()}
    places = {row["slide"]: (pool.stain, i) for pool in pools for i, row in enumerate(pool.order.rows)}

    def listed(row: Row, cells: list[str]) -> ListedSlide:
        name, done = row["slide"], row["status"] == "done"
        flags, odd = [explain(flag, row) for flag in row.get("flags") or ()], oddities.get(name, [])
        thumbnail, log = Path(out, "slides", name, THUMBNAIL), row.get("log")
        paths = [row.get("path"), row.get("annotations"), row.get("sheet"), out.absolute()]
        # Another model's types may have the same names.
        types = [row.get(f"{one.prefix}_percent") if has_current_settings(row) else None for one in legend]
        return ListedSlide(
            name=name,
            state=("flagged" if flags else "outlying" if odd else "done") if done else row["status"],
            notes=[without_folders(note, paths) for note in (row.get("reason"), *flags, *odd) if note],
            new=row["new"],
            link=page_of(name) if done else log and quote(log, errors="surrogateescape"),
            thumbnail=data_uri(thumbnail.read_bytes(), "webp") if done and thumbnail.exists() else None,
            texts=cells,
            ranks=[own.get(cell) for own, cell in zip(ranks, cells, strict=True)],
            numbers=[*map(row.get, numbers), *types],
            shares=[row.get(f"class_{one}_percent") for one in classes],
            place=places.get(name),
        )

    slides = [listed(row, [cells[i] for _, cells in texts]) for i, row in enumerate(rows)]
    return Listing(
        [heading for heading, _ in texts],
        [*numbers.values(), *(f"{one.name}, %" for one in legend)],
        sorted(slides, key=lambda slide: (_STATES.index(slide.state), not slide.new)),
    )
