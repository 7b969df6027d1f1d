"""Gives each analysed cell of a slide a tissue class, and writes the class map, polygons and areas."""

import csv
import gzip
import json
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import shapely
from PIL import Image
from pydantic import BaseModel

from nucleiflow.boxes import scaled, within
from nucleiflow.files import write_text
from nucleiflow.grid import Box, Grid
from nucleiflow.steps.inspection import Inspection
from nucleiflow.steps.job import SlideJob
from nucleiflow.steps.parallel import run_tiles
from nucleiflow.steps.tile import open_tiles
from nucleiflow.tables import as_text
from nucleiflow.tissue.area import PIXEL_MM2
from nucleiflow.tissue.cells import CELL_PX, CELL_UM, cells_under, is_analysed
from nucleiflow.tissue.classes.cleaning import clean
from nucleiflow.tissue.classes.model import load_model
from nucleiflow.tissue.classes.palette import CLASS_COLOURS
from nucleiflow.tissue.classes.polygons import class_polygons
from nucleiflow.tissue.classes.windows import Picture, block_counts
from nucleiflow.tissue.regions import paint

TILE_PX = 1024  # not the tile_px setting, so that the classes cannot depend on it


class _Areas(BaseModel):
    format: Literal[1] = 1
    grid: Grid
    whole: dict[str, float]
    regions: list[dict[str, float]]


@dataclass(frozen=True)
class TissueClasses:
    codes: np.ndarray
    """For each cell, its class from 1, in the order of `area_mm2`; 0 where nothing was analysed."""
    grid: Grid
    area_mm2: dict[str, float]
    region_area_mm2: list[dict[str, float]]

    def at(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """The name of the class at each level-0 point."""
        rows = (y_px * self.grid.mpp_y / CELL_UM).astype(int)
        columns = (x_px * self.grid.mpp_x / CELL_UM).astype(int)
        codes = np.zeros(len(rows), np.uint8)
        # A nucleus on the tissue's border may have its centroid in the next cell.
        for down, right in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            open_ = np.flatnonzero(codes == 0)
            places = np.ravel_multi_index(
                (rows[open_] + down, columns[open_] + right), self.codes.shape, "clip"
            )
            codes[open_] = self.codes.ravel()[places]
        return np.array(["", *self.area_mm2], object)[codes]


def classify(job: SlideJob) -> None:
    cv2.setNumThreads(0)
    inspection, model = Inspection.load(job), load_model(job.settings.tissue_classes)
    codes = np.zeros(inspection.cells.shape, np.uint8)

    def keep(cells: Box, found: np.ndarray) -> None:
        codes[cells.slices] = found

    picture = Picture(open_tiles(job).read, inspection.grid.shape, inspection.glass)
    tiles = [cells_under(tile) for tile in inspection.tiles(TILE_PX)]
    run_tiles(
        partial(picture.classify, model=model, wanted=partial(_analysed_cells, inspection)), tiles, keep, job
    )
    for code, name in enumerate(model.classes, 1):
        if name in job.settings.tissue_classes.clean:
            codes = clean(codes, code, job.settings.tissue_classes.clean[name])

    folder, areas = _folder(job), _measure(codes, model.classes, inspection)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "codes.npy", codes)
    _write_map(folder / "tissue_classes.png", codes)
    _write_polygons(folder / "tissue_classes.geojson.gz", codes, model.classes, inspection)
    _write_table(folder / "tissue_classes.csv", areas.whole)
    write_text(folder / "areas.json", areas.model_dump_json())


def load_classes(job: SlideJob) -> TissueClasses | None:
    if job.settings.tissue_classes.model is None:
        return None
    areas = _Areas.model_validate_json((_folder(job) / "areas.json").read_bytes())
    codes = np.asarray(np.load(_folder(job) / "codes.npy", mmap_mode="r"))
    return TissueClasses(codes, areas.grid, areas.whole, areas.regions)


def copy_class_files(job: SlideJob) -> None:
    for path in _folder(job).glob("tissue_classes.*"):
        shutil.copyfile(path, job.results / path.name)


def _folder(job: SlideJob) -> Path:
    return job.work / "classify"


def _analysed_cells(inspection: Inspection, cells: Box) -> np.ndarray:
    return is_analysed(inspection.cells[cells.slices])


def _measure(codes: np.ndarray, names: list[str], inspection: Inspection) -> _Areas:
    """Counts analysed pixels, since regions and the slide's edge cut through cells."""
    region_map = inspection.area.region_map
    pixels = np.zeros((len(region_map.named) + 1, len(names) + 1))

    def count(mask: np.ndarray, cells: Box) -> np.ndarray:
        return np.bincount(codes[cells.slices].ravel(), block_counts(mask, CELL_PX).ravel(), len(names) + 1)

    for tile in inspection.tiles(TILE_PX):
        window = scaled(cells_under(tile), CELL_PX)
        analysed = inspection.analysed(window)
        pixels[0] += count(analysed, cells_under(window))
        for index, near in region_map.near(window):
            part = scaled(cells_under(near), CELL_PX)
            inside = paint(region_map.owned[index], inspection.grid, part)
            pixels[index + 1] += count(inside & analysed[within(part, window)], cells_under(part))
    whole, *regions = (dict(zip(names, row[1:] * PIXEL_MM2, strict=True)) for row in pixels)
    return _Areas(grid=inspection.grid, whole=whole, regions=regions)


def _write_map(path: Path, codes: np.ndarray) -> None:
    image = Image.fromarray(codes)
    image.putpalette(np.array([(255, 255, 255), *CLASS_COLOURS], np.uint8).tobytes())
    image.save(path, dpi=(25_400 / CELL_UM,) * 2)


def _write_polygons(path: Path, codes: np.ndarray, names: list[str], inspection: Inspection) -> None:
    grid = inspection.grid

    def in_qupath_frame(cells: np.ndarray) -> np.ndarray:
        level_0 = np.minimum(cells * CELL_UM / (grid.mpp_x, grid.mpp_y), (grid.width_px, grid.height_px))
        return (level_0 - inspection.origin_px).round(2)

    with gzip.GzipFile(path, "wb", 1, mtime=0) as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for index, (code, shape) in enumerate(class_polygons(codes)):
            classification = {"name": names[code - 1], "color": CLASS_COLOURS[code - 1]}
            properties = json.dumps(
                {"objectType": "annotation", "classification": classification, "isLocked": True}
            )
            geometry = shapely.to_geojson(shapely.transform(shape, in_qupath_frame))
            feature = f'{{"type":"Feature","geometry":{geometry},"properties":{properties}}}'
            file.write(f"{',' if index else ''}\n{feature}".encode())
        file.write(b"\n]}\n")


def _write_table(path: Path, area_mm2: dict[str, float]) -> None:
    total = sum(area_mm2.values())
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["code", "tissue_class", "area_mm2", "percent"])
        for code, (name, area) in enumerate(area_mm2.items(), 1):
            writer.writerow(
                [code, as_text(name), round(area, 6), round(100 * area / total, 2) if total else ""]
            )
