"""Writes a slide's rois.nfroi from the nuclei that the merge streams past."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely

from nucleiflow.core.files import written_whole
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.roi.layers import Description, Layer, Parts, ReadPixels
from nucleiflow.roi.sample import OUTLIERS, Sampler
from nucleiflow.roi.writer import ArchiveWriter, cut_into_parts, joined, part_boxes, parts_from
from nucleiflow.slides.slide import Slide
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.regions import Region, paint

# Work is done in batches of fixed sizes, so that the bytes do not depend on how the nuclei arrive.
BATCH_NUCLEI = 16384
FITTED_NUCLEI = 2048
FITTED_CROPS = 48
BATCH_REGION_PARTS = 16
FITTED_REGION_PARTS = 8


class RoiSink:
    """`add` nuclei in order of id, then `close`. As a context manager, it leaves no file after an error."""

    def __init__(self, job: SlideJob, inspection: Inspection) -> None:
        """Writes into `job`'s merge folder, with pixels from the slide of the `inspection`."""
        self._settings, self._inspection, self._grid = job.settings.roi, inspection, inspection.grid
        self._shape = self._grid.height_px, self._grid.width_px
        self._resources = ExitStack()
        path = self._resources.enter_context(written_whole(job.folders["merge"] / "rois.nfroi"))
        file = self._resources.enter_context(path.open("wb"))
        # Outlines alone are too little work to share out.
        pool = self._resources.enter_context(ThreadPoolExecutor(job.threads))
        self._writer = ArchiveWriter(file, pool.map if self._settings.keep in ("all", "regions") else map)
        self._sampler = Sampler(self._settings.sample_size, self._settings.outliers, self._settings.seed)
        self._waiting, self._begun = joined([]), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *error: Any) -> None:
        if error_type:
            self._resources.__exit__(error_type, *error)
        else:
            self.close()

    def add(self, table: pa.Table, masks: Masks) -> None:
        """Takes the next nuclei: their rows in `table`, and their level-0 `masks`."""
        ids = table["nucleus_id"].to_numpy()
        names = {name for name, _ in OUTLIERS.values()} & set(table.column_names)
        self._sampler.add(ids, masks.boxes, {name: table[name].to_numpy() for name in names})
        self._waiting = joined([self._waiting, cut_into_parts(ids, masks)])
        while (count := len(self._waiting.ids)) >= BATCH_NUCLEI:
            self._write_nuclei(self._waiting.between(0, BATCH_NUCLEI))
            self._waiting = self._waiting.between(BATCH_NUCLEI, count)

    def close(self) -> None:
        with self._resources:
            self._write_nuclei(self._waiting)
            if self._settings.keep != "none":
                self._write_crops()
            if self._settings.keep == "regions":
                self._write_regions()
            self._writer.finish()

    @cached_property
    def _slide(self) -> Slide:
        return self._resources.enter_context(self._inspection.open_slide())

    def _description(self, channels: int, notes: dict[int, str]) -> Description:
        height, width, mpp = *self._shape, (self._grid.mpp_y, self._grid.mpp_x)
        return Description(height=height, width=width, channels=channels, mpp=mpp, notes=notes)

    def _read_ahead(self, parts: Parts) -> ReadPixels:
        """Reads in an order that suits the slide's tile cache, which the order of ids does not."""
        boxes = [Box(*corners) for corners in parts.masks.boxes.tolist()]
        boxes.sort(key=lambda box: (box.top // 1024, box.left))
        return {box: self._slide.read(box) for box in boxes}.__getitem__

    def _write_nuclei(self, parts: Parts) -> None:
        read = self._read_ahead(parts) if self._settings.keep == "all" else None
        if not self._begun:
            examples = parts.every(1 + len(parts.ids) // FITTED_NUCLEI)
            self._writer.begin(Layer.NUCLEI, self._description(3 if read else 0, {}), examples, read)
            self._begun = True
        self._writer.add(parts, read)

    def _write_crops(self) -> None:
        chosen = self._sampler.chosen()
        margin_px = round(self._settings.context_um / self._grid.mpp_x)
        parts = parts_from(
            [
                (nucleus_id, part, np.ones(part.shape, np.uint8))
                for nucleus_id, (_, box) in sorted(chosen.items())
                for part in part_boxes(box.grown(margin_px).clipped(self._shape))
            ]
        )
        reasons, read = (
            {nucleus_id: reason for nucleus_id, (reason, _) in chosen.items()},
            self._read_ahead(parts),
        )
        self._writer.begin(
            Layer.CROPS, self._description(3, reasons), parts.every(1 + len(parts.ids) // FITTED_CROPS), read
        )
        self._writer.add(parts, read)

    def _write_regions(self) -> None:
        places = list(self._region_places())
        names = {region.id: region.name for region in self._inspection.regions}
        examples = self._region_parts(places[:: 1 + len(places) // FITTED_REGION_PARTS])
        self._writer.begin(Layer.REGIONS, self._description(3, names), examples, self._slide.read)
        for begin in range(0, len(places), BATCH_REGION_PARTS):
            self._writer.add(self._region_parts(places[begin : begin + BATCH_REGION_PARTS]), self._slide.read)

    def _region_places(self) -> Iterator[tuple[Region, Box]]:
        for region in self._inspection.regions:
            if not region.geometry.is_empty:
                left, top, right, bottom = (int(edge) for edge in region.geometry.bounds)
                for box in part_boxes(Box(top, left, bottom + 1, right + 1).clipped(self._shape)):
                    if region.geometry.intersects(shapely.box(box.left, box.top, box.right, box.bottom)):
                        yield region, box

    def _region_parts(self, places: list[tuple[Region, Box]]) -> Parts:
        level_0 = Grid(*self._shape, ANALYSIS_MPP, ANALYSIS_MPP)  # a grid whose pixels are the slide's own
        return parts_from([(region.id, box, paint(region.geometry, level_0, box)) for region, box in places])
