"""`nucleiflow.segment`: the workflow's segmentation, for an image in memory."""

from dataclasses import dataclass

import numpy as np

from nucleiflow.core.arrays import checked_image
from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.core.resample import resample_image
from nucleiflow.errors import InputError
from nucleiflow.segmentation.members import Patch
from nucleiflow.segmentation.pipeline import Fitted, Segmenter, fit, window_around
from nucleiflow.segmentation.preparation import Preparation, evened_colour
from nucleiflow.settings import Settings
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.glass import estimate_glass
from nucleiflow.tissue.mask import analysed_area

SAMPLE_PX, SAMPLES = 512, 8


def segment(
    rgb: np.ndarray,
    mpp: float | tuple[float, float],
    method: str | None = None,
    settings: Settings | None = None,
) -> np.ndarray:
    """Finds the nuclei of an H&E image.

    Args:
        rgb: 8-bit, of shape (height, width, 3).
        mpp: micrometres per pixel: one number, or a (y, x) pair.
        method: `"hybrid"` (the default) or `"classical"`.
        settings: any other settings, as the workflow takes them.

    Returns:
        An int32 image of the same height and width: 0 for background, and ids from 1, top to bottom.
    """
    settings = settings or Settings()
    if method not in (None, "hybrid", "classical"):
        raise InputError(f"method is {method!r}. Pass 'hybrid' or 'classical'.")
    settings = settings.model_copy(update={"method": method or settings.method})
    image = InspectedImage.of(rgb, mpp, settings)
    segmenter, parts = Segmenter(image.fit(settings), settings, image.grid), []
    for core in image.boxes(settings.tile_px):
        window = window_around(core, image.grid)
        found = segmenter.find(image.rgb[window.slices], image.analysed[window.slices], window, core)
        parts.append(found.masks.take(found.owned))
    shape = image.grid.height_px, image.grid.width_px
    if not parts:
        return np.zeros(shape, np.int32)
    masks = Masks(np.concatenate([p.boxes for p in parts]), np.concatenate([p.pixels for p in parts]))
    return masks.take(np.lexsort(masks.boxes.T[::-1])).to_labels(shape)


@dataclass(frozen=True)
class InspectedImage:
    """What the workflow's inspection and tiling make of a slide, for an image in memory."""

    grid: Grid
    rgb: np.ndarray  # on the analysis grid
    analysed: np.ndarray
    glass: Glass

    @classmethod
    def of(cls, rgb: np.ndarray, mpp: float | tuple[float, float], settings: Settings) -> "InspectedImage":
        rgb, grid = checked_image(rgb, mpp)
        resampled = resample_image(rgb, grid)
        glass = estimate_glass(resampled)
        return cls(grid, resampled, analysed_area(resampled, glass, settings.slide), glass)

    def boxes(self, side_px: int) -> list[Box]:
        """The squares of the analysis grid that hold any tissue."""
        boxes = blocks(Box(0, 0, *self.grid.shape), side_px)
        return [box for box in boxes if self.analysed[box.slices].any()]

    def patch(self, fitted: Fitted, settings: Settings) -> Patch:
        """The whole image, as the members see it."""
        return Preparation(fitted.stain, settings.recipe).patch(
            evened_colour(self.rgb, self.grid), self.analysed
        )

    def fit(self, settings: Settings) -> Fitted:
        boxes = self.boxes(SAMPLE_PX)
        chosen = [boxes[i].slices for i in np.random.default_rng(0).permutation(len(boxes))[:SAMPLES]]
        return fit([(self.rgb[box], self.analysed[box]) for box in chosen], self.glass, self.grid, settings)
