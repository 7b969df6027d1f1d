"""An image in memory, read and inspected as the workflow would a slide."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nucleiflow.core.arrays import checked_image
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.resample import resample_image
from nucleiflow.segmentation import Fitted, fit
from nucleiflow.settings import Settings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.slides.compression import compression_quality
from nucleiflow.slides.slide import Slide
from nucleiflow.slides.source import Level, Source
from nucleiflow.slides.survey import sample_boxes, sample_tissue, survey
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.area import AnalysedArea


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
class InspectedImage:
    """What the workflow knows of a slide before it fits anything."""

    grid: Grid
    rgb: np.ndarray  # uint8, on the analysis grid
    glass: Glass
    area: AnalysedArea
    samples: list[tuple[np.ndarray, np.ndarray]]  # what `segmentation.fit` takes
    quality: int | None  # of its compression, if that was measured

    @classmethod
    def of(
        cls,
        rgb: np.ndarray,
        mpp: float | tuple[float, float],
        settings: SlideSettings,
        to_segment: bool = True,
    ) -> Self:
        """Inspects an image. Unlike a slide, it is not refused for being dark or grey.

        Args:
            rgb: Level 0, as `checked_image` takes it.
            mpp: Micrometres per pixel: one number, or a (y, x) pair.
            settings: What counts as tissue.
            to_segment: Whether to measure its compression, which only segmentation needs.
        """
        with ArraySlide(*checked_image(rgb, mpp)) as slide:
            _, glass, squares, _ = survey(slide, settings, refuse_unsuitable=False)
            area = AnalysedArea(squares, slide.grid, [], settings)
            quality = compression_quality(slide, sample_boxes(area)) if to_segment else None
            return cls(slide.grid, slide.resampled, glass, area, sample_tissue(slide, area), quality)

    def fitted(self, settings: Settings) -> Fitted:
        """What the workflow would learn from the image, with `settings`."""
        return fit(self.samples, self.glass, self.grid, settings, self.quality)

    @property
    def analysed(self) -> np.ndarray:
        """Which pixels of the analysis grid are analysed."""
        return self.area.mask(Box(0, 0, *self.grid.shape))
