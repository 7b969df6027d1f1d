"""Scores an H-DAB slide and its regions, as its nuclei stream past."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nucleiflow.features.hotspot import HotspotSearch
from nucleiflow.features.immunoscores import GRADE_COUNTS, scores
from nucleiflow.settings.dab import DabSettings
from nucleiflow.stain.brown import brown_in
from nucleiflow.stores.inspection import Inspection

# Brown for each area of tissue. Less is specks, such as a negative slide has, and says nothing of the marker.
LEAST_TELLING_OD = 0.004
_HOTSPOT_COLUMNS = ("positive_percent", "nuclei", "x_um", "y_um", "diameter_um")

Columns = Mapping[str, np.ndarray]


class Immunostain:
    """Adds nothing to a slide that has no DAB.

    Args:
        settings: The thresholds, the window, and which nuclei are scored.
        inspection: The slide's.
    """

    def __init__(self, settings: DabSettings, inspection: Inspection) -> None:
        self._settings, self._inspection = settings, inspection
        self._has_dab = "dab_grade" in inspection.stain_type.columns
        self._whole, self._by_region = _Scored(settings), defaultdict[int, _Scored](lambda: _Scored(settings))
        self._nuclear_brown = 0.0

    def add(self, columns: Columns) -> None:
        """Takes the `columns` of the next nuclei."""
        if not self._has_dab:
            return
        self._nuclear_brown += brown_in(columns["dab_mean_od"], columns["area_um2"])
        grid, region_ids = self._inspection.grid, columns["region_id"]
        nuclei = np.array([columns["x_px"] * grid.mpp_x, columns["y_px"] * grid.mpp_y, columns["dab_grade"]])
        scored = is_scored(columns, self._settings.cell_types)
        self._whole.add(
            *nuclei[:, scored & _is_among(columns, "region_class", self._settings.region_classes)]
        )
        for region_id in np.unique(region_ids[region_ids > 0]).tolist():
            self._by_region[region_id].add(*nuclei[:, scored & (region_ids == region_id)])

    @property
    def flags(self) -> list[str]:
        """Why the slide has no scores, once all its nuclei have been added."""
        if self._is_outside_nuclei:
            return ["dab_outside_nuclei"]
        return ["nothing_to_score"] if self._has_dab and not self._whole.counts.any() else []

    def slide_row(self) -> dict[str, Any]:
        """The slide's columns in cohort.csv."""
        in_nuclei = {"dab_in_nuclei_percent": self._percent_in_nuclei}
        return self._row(self._whole) | in_nuclei if self._has_dab else {}

    def region_row(self, region_id: int) -> dict[str, Any]:
        """The columns in regions.csv of the region that has this `region_id`."""
        return self._row(self._by_region[region_id]) if self._has_dab else {}

    def _row(self, scored: "_Scored") -> dict[str, Any]:
        row = scored.row()
        return dict.fromkeys(row) if self._is_outside_nuclei else row

    @property
    def _percent_in_nuclei(self) -> float | None:
        brown = self._inspection.findings.brown_od_um2
        if not brown or brown < LEAST_TELLING_OD * 1e6 * self._inspection.summary["tissue_mm2"]:
            return None
        return round(min(100 * self._nuclear_brown / brown, 100), 1)

    @property
    def _is_outside_nuclei(self) -> bool:
        percent = self._percent_in_nuclei
        return percent is not None and percent < self._settings.min_percent_in_nuclei


class _Scored:
    def __init__(self, settings: DabSettings) -> None:
        self.counts, self._diameter_um = np.zeros(len(GRADE_COUNTS), int), settings.hotspot_diameter_um
        self._search = HotspotSearch(settings.hotspot_diameter_um, settings.hotspot_min_nuclei)

    def add(self, x_um: np.ndarray, y_um: np.ndarray, grade: np.ndarray) -> None:
        self.counts += np.bincount(grade.astype(int), minlength=len(self.counts))
        self._search.add(x_um, y_um, grade > 0)

    def row(self) -> dict[str, Any]:
        counts, hottest = self.counts.tolist(), self._search.hottest()
        hotspot = (round(100 * hottest.share, 2), *hottest[1:], self._diameter_um) if hottest else [None] * 5
        return {
            **scores(counts),
            **{f"hotspot_{name}": value for name, value in zip(_HOTSPOT_COLUMNS, hotspot, strict=True)},
            **dict(zip(GRADE_COUNTS, counts, strict=True)),
        }


def is_scored(columns: Columns, cell_types: Sequence[str], region_classes: Sequence[str] = ()) -> np.ndarray:
    """Which nuclei in `columns` are usable, and of these `cell_types` and `region_classes`. Empty is any."""
    is_usable = ~(columns["out_of_focus"] | columns["in_fold"]).astype(bool)
    is_of_type = _is_among(columns, "cell_type", cell_types)
    return is_usable & is_of_type & _is_among(columns, "region_class", region_classes)


def _is_among(columns: Columns, name: str, wanted: Sequence[str]) -> np.ndarray:
    if not wanted or name not in columns:
        return np.full(len(columns["x_px"]), not wanted)
    folded = {text.strip().casefold() for text in wanted}
    found = [text for text in set(columns[name]) if text and text.strip().casefold() in folded]
    return np.isin(columns[name], np.array(found, object))
