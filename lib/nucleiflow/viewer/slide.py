"""One slide of the cohort, as the page asks about it."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record
from nucleiflow.core.grid import Box, Grid
from nucleiflow.errors import InputError
from nucleiflow.export.areas import read_areas
from nucleiflow.tissue.classes.palette import CLASS_COLOURS
from nucleiflow.tissue.morphology import bounds_of
from nucleiflow.tissue.squares import SQUARE_UM
from nucleiflow.tissue.surroundings import CELL_UM, Surroundings, tissue_cells
from nucleiflow.viewer import density, learning
from nucleiflow.viewer.classes import usual_classes
from nucleiflow.viewer.columns import Columns
from nucleiflow.viewer.layers import Layers
from nucleiflow.viewer.marks import SlideMarks
from nucleiflow.viewer.nuclei import Nuclei
from nucleiflow.viewer.scan import Scan
from nucleiflow.viewer.tiles import TILE_PX, Window, finest_um, whole_slide

_TISSUE_ON_GLASS = np.array([(242, 242, 242), (190, 185, 205)], np.uint8)
_OVERVIEW_PX = 256


class Extras(NamedTuple):
    """What adds to a slide's published results."""

    tables: list[Path]  # of further columns
    type_model: Path | None
    tissue_model: Path | None


class OpenSlide:
    """A slide's results, and its pixels if they are still to be had. Threads may share it.

    Args:
        results: Its folder.
        published: Their provenance.
        record: Where its file was last seen.
        extras: Later tables and models.
        marks: The cohort's folder of marks.
        whole_scan: Whether to show the pixels that are far from any tissue.
    """

    def __init__(
        self,
        results: Path,
        published: Published,
        record: Record,
        extras: Extras,
        marks: Path,
        whole_scan: bool,
    ) -> None:
        self.name, self.summary, self._extras = results.name, published.summary, extras
        self.nuclei = Nuclei(results / "nuclei.parquet", extras.tables)
        about = self.nuclei.about
        self.grid = Grid(self.summary["height_px"], self.summary["width_px"], about.mpp_y, about.mpp_x)
        self._areas = read_areas(results)
        near_tissue = Surroundings.of(self._tissue_cells()).cells
        self._shown = Surroundings(near_tissue | whole_scan)
        self._extent_um = self._extent_of(near_tissue)
        self.layers = Layers(results, self._areas, self._shown)
        model = extras.type_model
        types = partial(learning.learnt_types, model, results, self.nuclei) if model else None
        self.columns = Columns(self.nuclei, self.layers.class_colours, types)
        self.marks = SlideMarks(marks, self.name, self.grid, about.origin_px)
        self._scan: Scan | None = None
        self._scan_fault = ""
        try:
            self._scan = Scan(record, published, self.grid)
        except InputError as error:
            self._scan_fault = str(error)

    def described(self) -> dict[str, Any]:
        """All that the page needs before it asks for tiles."""
        grid, mpp, tissue_model = self.grid, (self.grid.mpp_x, self.grid.mpp_y), self._extras.tissue_model
        hotspot = [
            self.summary.get(f"hotspot_{key}") for key in ("x_um", "y_um", "diameter_um", "positive_percent")
        ]
        learnt = learning.learnt_class_colours(tissue_model) if tissue_model else {}
        return {
            "name": self.name,
            "size_um": (grid.width_px * grid.mpp_x, grid.height_px * grid.mpp_y),
            "extent_um": self._extent_um,
            "finest_um": finest_um(grid),
            "tile_px": TILE_PX,
            "learnt_tile_um": learning.TILE_SQUARES * SQUARE_UM,
            "scan_fault": self._scan_fault,
            "is_blanked": not self._shown.cells.all(),
            "summary": {
                key: self.summary.get(key) for key in ("nuclei", "tissue_mm2", "positive_percent", "flags")
            },
            "hotspot": None if None in hotspot else hotspot,
            "columns": self.columns.described(),
            "usual_classes": usual_classes(self.nuclei.legend, self.layers.class_colours),
            "class_palette": CLASS_COLOURS,
            "layers": self.layers.described(),
            "regions": self.layers.regions(mpp),
            "classes": list(self.layers.class_colours.items()),
            "learnt": list(learnt.items()) if self._scan and self._areas else [],
        }

    def scan(self) -> Scan:
        """Raises InputError if the slide's file cannot be shown."""
        if not self._scan:
            raise InputError(self._scan_fault)
        return self._scan

    def image(self, window: Window) -> bytes:
        """The slide's pixels in `window`, up to its right and lower edges, as a JPEG."""
        box = window.box.clipped(whole_slide(self.grid, window.pixel_um).shape)
        if min(box.shape) <= 0 or window.pixel_um < finest_um(self.grid):
            raise InputError("The slide has no such tile.")
        return simplejpeg.encode_jpeg(self.scan().read(Window(box, window.pixel_um), self._shown), 85)

    def overview(self) -> bytes:
        """A small JPEG of the slide's extent. Without the slide's file, it shows where the tissue is."""
        left, top, right, bottom = self._extent_um
        pixel_um = max(max(right - left, bottom - top) / _OVERVIEW_PX, finest_um(self.grid))
        window = Window(Box(*(round(edge / pixel_um) for edge in (top, left, bottom, right))), pixel_um)
        if self._scan:
            return self.image(window)
        return simplejpeg.encode_jpeg(
            _TISSUE_ON_GLASS[window.sample(self._tissue_cells(), CELL_UM).view(np.uint8)]
        )

    def learnt_classes(self, column: int, row: int) -> bytes:
        """The tile at `column` and `row` of the tissue classes that were last learnt from marks."""
        if not (self._extras.tissue_model and self._scan and self._areas):
            raise InputError("No tissue classes have been learnt for this slide.")
        return learning.learnt_classes_tile(
            self._extras.tissue_model, self._scan, self._areas.squares, column, row
        )

    def _tissue_cells(self) -> np.ndarray:
        """Results that have lost their map still tell where the nuclei are."""
        if self._areas:
            return tissue_cells(self._areas.squares)
        counts = density.counts(self.nuclei, np.ones(len(self.nuclei), bool), CELL_UM)
        return Window(whole_slide(self.grid, CELL_UM), CELL_UM).sample(counts, CELL_UM) > 0

    def _extent_of(self, cells: np.ndarray) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        top, left, bottom, right = (edge * CELL_UM for edge in bounds_of(cells if cells.any() else ~cells))
        width_um, height_um = self.grid.width_px * self.grid.mpp_x, self.grid.height_px * self.grid.mpp_y
        return left, top, min(right, width_um), min(bottom, height_um)
