"""A slide's tissue classes, as the classify stage keeps them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from nucleiflow.core.grid import Grid
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.squares import SQUARE_UM


class ClassAreas(BaseModel):
    format: Literal[1] = 1
    grid: Grid
    whole: dict[str, float]
    regions: list[dict[str, float]]


@dataclass(frozen=True)
class TissueClasses:
    codes: np.ndarray
    """For each square, its class from 1, in the order of `area_mm2`; 0 where nothing was analysed."""
    grid: Grid
    area_mm2: dict[str, float]
    region_area_mm2: list[dict[str, float]]

    def at(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """The name of the class at each level-0 point (`x_px`, `y_px`)."""
        rows = (y_px * self.grid.mpp_y / SQUARE_UM).astype(int)
        columns = (x_px * self.grid.mpp_x / SQUARE_UM).astype(int)
        codes = np.zeros(len(rows), np.uint8)
        # A nucleus on the tissue's border may have its centroid in the next square.
        for down, right in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            open_ = np.flatnonzero(codes == 0)
            places = np.ravel_multi_index(
                (rows[open_] + down, columns[open_] + right), self.codes.shape, "clip"
            )
            codes[open_] = self.codes.ravel()[places]
        return np.array(["", *self.area_mm2], object)[codes]


def load_classes(job: SlideJob) -> TissueClasses | None:
    """The classes of `job`'s slide, or None if its settings name no model."""
    if job.settings.tissue_classes.model is None:
        return None
    areas = ClassAreas.model_validate_json((job.folders["classify"] / "areas.json").read_bytes())
    codes = np.asarray(np.load(job.folders["classify"] / "codes.npy", mmap_mode="r"))
    return TissueClasses(codes, areas.grid, areas.whole, areas.regions)
