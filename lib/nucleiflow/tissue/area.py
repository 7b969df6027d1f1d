"""The area that is analysed: the tissue on the map of squares, as far as the annotations allow."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nucleiflow.core.boxes import blocks, overlap, scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.features.catalogue import DENSITY_UM
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.tissue.morphology import grow
from nucleiflow.tissue.regions import Annotation, Region, RegionMap
from nucleiflow.tissue.squares import (
    DAMAGED,
    EXCLUDED,
    SQUARE_PX,
    SQUARE_UM,
    TISSUE,
    analysed_pixels,
    area_by_value,
    block_counts,
    has,
    is_analysed,
    is_measured,
    is_usable,
    occupied_blocks,
    squares_under,
)

PIXEL_MM2 = (ANALYSIS_MPP / 1000) ** 2
SURROUNDINGS_SQUARES = math.ceil(DENSITY_UM / SQUARE_UM)


class Areas(NamedTuple):
    """The tissue of a slide or a region."""

    tissue_mm2: float
    usable_mm2: float  # in focus and unfolded

    @classmethod
    def of(cls, by_value: np.ndarray) -> "Areas":
        """From the mm2 of each of the map's 256 values."""
        return cls(float(by_value[is_measured()].sum()), float(by_value[is_usable()].sum()))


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
        self._annotated, self._settings = bool(annotations), settings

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
                tiles += filter(None, map(self.shrunk, blocks(span, tile_px)))
        return tiles

    def shrunk(self, tile: Box) -> Box | None:
        """The least part of `tile` that holds its analysed squares, if it has any."""
        under = squares_under(tile)
        analysed = is_analysed(self.squares[under.slices])
        rows = np.flatnonzero(analysed.any(1)) + under.top
        if not len(rows):
            return None
        columns = np.flatnonzero(analysed.any(0)) + under.left
        return overlap(scaled(Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1), SQUARE_PX), tile)

    @cached_property
    def with_surroundings(self) -> "AnalysedArea":
        """Where nuclei are looked for: also on the tissue that the annotations leave out nearby.

        So a region's border cuts no nucleus in two, and hides none of its neighbours.
        """
        if not self._annotated:
            return self
        squares = np.zeros_like(self.squares)
        for block in occupied_blocks(self.squares):
            context = block.grown(SURROUNDINGS_SQUARES).clipped(squares.shape)
            kept = has(TISSUE, self.squares[context.slices]) & ~has(EXCLUDED, self.squares[context.slices])
            near = grow(kept, SURROUNDINGS_SQUARES)[within(block, context)]
            squares[block.slices] = self.squares[block.slices] & ~np.uint8(EXCLUDED) * near
        return AnalysedArea(squares, self.grid, [], self._settings)

    def allows(self, x_px: np.ndarray, y_px: np.ndarray, window: Box) -> np.ndarray:
        """Which level-0 points (`x_px`, `y_px`), all in the analysis `window`, the annotations leave in."""
        if not self._annotated:
            return np.ones(len(x_px), bool)
        rows, columns = (y_px / self.grid.step_y).astype(int), (x_px / self.grid.step_x).astype(int)
        return self.region_map.allowed(window)[rows - window.top, columns - window.left]

    def mark_excluded(self) -> None:
        """Sets EXCLUDED on the tissue squares of which the annotations leave no pixel."""
        for block in occupied_blocks(self.squares) if self._annotated else ():
            kept = block_counts(self.region_map.allowed(scaled(block, SQUARE_PX)), SQUARE_PX) > 0
            squares = self.squares[block.slices]
            squares[has(TISSUE, squares) & ~kept] |= EXCLUDED

    def mark_damaged(self, tiles: set[Box]) -> None:
        """Sets DAMAGED under `tiles`, which are boxes of level 0."""
        for tile in tiles:
            self.squares[squares_under(scaled(tile, 1 / self.grid.step_y, 1 / self.grid.step_x)).slices] |= (
                DAMAGED
            )

    @cached_property
    def by_value(self) -> np.ndarray:
        """The analysed mm2 of each of the map's 256 values. With annotations, pixels are counted."""
        if not self._annotated:
            return area_by_value(self.squares, self.grid) * is_analysed()
        return sum((self._by_value(self.mask(window), window) for window in self.tiles(2048)), np.zeros(256))

    @property
    def total(self) -> Areas:
        """The analysed area."""
        return Areas.of(self.by_value)

    @cached_property
    def regions(self) -> list[Region]:
        """The annotations that are not excluded, each with the analysed area that it owns."""
        sums = np.zeros((len(self.region_map.named), 2))
        for window in self.tiles(2048) if len(sums) else ():
            mask = self.mask(window)
            for index, near in self.region_map.near(window):
                part = overlap(scaled(squares_under(near), SQUARE_PX), window)
                owned = self.region_map.owned_by(index, part) & mask[within(part, window)]
                sums[index] += Areas.of(self._by_value(owned, part))
        return [
            Region(i + 1, drawn.name, drawn.class_name, drawn.geometry, *sums[i].tolist())
            for i, drawn in enumerate(self.region_map.named)
        ]

    def _by_value(self, mask: np.ndarray, window: Box) -> np.ndarray:
        """The mm2 of `mask`, which covers `window`, by value. The window must start at a square's corner."""
        values = self.squares[squares_under(window).slices]
        return np.bincount(values.ravel(), block_counts(mask, SQUARE_PX).ravel(), 256) * PIXEL_MM2
