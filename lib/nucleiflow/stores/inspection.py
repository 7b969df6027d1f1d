"""What is known about a slide before its nuclei are looked for, and how that is kept."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import imagecodecs
import numpy as np
import shapely

from nucleiflow.core.boxes import overlap, scaled
from nucleiflow.core.grid import Box
from nucleiflow.segmentation.members.network_file import MAX_REACH_PX
from nucleiflow.slides.slide import Slide, open_slide
from nucleiflow.stain_types import STAIN_TYPES
from nucleiflow.stores.findings import Findings, layers_of
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import CHUNK_PX, TileStore
from nucleiflow.tissue import focus
from nucleiflow.tissue import squares as bits
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.covering import cheapest_tiles
from nucleiflow.tissue.regions import Annotation, Region
from nucleiflow.tissue.squares import SQUARE_PX, SQUARE_UM, has, is_analysed, squares_at
from nucleiflow.tissue.surroundings import Surroundings, tissue_cells

CONTEXT_PX = MAX_REACH_PX  # stored round the searched area


class Overview(NamedTuple):
    rgb: np.ndarray
    um_per_px: float
    masks: dict[str, np.ndarray]


def open_job_slide(job: SlideJob) -> Slide:
    """Opens the slide of `job`, with its pixel size and its rule for damage."""
    skip_damage = job.settings.slide.damaged_areas == "skip"
    return open_slide(
        job.path, job.settings.mpp, sheet_mpp=job.sheet_mpp, skip_damage=skip_damage, threads=job.threads
    )


def save(folder: Path, findings: Findings, squares: np.ndarray) -> None:
    """Keeps `findings` and the map of `squares` in a stage's `folder`."""
    np.save(folder / "squares.npy", squares)
    (folder / "findings.json").write_text(findings.model_dump_json(), encoding="utf-8")


class Inspection:
    """Small when pickled: the map of squares stays in its file."""

    def __init__(self, job: SlideJob, findings: Findings, folder: Path) -> None:
        """The `findings` on `job`'s slide, and the stage's `folder` that holds its map."""
        self._job, self.findings, self._folder = replace(job, progress=SlideJob.progress), findings, folder
        self.grid, self.glass, self.fitted = findings.grid, findings.glass, findings.fitted
        self.origin_px, self.stain_type = findings.origin_px, STAIN_TYPES[findings.stain_type]

    @classmethod
    def load(cls, job: SlideJob, after: Literal["inspect", "tile"] = "tile") -> Self:
        """What is known of `job`'s slide `after` a stage. Tiling adds blur and damage to the inspection."""
        folder = job.folders[after]
        return cls(job, Findings.model_validate_json((folder / "findings.json").read_bytes()), folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._job, self.findings, self._folder)

    @cached_property
    def squares(self) -> np.ndarray:
        return np.asarray(np.load(self._folder / "squares.npy", mmap_mode="r"))

    @cached_property
    def tile_store(self) -> TileStore:
        return TileStore(self._job.scratch / "tiles.ome.zarr", self.grid.shape, self.glass, self._chunks())

    @cached_property
    def area(self) -> AnalysedArea:
        annotations = [
            Annotation(name, class_name, shapely.from_wkb(wkb), negative)
            for name, class_name, wkb, negative in self.findings.annotations
        ]
        return AnalysedArea(self.squares, self.grid, annotations, self._job.settings.slide)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings.of(tissue_cells(self.squares))

    @property
    def shown_squares(self) -> np.ndarray:
        """The map as published files may hold it."""
        return self.surroundings.without_writing(self.squares)

    @property
    def regions(self) -> list[Region]:
        return self.area.regions

    def open_slide(self) -> Slide:
        """What was not scanned reads as this slide's glass."""
        slide = open_job_slide(self._job)
        slide.set_glass(self.glass)
        return slide

    def tiles(self, tile_px: int) -> list[Box]:
        """The tiles of side `tile_px` that hold analysed squares."""
        return self.area.tiles(tile_px)

    def cores(self, tile_px: int) -> list[Box]:
        """The tiles in which nuclei are looked for. None is more work than a square of side `tile_px`."""
        part = self._job.part or Box(0, 0, *self.grid.shape)
        cores = (overlap(tile, part) for tile in cheapest_tiles(self.area.with_surroundings, tile_px))
        return [core for core in cores if min(core.shape) > 0]

    def analysed(self, window: Box) -> np.ndarray:
        """Which pixels of an analysis `window` are analysed."""
        return self.area.mask(window)

    def nucleus_columns(self, x_px: np.ndarray, y_px: np.ndarray) -> dict[str, np.ndarray]:
        """The region and the quality flags at each level-0 point (`x_px`, `y_px`)."""
        squares = squares_at(self.squares, np.column_stack([x_px * self.grid.mpp_x, y_px * self.grid.mpp_y]))
        region_map = self.area.region_map
        ids = region_map.ids_at(x_px, y_px)
        return {
            "region_id": ids,
            "region": np.array(["", *(region.name for region in region_map.named)], object)[ids],
            "region_class": np.array(["", *(region.class_name for region in region_map.named)], object)[ids],
            "out_of_focus": has(bits.BLURRED, squares),
            "in_fold": has(bits.FOLD, squares),
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The slide's columns in cohort.csv that need no nuclei."""
        return self.findings.columns(self.area)

    def overview(self) -> Overview:
        """The whole slide at low power, with a mask of the same shape for each kind of area."""
        step = self.findings.overview_step
        rgb = imagecodecs.png_decode((self._job.folders["inspect"] / "overview.png").read_bytes())
        squares = self.shown_squares[step // 2 :: step, step // 2 :: step][: rgb.shape[0], : rgb.shape[1]]
        return Overview(rgb, step * SQUARE_UM, layers_of(squares))

    def _chunks(self) -> np.ndarray:
        """Which chunks of the tile store hold searched squares, or the context round them."""
        shape, squares = self.grid.shape, self.area.with_surroundings.squares
        stored = np.zeros(scaled(Box(0, 0, *shape), 1 / CHUNK_PX).shape, bool)
        for block in bits.occupied_blocks(squares):
            # Damage is still being found while the store is written, so it must not change the layout.
            rows, columns = np.nonzero(is_analysed(squares[block.slices] & ~np.uint8(bits.DAMAGED)))
            tops, lefts = (rows + block.top) * SQUARE_PX, (columns + block.left) * SQUARE_PX
            for y in (tops - CONTEXT_PX, tops + SQUARE_PX - 1 + CONTEXT_PX):
                for x in (lefts - CONTEXT_PX, lefts + SQUARE_PX - 1 + CONTEXT_PX):
                    stored[y.clip(0, shape[0] - 1) // CHUNK_PX, x.clip(0, shape[1] - 1) // CHUNK_PX] = True
        # Cleaning makes tissue classes depend on far places, so a tissue model needs all the tiles.
        if (part := self._job.part) and not self._job.settings.tissue_classes.model:
            context = part.grown(max(2 * CONTEXT_PX, focus.REACH_ZONES * focus.ZONE_PX)).clipped(shape)
            is_near = np.zeros_like(stored)
            is_near[scaled(context, 1 / CHUNK_PX).slices] = True
            stored &= is_near
        return stored
