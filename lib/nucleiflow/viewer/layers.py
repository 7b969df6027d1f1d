"""What lies where on a slide: tissue, ink, blur, folds, regions and tissue classes."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from nucleiflow.cell_types.model import Colour
from nucleiflow.cohort.records.table import written_rows
from nucleiflow.core.tables import as_typed
from nucleiflow.export.areas import SavedAreas
from nucleiflow.report.maps import MASKS
from nucleiflow.stores.findings import layers_of
from nucleiflow.tissue.classes.palette import class_colours
from nucleiflow.tissue.squares import SQUARE_UM, VALUES
from nucleiflow.tissue.surroundings import Surroundings
from nucleiflow.viewer.tiles import Window

CLASS_MAP, CLASS_TABLE = "tissue_classes.png", "tissue_classes.csv"

_BORDER_PX = 2
_FILL_OPACITY = 110
_MAX_REGION_POINTS = 50_000
_VALUES_OF = layers_of(VALUES)


class Layers:
    """The maps of one slide.

    Args:
        results: Its folder.
        areas: Its map of squares and its annotations, if they were kept.
        shown: What may be seen. The map of ink would show what a label says.
    """

    def __init__(self, results: Path, areas: SavedAreas | None, shown: Surroundings) -> None:
        self._areas, self._shown = areas, shown
        self.class_colours: dict[str, Colour] = {}
        if (results / CLASS_MAP).exists():
            names = [as_typed(row["tissue_class"]) for row in written_rows(results / CLASS_TABLE)]
            self.class_colours = dict(zip(names, class_colours(names), strict=True))
            # `Image.open` refuses large maps.
            self._class_codes = np.asarray(PngImageFile(results / CLASS_MAP))

    def described(self) -> list[dict[str, Any]]:
        """Each layer's name, label and colour, and whether the slide has any of it."""
        if not self._areas:
            return []
        present = cv2.calcHist([self._areas.squares], [0], None, [256], [0, 256]).ravel() > 0
        return [
            {"name": name, "label": label, "colour": colour, "is_empty": not present[_VALUES_OF[name]].any()}
            for name, (label, colour, _) in MASKS.items()
        ]

    def regions(self, mpp: tuple[float, float]) -> list[dict[str, Any]]:
        """The run's annotations, less detail that would slow the page. `mpp` is that of x and of y."""
        annotations = self._areas.annotations if self._areas else []
        shapes, tolerance_px = np.array([one.geometry for one in annotations], object), 0.25
        while shapely.get_num_coordinates(shapes).sum() > _MAX_REGION_POINTS:
            shapes = shapely.simplify(shapes, tolerance_px := 2 * tolerance_px, preserve_topology=False)
        return [
            {"name": one.name, "class_name": one.class_name, "geometry": shape.__geo_interface__}
            for one, shape in zip(annotations, shapely.transform(shapes, lambda xy: xy * mpp), strict=True)
            if not shape.is_empty
        ]

    def tile(self, window: Window, names: Collection[str]) -> bytes:
        """The layers of these `names` in `window`, as a PNG. `classes` is the map of tissue classes."""
        codes, palette = np.zeros(window.box.shape, np.uint8), [(0, 0, 0, 0)]
        if "classes" in names and self.class_colours:
            codes = window.sample(self._class_codes, SQUARE_UM)
            palette += [(*colour, _FILL_OPACITY) for colour in self.class_colours.values()]
        if self._areas:
            wider = Window(window.box.grown(_BORDER_PX), window.pixel_um)
            squares = wider.sample(self._areas.squares, SQUARE_UM)
            squares *= self._shown.under(wider.bounds_um, squares.shape)
            for name in (name for name in reversed(MASKS) if name in names):
                _, colour, is_filled = MASKS[name]
                mask = cv2.LUT(squares, _VALUES_OF[name].view(np.uint8))
                if not is_filled:
                    mask = cv2.subtract(mask, cv2.erode(mask, np.ones((2 * _BORDER_PX + 1,) * 2, np.uint8)))
                codes[mask[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX].view(bool)] = len(palette)
                palette.append((*colour, _FILL_OPACITY if is_filled else 255))
        return _png(codes, palette)


def _png(codes: np.ndarray, palette: list[tuple[int, int, int, int]]) -> bytes:
    image = Image.fromarray(codes)
    image.putpalette(np.array(palette, np.uint8).tobytes(), "RGBA")
    with io.BytesIO() as file:
        image.save(file, "png", compress_level=1)
        return file.getvalue()
