"""The numbers of several pieces taken together, as if they were one slide."""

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
from nucleiflow.cohort.study.pieces import Piece, Slide, heat
from nucleiflow.core.checksums import digest
from nucleiflow.features.immunoscores import GRADE_COUNTS, scores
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
        self._expected = defaultdict[Slide, list[Piece]](list)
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

    def expect(self, pieces: Iterable[Piece]) -> None:
        """Says which `pieces` will be asked for, so that one pass over a slide's table serves them all."""
        for piece in pieces:
            self._expected[piece.slide].append(piece)

    def measures(self, pieces: Sequence[Piece]) -> Row:
        """The counts, areas and summaries of `pieces`, under the names that cohort.csv has."""
        key = digest([tallies.VERSION, [(piece.key, piece.amounts) for piece in pieces]])
        self._rows[key] = self._earlier.get(key) or self._pool(pieces)
        return self._rows[key] | _hottest(pieces) | self._spatial_measures(pieces)

    def _pool(self, pieces: Sequence[Piece]) -> Row:
        summaries = (tallies.summary_of(piece, self._expected[piece.slide]) for piece in pieces)
        pooled, amounts = next(summaries), Counter[str]()
        for summary in summaries:
            for group, other in zip(pooled.groups, summary.groups, strict=True):
                group.absorb(other)
        for piece in pieces:
            amounts.update(piece.amounts)
        usable_mm2 = amounts.get("usable_mm2", amounts["tissue_mm2"])  # The first release lacks it.
        row: Row = {column: round(amount, 6) for column, amount in amounts.items()}
        class_areas = {match[1]: row[column] for column in row if (match := _CLASS_AREA.fullmatch(column))}
        if GRADE_COUNTS[0] in pieces[0].slide.summary:
            counts = {column: amounts.get(column) for column in GRADE_COUNTS}  # None where no index is given.
            row |= scores([count or 0 for count in counts.values()]) | counts
        return row | pooled.row(usable_mm2, class_areas)

    def _spatial_measures(self, pieces: Sequence[Piece]) -> Row:
        """Nothing unless every slide has been measured."""
        terms = []
        for piece in pieces:
            if not (found := self._settings.enabled and self._neighbourhoods(piece.slide)):
                return {}
            terms += [found.regions.get(region_id, {}) for region_id in piece.region_ids] or [found.whole]
        return sums.measures(sums.pooled(terms))

    def _read_neighbourhoods(self, slide: Slide) -> Neighbourhoods | None:
        assert slide.published
        return Neighbourhoods.current(
            self._folder.neighbourhoods / slide.name, slide.published, self._settings
        )


def _hottest(pieces: Sequence[Piece]) -> Row:
    piece = max(pieces, key=lambda piece: heat(piece.hotspot))
    return piece.hotspot | {"hotspot_slide": piece.slide.name} if heat(piece.hotspot) >= 0 else piece.hotspot


def describe_scans(pieces: Sequence[Piece], measured: Iterable[str]) -> Row:
    """The mean, by area, of what the slides of `pieces` say of their scan and stain.

    Args:
        pieces: Each counts by its tissue.
        measured: The columns that `Pooler` gave for them.
    """
    totals, weights, known = defaultdict[str, float](float), defaultdict[str, float](float), set(measured)
    for piece in pieces:
        for column in piece.slide.summary.keys() - known:
            if isinstance(value := piece.slide.summary[column], int | float) and not column.endswith("_mm2"):
                totals[column] += value * piece.amounts["tissue_mm2"]
                weights[column] += piece.amounts["tissue_mm2"]
    return {column: round(totals[column] / weight, 6) for column, weight in weights.items() if weight}
