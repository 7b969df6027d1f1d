"""Every setting, with its unit, default and meaning. Importing this loads no numerical library."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from nucleiflow.settings.cell_types import TypeSettings
from nucleiflow.settings.dab import DabSettings
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.settings.outputs import OutputSettings
from nucleiflow.settings.report import ReportSettings
from nucleiflow.settings.roi import RoiSettings
from nucleiflow.settings.run import RunSettings
from nucleiflow.settings.section import Affects, Section
from nucleiflow.settings.segmentation import Recipe, SegmentationSettings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.settings.study import StudySettings
from nucleiflow.settings.tissue_classes import TissueClassSettings


class Settings(Section):
    method: Annotated[Literal["hybrid", "classical"], Affects("inspect")] = "hybrid"
    """`hybrid` adds a small network's votes to the ensemble; `classical` uses no training data."""
    stain_type: Annotated[Literal["auto", "he", "hdab"], Affects("inspect")] = "auto"
    """`he` is haematoxylin and eosin, and `hdab` haematoxylin and DAB. `auto` decides for each slide."""
    tile_px: Annotated[int, Affects("segment", numbers=False)] = Field(2048, ge=128, le=8192)
    """The side of a tile, in analysis pixels. It sets speed and memory; only giant clumps may differ."""
    # It counts only for the slides that use it, as one of their inputs.
    mpp: Annotated[float | None, Affects(None)] = Field(None, gt=0)
    """Micrometres per pixel for slides whose own pixel size is absent or implausible."""
    slide: Annotated[SlideSettings, Affects("inspect")] = SlideSettings()
    segmentation: Annotated[SegmentationSettings, Affects("inspect")] = SegmentationSettings()
    outputs: Annotated[OutputSettings, Affects("merge", numbers=False)] = OutputSettings()
    roi: Annotated[RoiSettings, Affects("merge", numbers=False)] = RoiSettings()
    tissue_classes: Annotated[TissueClassSettings, Affects("classify")] = TissueClassSettings()
    types: Annotated[TypeSettings, Affects("merge")] = TypeSettings()
    neighbourhoods: Annotated[NeighbourhoodSettings, Affects(None)] = NeighbourhoodSettings()
    study: Annotated[StudySettings, Affects(None)] = StudySettings()
    dab: Annotated[DabSettings, Affects("merge")] = DabSettings()
    report: Annotated[ReportSettings, Affects(None)] = ReportSettings()
    run: Annotated[RunSettings, Affects(None)] = RunSettings()

    @field_validator("stain_type", mode="before")
    @classmethod
    def _in_any_spelling(cls, name: Any) -> Any:
        plain = "".join(filter(str.isalnum, str(name).lower()))
        return plain if plain in get_args(cls.model_fields["stain_type"].annotation) else name

    @property
    def recipe(self) -> Recipe:
        """The chosen method's recipe. The other one affects no result."""
        return self.segmentation.hybrid if self.method == "hybrid" else self.segmentation.classical
