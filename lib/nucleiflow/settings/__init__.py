"""Every setting, with its unit, default and meaning. Importing this loads no numerical library."""

from typing import Literal

from pydantic import Field

from nucleiflow.settings.outputs import OutputSettings
from nucleiflow.settings.report import ReportSettings
from nucleiflow.settings.roi import RoiSettings
from nucleiflow.settings.run import RunSettings
from nucleiflow.settings.section import Section
from nucleiflow.settings.segmentation import Recipe, SegmentationSettings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.settings.tissue_classes import TissueClassSettings


class Settings(Section):
    method: Literal["hybrid", "classical"] = "hybrid"
    """`hybrid` adds a small network's votes to the ensemble; `classical` uses no training data."""
    tile_px: int = Field(1536, ge=128, le=8192)
    """The side of a tile, in analysis pixels. It changes speed and memory, not results."""
    mpp: float | None = Field(None, gt=0)
    """Micrometres per pixel for slides whose own pixel size is absent or implausible."""
    slide: SlideSettings = SlideSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    outputs: OutputSettings = OutputSettings()
    roi: RoiSettings = RoiSettings()
    tissue_classes: TissueClassSettings = TissueClassSettings()
    report: ReportSettings = ReportSettings()
    run: RunSettings = RunSettings()

    @property
    def recipe(self) -> Recipe:
        """The chosen method's recipe. The other one affects no result."""
        return self.segmentation.hybrid if self.method == "hybrid" else self.segmentation.classical
