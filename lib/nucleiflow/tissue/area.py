"""The area that is analysed: the tissue on the map of squares, as far as the annotations allow."""

from functools import cached_property

import numpy as np

from nucleiflow.core.boxes import blocks, overlap, scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.tissue.regions import Annotation, Region, RegionMap
from nucleiflow.tissue.squares import (
    DAMAGED,
    EXCLUDED,
    SQUARE_PX,
    TISSUE,
    analysed_pixels,
    area_by_value,
    has,
    is_analysed,
    occupied_blocks,
    squares_under,
)

PIXEL_MM2 = (ANALYSIS_MPP / 1000) ** 2


class AnalysedArea:
    """Answers where nuclei are looked for on one slide.

    Args:
        squares: The slide's map of squares. The `mark_` methods change it in place.
        grid: The slide's grid.
        annotations: What the user drew; may be empty.
        settings: Whether annotations restrict, exclude or only label.
    """

    def __init__(
        self, squares: np.ndarray, grid: Grid, annotations: list[Annotation], settings: SlideSettings
    ) -> None:
        self.squares, self.grid = squares, grid
        self.region_map = RegionMap(annotations, settings, grid)
        self._annotated = bool(annotations)

    def mask(self, window: Box) -> np.ndarray:
        """Which pixels of `window`, on the analysis grid, are analysed. None beyond the slide are."""
        out = np.zeros(window.shape, bool)
        inside = window.clipped(self.grid.shape)
        if min(inside.shape) > 0:
            out[within(inside, window)] = analysed_pixels(self.squares, inside)
        return out & self.region_map.allowed(window) if self._annotated else out

    def tiles(self, tile_px: int) -> list[Box]:
        """The tiles of side `tile_px` that hold analysed squares, each shrunk to them, in raster order."""
        tiles: list[Box] = []
        for band in blocks(Box(0, 0, *self.grid.shape), tile_px, self.grid.shape[1]):
            occupied = np.flatnonzero(self.squares[squares_under(band).slices].any(0)) * SQUARE_PX
            if len(occupied):
                span = band._replace(
                    left=int(occupied[0]), right=min(int(occupied[-1]) + SQUARE_PX, band.right)
                )
                tiles += filter(None, map(self._shrunk, blocks(span, tile_px)))
        return tiles

    def mark_excluded(self) -> None:
        """Sets EXCLUDED on the tissue squares of which the annotations leave no pixel."""
        for block in occupied_blocks(self.squares) if self._annotated else ():
            allowed = self.region_map.allowed(scaled(block, SQUARE_PX))
            kept = (
                allowed.reshape(block.shape[0], SQUARE_PX, -1).any(1).reshape(*block.shape, SQUARE_PX).any(2)
            )
            squares = self.squares[block.slices]
            squares[has(TISSUE, squares) & ~kept] |= EXCLUDED

    def mark_damaged(self, tiles: set[Box]) -> None:
        """Sets DAMAGED under `tiles`, which are boxes of level 0."""
        for tile in tiles:
            self.squares[squares_under(scaled(tile, 1 / self.grid.step_y, 1 / self.grid.step_x)).slices] |= (
                DAMAGED
            )

    @property
    def total_mm2(self) -> float:
        """The analysed area. With annotations it is counted in pixels, since they cut through squares."""
        if self._annotated:
            return self._pixel_counts[0] * PIXEL_MM2
        return float(area_by_value(self.squares, self.grid)[is_analysed()].sum())

    @cached_property
    def regions(self) -> list[Region]:
        """The annotations that are not excluded, each with the analysed area that it owns."""
        return [
            Region(i + 1, drawn.name, drawn.class_name, drawn.geometry, self._pixel_counts[1][i] * PIXEL_MM2)
            for i, drawn in enumerate(self.region_map.named)
        ]

    @cached_property
    def _pixel_counts(self) -> tuple[int, list[int]]:
        """The analysed pixels in all, and in each region."""
        total, counts = 0, [0] * len(self.region_map.named)
        for window in self.tiles(2048):
            mask = self.mask(window)
            total += int(np.count_nonzero(mask))
            for index, part in self.region_map.near(window):
                inside = self.region_map.owned_by(index, part)
                counts[index] += int(np.count_nonzero(inside & mask[within(part, window)]))
        return total, counts

    def _shrunk(self, tile: Box) -> Box | None:
        under = squares_under(tile)
        analysed = is_analysed(self.squares[under.slices])
        rows = np.flatnonzero(analysed.any(1)) + under.top
        if not len(rows):
            return None
        columns = np.flatnonzero(analysed.any(0)) + under.left
        return overlap(scaled(Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1), SQUARE_PX), tile)
