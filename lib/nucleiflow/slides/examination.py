"""All that is read from a slide as a whole, before any nucleus is looked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nucleiflow.core.grid import Grid
from nucleiflow.segmentation import Fitted, Segmenter, fit
from nucleiflow.settings import Settings
from nucleiflow.slides.compression import compression_quality
from nucleiflow.slides.slide import Slide
from nucleiflow.slides.survey import Survey, sample_boxes, sample_tissue
from nucleiflow.stain.density import Glass
from nucleiflow.stain_types import Samples, StainType
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.regions import Annotation
from nucleiflow.tissue.staining import Staining, describe_staining


@dataclass(frozen=True)
class Examination:
    """What the workflow knows of a slide before it fits anything."""

    grid: Grid
    glass: Glass
    stain_type: StainType
    area: AnalysedArea
    samples: Samples
    quality: int | None  # of its compression, if that was measured

    @cached_property
    def staining(self) -> Staining:
        """The colours and strengths of its stains."""
        return describe_staining(
            self.samples, self.glass, self.stain_type.reference_of(self.samples, self.glass)
        )

    def fitted(self, settings: Settings) -> Fitted:
        """What a run with `settings` learns from the slide."""
        return fit(self.samples, self.glass, self.grid, self.stain_type.adapted(settings), self.quality)

    def segmenter(self, fitted: Fitted, settings: Settings) -> Segmenter:
        """What finds its nuclei, given what `fitted` returned for these `settings`."""
        return Segmenter(fitted, self.stain_type.adapted(settings), self.grid)


def examine(
    slide: Slide,
    surveyed: Survey,
    settings: Settings,
    annotations: Sequence[Annotation] = (),
    threads: int = 1,
    to_segment: bool = True,
) -> Examination:
    """Samples the tissue.

    Args:
        slide: It is not kept.
        surveyed: Its survey. Exclusions and damage are marked on that map.
        settings: What annotations do.
        annotations: What the user drew.
        threads: How many patches are read at once.
        to_segment: Whether to measure its compression, which only segmentation needs.
    """
    grid, squares, drawn = slide.grid, surveyed.squares, list(annotations)
    area = sampled = AnalysedArea(squares, grid, drawn, settings.slide)
    if area.region_map.restricted:  # A nucleus must measure the same whatever is drawn round it.
        labelling = settings.slide.model_copy(update={"regions": "label"})
        sampled = AnalysedArea(squares.copy(), grid, drawn, labelling)
        sampled.mark_excluded()
    area.mark_excluded()
    samples = sample_tissue(slide, sampled, threads)
    quality = compression_quality(slide, sample_boxes(sampled)) if to_segment else None
    area.mark_damaged(slide.damaged)
    return Examination(grid, surveyed.glass, surveyed.stain_type, area, samples, quality)
