"""An image in memory, read and inspected as the workflow would a slide."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nucleiflow.core.arrays import checked_image
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.resample import resample_image
from nucleiflow.settings import Settings
from nucleiflow.slides.examination import Examination, examine
from nucleiflow.slides.slide import Slide
from nucleiflow.slides.source import Level, Source
from nucleiflow.slides.survey import survey


class ArraySlide(Slide):
    """A slide of one level in one piece, as a PNG file is. It is resampled once, into `resampled`.

    Args:
        rgb: Level 0, uint8 (height, width, 3).
        grid: Its size and pixel size.
    """

    def __init__(self, rgb: np.ndarray, grid: Grid) -> None:
        self._rgb, self.resampled = rgb, resample_image(rgb, grid)
        shape = grid.height_px, grid.width_px
        source = Source([Level(shape, shape, lambda row, column: self._rgb)], (grid.mpp_y, grid.mpp_x))
        super().__init__(Path("image"), source, grid, "setting", skip_damage=False, threads=1)

    def read_analysis(self, window: Box) -> np.ndarray:
        """A view of `window`, which must lie within the analysis grid."""
        return self.resampled[window.slices]

    def close(self) -> None:
        """Lets go of the pixels: a slide refers to itself, so it lives until the garbage collector runs."""
        super().close()
        del self._rgb, self.resampled


@dataclass(frozen=True)
class InspectedImage(Examination):
    """An examined image, with its pixels."""

    rgb: np.ndarray  # uint8, on the analysis grid

    @classmethod
    def of(
        cls, rgb: np.ndarray, mpp: float | tuple[float, float], settings: Settings, to_segment: bool = True
    ) -> Self:
        """Inspects an image. Unlike a slide, it is not refused for being dark or grey.

        Args:
            rgb: Level 0, as `checked_image` takes it.
            mpp: Micrometres per pixel: one number, or a (y, x) pair.
            settings: What counts as tissue, and the stain if that is given.
            to_segment: Whether to measure its compression, which only segmentation needs.
        """
        with ArraySlide(*checked_image(rgb, mpp)) as slide:
            surveyed = survey(slide, settings, refuse_unsuitable=False)
            examined = examine(slide, surveyed, settings, to_segment=to_segment)
            return cls(**vars(examined), rgb=slide.resampled)

    @property
    def analysed(self) -> np.ndarray:
        """Which pixels of the analysis grid are analysed."""
        return self.area.mask(Box(0, 0, *self.grid.shape))
