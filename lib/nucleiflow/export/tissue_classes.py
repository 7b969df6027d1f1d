"""tissue_classes.png, .geojson.gz and .csv: a slide's class map, polygons and areas."""

import gzip
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from nucleiflow.core.tables import csv_text
from nucleiflow.export import geojson
from nucleiflow.stores.tissue_classes import TissueClasses
from nucleiflow.tissue.classes.palette import class_colours
from nucleiflow.tissue.classes.polygons import class_polygons
from nucleiflow.tissue.squares import SQUARE_UM


def write_class_files(folder: Path, classes: TissueClasses, origin_px: tuple[int, int]) -> None:
    """Writes the three files of `classes` into `folder`. QuPath's frame starts at `origin_px` of level 0."""
    _write_map(folder / "tissue_classes.png", classes)
    _write_polygons(folder / "tissue_classes.geojson.gz", classes, origin_px)
    _write_table(folder / "tissue_classes.csv", classes.area_mm2)


def _write_map(path: Path, classes: TissueClasses) -> None:
    image = Image.fromarray(classes.codes)
    image.putpalette(np.array([(255, 255, 255), *class_colours(list(classes.area_mm2))], np.uint8).tobytes())
    image.save(path, dpi=(25_400 / SQUARE_UM,) * 2)


def _write_polygons(path: Path, classes: TissueClasses, origin_px: tuple[int, int]) -> None:
    grid, codes, names = classes.grid, classes.codes, list(classes.area_mm2)
    colours = class_colours(names)

    def in_qupath_frame(squares: np.ndarray) -> np.ndarray:
        level_0 = np.minimum(squares * SQUARE_UM / (grid.mpp_x, grid.mpp_y), (grid.width_px, grid.height_px))
        return (level_0 - origin_px).round(2)

    with gzip.GzipFile(path, "wb", 1, mtime=0) as file, geojson.collection(file) as append:
        for code, shape in class_polygons(codes):
            classification = {"name": names[code - 1], "color": colours[code - 1]}
            placed = shapely.transform(shape, in_qupath_frame)
            append(geojson.annotation(placed, classification, isLocked=True))


def _write_table(path: Path, area_mm2: dict[str, float]) -> None:
    total = sum(area_mm2.values())
    rows = [
        (code, name, round(area, 6), round(100 * area / total, 2) if total else None)
        for code, (name, area) in enumerate(area_mm2.items(), 1)
    ]
    path.write_bytes(csv_text([("code", "tissue_class", "area_mm2", "percent"), *rows]).encode())
