"""The nuclei that pass the page's filters: as tiles, as a legend, and one at a time."""

import math
from collections.abc import Mapping
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import numpy as np
import shapely

from nucleiflow.core.grid import Box
from nucleiflow.errors import InputError
from nucleiflow.viewer import density
from nucleiflow.viewer.columns import LEARNT_TYPE, Choice, Columns
from nucleiflow.viewer.nuclei import Nuclei
from nucleiflow.viewer.tiles import Window

EXTREMES = 100
MAX_OUTLINED_UM = 800  # a tile's side
STEPS_PER_UM = 32


class Selection:
    """The `nuclei` of a slide, as a `choice` among its `columns` shows them."""

    def __init__(self, nuclei: Nuclei, columns: Columns, choice: Choice) -> None:
        self._nuclei, self._columns, self._choice = nuclei, columns, choice
        self._shown = columns.shown(choice)
        self._colour = columns.values(choice.colour) if choice.colour else None

    def legend(self) -> dict[str, Any]:
        """How many are shown, the top of their density's scale, and what the chosen columns hold."""
        colour, column = self._choice.colour, self._choice.filter
        in_range = self._columns.shown(self._choice.model_copy(update={"hide": frozenset()}))
        return {
            "shown": int(self._shown.sum()),
            "high_per_mm2": density.high_density_per_mm2(self._nuclei, self._shown),
            "colour": self._columns.legend(colour, in_range) if colour else None,
            "filter": self._columns.legend(column, in_range) if column else None,
        }

    def outlines(self, window: Window) -> bytes:
        """Those that reach into `window`.

        As float32, there come their number, their values, and how many points each has. Then come the x and y
        of their closed rings, as int16 in steps of 1 / STEPS_PER_UM from the window's corner.
        """
        if max(window.box.shape) * window.pixel_um > MAX_OUTLINED_UM:
            raise InputError("That tile is too wide for outlines.")
        rows = self._near(window, self._nuclei.reach_um)
        points_px, counts = self._nuclei.points(rows)
        values = self._colour.numbers[rows] if self._colour else np.zeros(len(rows))
        heading = np.concatenate([[len(rows)], values, counts])
        points_um = points_px * self._nuclei.mpp - window.bounds_um[1::-1]
        steps = np.rint(points_um * STEPS_PER_UM).clip(-(2**15), 2**15 - 1)
        return heading.astype("<f4").tobytes() + steps.astype("<i2").tobytes()

    def density(self, window: Window) -> bytes:
        """`density_tile` for `window`."""
        return density.density_tile(self._nuclei, window, self._shown, self._colour).astype("<f4").tobytes()

    def densest_place(self) -> tuple[float, float, float] | None:
        """The x, y and diameter of the disc that holds most of them, if there are any."""
        if not self._shown.any():
            return None
        return *density.densest_place_um(self._nuclei, self._shown), density.HOTSPOT_DIAMETER_UM

    def counts_inside(self, areas: Mapping[str, shapely.Geometry]) -> dict[str, int]:
        """How many have their centroids in each of `areas`."""
        counts = {}
        for key, area in areas.items():
            left, top, right, bottom = map(math.floor, area.bounds)
            rows = self._near(Window(Box(top, left, bottom, right), 1), 1)
            counts[key] = int(
                shapely.contains_xy(area, self._nuclei.x_um[rows], self._nuclei.y_um[rows]).sum()
            )
        return counts

    def extremes(self, column: str, largest: bool) -> list[int]:
        """The ids of up to EXTREMES, from the smallest in `column` upwards, or from the `largest` down."""
        numbers = self._columns.values(column).numbers
        rows = np.flatnonzero(self._shown & np.isfinite(numbers))
        keys = -numbers[rows] if largest else numbers[rows]
        if len(rows) > EXTREMES:
            few = keys <= np.partition(keys, EXTREMES)[EXTREMES]
            rows, keys = rows[few], keys[few]
        return (rows[keys.argsort(kind="stable")[:EXTREMES]] + 1).tolist()

    def nucleus_at(self, x_um: float, y_um: float, reach_um: float) -> dict[str, Any] | None:
        """The one under (`x_um`, `y_um`), or else the nearest within `reach_um`, as `nucleus` gives it."""
        row, column = math.floor(y_um), math.floor(x_um)
        rows = self._near(Window(Box(row, column, row + 1, column + 1), 1), self._nuclei.reach_um + reach_um)
        gaps_um = shapely.distance(self._nuclei.shapes(rows), shapely.Point(x_um, y_um))
        return self.nucleus(int(rows[gaps_um.argmin()]) + 1) if (gaps_um <= reach_um).any() else None

    def nucleus(self, nucleus_id: int) -> dict[str, Any]:
        """The measurements and outline of `nucleus_id`, shown or not, and where a mark on it belongs."""
        if not 1 <= nucleus_id <= len(self._nuclei):
            raise InputError(f"There is no nucleus {nucleus_id:,}. This slide has {len(self._nuclei):,}.")
        row = nucleus_id - 1
        values, [shape] = self._nuclei.measurements(row), self._nuclei.shapes(np.array([row]))
        if self._choice.colour == LEARNT_TYPE and self._colour and self._colour.classes:
            values[LEARNT_TYPE] = list(self._colour.classes)[int(self._colour.numbers[row])]
        inside = shape.centroid if shape.contains(shape.centroid) else shape.point_on_surface()
        return {
            "id": nucleus_id,
            "values": values,
            "geometry": shape.__geo_interface__,
            "point": (inside.x, inside.y),
            "mark_id": str(uuid5(NAMESPACE_OID, inside.wkt)),  # Two tabs cannot give one nucleus two marks.
        }

    def _near(self, window: Window, margin_um: float) -> np.ndarray:
        parts = self._nuclei.parts_near(window, margin_um)
        return np.concatenate([np.empty(0, int), *(rows[self._shown[rows]] for rows in parts)])
