"""What a study is put together from: whole slides, and their regions by class and core."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.table import CohortTable, Row, written_rows
from nucleiflow.core.checksums import digest
from nucleiflow.core.spelling import folded
from nucleiflow.core.tables import parse_number
from nucleiflow.drift import stain_type_of

_AMOUNT = re.compile(r"(?!.*per_mm2).*_mm2|dab_grade_\d_count", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Slide:
    """One slide of the cohort."""

    row: Row
    """Of cohort.csv."""
    published: Published | None
    """None unless it is done."""
    results: Path
    tallies: Path
    """Where its tallies are kept. Publishing it again removes them."""

    @property
    def name(self) -> str:
        return self.row["slide"]

    @property
    def summary(self) -> Row:
        return self.published.summary if self.published else {}

    @property
    def stain_type(self) -> str:
        return stain_type_of(self.row)

    def whole(self) -> "Piece":
        return Piece.of(self, [self.summary])

    def region_rows(self) -> list[dict[str, str]]:
        """Of its own regions.csv, as text."""
        return written_rows(self.results / "regions.csv") if self.published else []

    def regions(self, cores: Mapping[int, str] | None = None) -> list["Piece"]:
        """A piece for each class of its regions. If `cores` are given by region id, one for each core too."""
        members = defaultdict(list)
        for row in self.region_rows():
            members[folded(row["region_class"]), (cores or {}).get(int(row["region_id"]), "")].append(row)
        return [
            Piece.of(
                self,
                map(_numbers, rows),
                region_ids=tuple(int(row["region_id"]) for row in rows),
                region_class=rows[0]["region_class"],
                core=name,
            )
            for (_, name), rows in members.items()
        ]


@dataclass(frozen=True, eq=False)
class Piece:
    """A slide, or some of its regions."""

    slide: Slide
    amounts: Counter[str]
    """Its areas and its counts of DAB grades."""
    hotspot: Row
    region_ids: tuple[int, ...] = ()
    """Empty for the whole slide."""
    region_class: str = ""
    core: str = ""

    @classmethod
    def of(cls, slide: Slide, rows: Iterable[Row], **which: Any) -> "Piece":
        """The piece of `slide` that has these published `rows`, and is known by `which`."""
        amounts: Counter[str] = Counter()
        hotspots = []
        for row in rows:
            known = {column: value for column, value in row.items() if value is not None}
            amounts.update({column: value for column, value in known.items() if _AMOUNT.fullmatch(column)})
            hotspots.append({column: row[column] for column in row if column.startswith("hotspot_")})
        return cls(slide, amounts, max(hotspots, key=heat), **which)

    @cached_property
    def key(self) -> str:
        """Changes whenever its nuclei do."""
        assert self.slide.published
        return digest([self.slide.published.outputs["nuclei.parquet"].sha256, self.region_ids])


def slides_of(
    cohort: CohortTable, registry: Registry, folder: OutputFolder, results: Iterable[Published | None]
) -> list[Slide]:
    """The slides of `cohort` by name. It was made from this `registry` and `folder`, and these `results`."""
    slides = (
        Slide(
            row,
            published if row["status"] == "done" else None,
            folder.slides / record.name,
            folder.work / record.work_id / "tallies",
        )
        for row, published, record in zip(cohort.rows, results, registry.records, strict=True)
    )
    return sorted(slides, key=lambda slide: slide.name)


def heat(row: Mapping[str, Any]) -> float:
    """What the hotspots of several of these `row`s are ranked by."""
    return -1 if (percent := row.get("hotspot_positive_percent")) is None else percent


def _numbers(region: Mapping[str, str]) -> Row:
    """What cohort.csv calls `tissue_mm2` is a region's `area_mm2`."""
    wanted = (column for column in region if column.endswith(("_mm2", "_count")) or "hotspot_" in column)
    numbers = {one: int(cell) if (cell := region[one]).isdigit() else parse_number(cell) for one in wanted}
    numbers["tissue_mm2"] = numbers.pop("area_mm2")
    return numbers
