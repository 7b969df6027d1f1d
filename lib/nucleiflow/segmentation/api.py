"""`nucleiflow.segment`: the workflow's segmentation, for an image in memory."""

from itertools import product

import numpy as np

from nucleiflow.grid import Box, Grid
from nucleiflow.masks import Masks
from nucleiflow.resample import resample_image
from nucleiflow.segmentation.pipeline import Fitted, Segmenter, fit, window_around
from nucleiflow.settings import Settings
from nucleiflow.tissue.glass import estimate_glass

SAMPLE_PX, SAMPLES = 512, 6


def segment(
    rgb: np.ndarray, mpp: float, method: str | None = None, settings: Settings | None = None
) -> np.ndarray:
    """Finds the nuclei of an H&E image."""
    settings = settings or Settings()
    if method:
        settings = Settings.model_validate(settings.model_dump() | {"method": method})
    grid = Grid(*rgb.shape[:2], mpp, mpp)
    image = resample_image(rgb, grid)
    analysed = np.ones(grid.shape, bool)
    segmenter = Segmenter(fit_image(image, analysed, settings), settings, grid)
    parts = []
    for core in _boxes(grid.shape, settings.tile_px):
        window = window_around(core, grid)
        found = segmenter.find(image[window.slices], analysed[window.slices], window, core)
        parts.append(found.masks.take(found.owned))
    masks = Masks(np.concatenate([part.boxes for part in parts]), np.concatenate([p.pixels for p in parts]))
    return masks.take(np.lexsort(masks.boxes.T[::-1])).to_labels(rgb.shape[:2])


def fit_image(image: np.ndarray, analysed: np.ndarray, settings: Settings) -> Fitted:
    boxes = _boxes(analysed.shape, SAMPLE_PX)
    chosen = [boxes[i].slices for i in np.random.default_rng(0).permutation(len(boxes))[:SAMPLES]]
    return fit([(image[box], analysed[box]) for box in chosen], estimate_glass(image), settings)


def _boxes(shape: tuple[int, int], side_px: int) -> list[Box]:
    corners = product(range(0, shape[0], side_px), range(0, shape[1], side_px))
    return [Box(top, left, top + side_px, left + side_px).clipped(shape) for top, left in corners]
