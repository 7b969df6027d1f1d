"""The numbers of several parts taken together, as if they were one slide."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

from pydantic import Field

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.cohort.records.table import Row
from nucleiflow.cohort.study import tallies
from nucleiflow.cohort.study.neighbourhoods import Neighbourhoods
from nucleiflow.cohort.study.parts import Part, Slide, heat
from nucleiflow.core.checksums import digest
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.spatial import sums

_CLASS_AREA = re.compile("class_(.+)_area_mm2", re.DOTALL)


class _Remembered(Stored):
    rows: dict[str, Row] = Field(default_factory=dict)


class Pooler:
    """Holds the nuclei of one row at a time. It remembers the last run's rows, of which few change."""

    def __init__(self, folder: OutputFolder, settings: NeighbourhoodSettings) -> None:
        """For the slides in `folder`, with their neighbourhoods if `settings` say so."""
        self._folder, self._settings = folder, settings
        self._expected = defaultdict[Slide, list[Part]](list)
        self._earlier, self._rows = (
            (_Remembered.read(folder.pooled_rows) or _Remembered()).rows,
            dict[str, Row](),
        )
        self._neighbourhoods = lru_cache(maxsize=8)(self._read_neighbourhoods)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not any(error):
            _Remembered(rows=self._rows).write(self._folder.pooled_rows)

    def expect(self, parts: Iterable[Part]) -> None:
        """Says which `parts` will be asked for, so that one pass over a slide's table serves them all."""
        for part in parts:
            self._expected[part.slide].append(part)

    def measures(self, parts: Sequence[Part]) -> Row:
        """The counts, areas and summaries of `parts`, under the names that cohort.csv has."""
        key = digest([tallies.VERSION, [(part.key, part.amounts) for part in parts]])
        self._rows[key] = self._earlier.get(key) or self._pool(parts)
        return self._rows[key] | _hottest(parts) | self._spatial_measures(parts)

    def _pool(self, parts: Sequence[Part]) -> Row:
        summaries = (tallies.summary_of(part, self._expected[part.slide]) for part in parts)
        pooled, amounts = next(summaries), Counter[str]()
        for summary in summaries:
            for group, other in zip(pooled.groups, summary.groups, strict=True):
                group.absorb(other)
        for part in parts:
            amounts.update(part.amounts)
        row: Row = {column: round(amount, 6) for column, amount in amounts.items()}
        class_areas = {match[1]: row[column] for column in row if (match := _CLASS_AREA.fullmatch(column))}
        return row | pooled.row(row.get("usable_mm2", row["tissue_mm2"]), class_areas)

    def _spatial_measures(self, parts: Sequence[Part]) -> Row:
        """Nothing unless every slide has been measured."""
        terms = []
        for part in parts:
            if not (found := self._settings.enabled and self._neighbourhoods(part.slide)):
                return {}
            terms += [found.regions.get(region_id, {}) for region_id in part.region_ids] or [found.whole]
        return sums.measures(sums.pooled(terms))

    def _read_neighbourhoods(self, slide: Slide) -> Neighbourhoods | None:
        assert slide.published
        return Neighbourhoods.current(
            self._folder.neighbourhoods / slide.name, slide.published, self._settings
        )


def _hottest(parts: Sequence[Part]) -> Row:
    part = max(parts, key=lambda part: heat(part.hotspot))
    return part.hotspot | {"hotspot_slide": part.slide.name} if heat(part.hotspot) >= 0 else part.hotspot


def describe_scans(parts: Sequence[Part], measured: Iterable[str]) -> Row:
    """The mean, by area, of what the slides of `parts` say of their scan and stain.

    Args:
        parts: Each counts by its tissue.
        measured: The columns that `Pooler` gave for them.
    """
    totals, weights, known = Counter[str](), Counter[str](), set(measured)
    for part in parts:
        for column in part.slide.summary.keys() - known:
            if isinstance(value := part.slide.summary[column], int | float) and not column.endswith("_mm2"):
                totals[column] += value * part.amounts["tissue_mm2"]
                weights[column] += part.amounts["tissue_mm2"]
    return {column: round(totals[column] / weight, 6) for column, weight in weights.items() if weight}
