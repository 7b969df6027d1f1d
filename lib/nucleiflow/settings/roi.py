"""Whose pixels the ROI archive keeps."""

from typing import Literal

from pydantic import Field

from nucleiflow.settings.section import Section


class RoiSettings(Section):
    keep: Literal["sample", "all", "regions", "none"] = "sample"
    """Whose pixels rois.nfroi keeps, besides every outline: a `sample` of nuclei with the outliers; that and
    `all` nuclei; that and the annotated `regions`; or `none`."""
    sample_size: int = Field(100, ge=0, le=10_000)
    """How many nuclei are drawn at random."""
    outliers: int = Field(6, ge=0, le=1000)
    """How many of each kind of outlier are kept: largest, smallest, least round, darkest and so on."""
    context_um: float = Field(2.0, ge=0, le=20)
    """The margin kept round the box of a sampled nucleus or an outlier."""
    seed: int = Field(0, ge=0)
    """Another seed draws another sample."""
