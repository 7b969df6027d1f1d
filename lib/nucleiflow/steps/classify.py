"""Gives each analysed square of a slide a tissue class."""

from functools import partial

import cv2
import numpy as np

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.files import write_text
from nucleiflow.core.grid import Box
from nucleiflow.core.parallel import run_tiles
from nucleiflow.export.tissue_classes import write_class_files
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import ClassAreas, TissueClasses
from nucleiflow.tissue.area import PIXEL_MM2
from nucleiflow.tissue.classes.cleaning import clean
from nucleiflow.tissue.classes.model import load_model
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.squares import SQUARE_PX, block_counts, is_analysed, is_usable, squares_under

TILE_PX = 2048  # not the tile_px setting, so that the classes cannot depend on it


def classify(job: SlideJob) -> None:
    """Classifies the tiles of `job`'s slide with the model that its settings name."""
    inspection, model = Inspection.load(job), load_model(job.settings.tissue_classes)
    codes = np.zeros(inspection.squares.shape, np.uint8)

    def keep(squares: Box, found: np.ndarray) -> None:
        codes[squares.slices] = found

    picture = Picture(inspection.tile_store.read, inspection.grid.shape, inspection.glass)
    tiles = [_trimmed(inspection, squares_under(tile)) for tile in inspection.tiles(TILE_PX)]
    run_tiles(
        partial(picture.classify, model=model, wanted=partial(_analysed_squares, inspection)),
        tiles,
        keep,
        job.threads,
        job.progress,
        job.settings.run.dask_address,
    )
    for name, cleaning in sorted(job.settings.tissue_classes.clean.items()):
        codes = clean(codes, model.code_of(name), cleaning, model.unknown_code)

    folder, areas = job.folders["classify"], _measure(codes, model.mapped_classes, inspection)
    np.save(folder / "codes.npy", codes)
    write_class_files(
        folder, TissueClasses(codes, areas.grid, areas.whole, areas.regions), inspection.origin_px
    )
    write_text(folder / "areas.json", areas.model_dump_json())


def _analysed_squares(inspection: Inspection, squares: Box) -> np.ndarray:
    return is_analysed(inspection.squares[squares.slices])


def _trimmed(inspection: Inspection, squares: Box) -> Box:
    """The least part of the box `squares` that holds all its analysed ones."""
    left, top, width, height = cv2.boundingRect(_analysed_squares(inspection, squares).view(np.uint8))
    top, left = squares.top + top, squares.left + left
    return Box(top, left, top + max(height, 1), left + max(width, 1))


def _measure(codes: np.ndarray, names: list[str], inspection: Inspection) -> ClassAreas:
    """Counts usable pixels, since regions and the slide's edge cut through squares."""
    region_map = inspection.area.region_map
    pixels = np.zeros((len(region_map.named) + 1, len(names) + 1))

    def count(mask: np.ndarray, squares: Box) -> np.ndarray:
        usable = block_counts(mask, SQUARE_PX) * is_usable(inspection.squares[squares.slices])
        return np.bincount(codes[squares.slices].ravel(), usable.ravel(), len(names) + 1)

    for tile in inspection.tiles(TILE_PX):
        window = scaled(squares_under(tile), SQUARE_PX)
        analysed = inspection.analysed(window)
        pixels[0] += count(analysed, squares_under(window))
        for index, near in region_map.near(window):
            part = scaled(squares_under(near), SQUARE_PX)
            inside = region_map.owned_by(index, part)
            pixels[index + 1] += count(inside & analysed[within(part, window)], squares_under(part))
    whole, *regions = (dict(zip(names, row[1:] * PIXEL_MM2, strict=True)) for row in pixels)
    return ClassAreas(grid=inspection.grid, whole=whole, regions=regions)
