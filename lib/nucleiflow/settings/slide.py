"""How slides are read, and what counts as tissue."""

from typing import Annotated, Literal

from pydantic import Field

from nucleiflow.settings.section import Affects, Section


class SlideSettings(Section):
    damaged_areas: Literal["fail", "skip"] = "fail"
    """A corrupt tile or a cut-off file fails the slide. `skip` leaves that area out and records it."""
    tissue_threshold: float = Field(0.007, gt=0, le=0.5)
    """The least stain that counts as tissue: green optical density above the mean of red and blue."""
    tissue_gap_um: float = Field(150, ge=0, le=300)
    """Holes in tissue up to about this wide, such as fat cells and small lumina, count as tissue."""
    exclude_ink: bool = True
    """Leave out marker ink, and the tissue under it."""
    focus_threshold: float = Field(0.12, ge=0, le=1)
    """Areas whose sharpness is below this are flagged as out of focus. 0 flags none."""
    regions: Literal["restrict", "exclude", "label"] = "restrict"
    """What annotations do: analyse only inside them, only outside them, or everywhere."""
    excluded_classes: tuple[str, ...] = ("ignore", "exclude", "excluded", "artefact", "artifact")
    """Regions of these classes (or names, if unclassified) are always left out, in any letter case."""
    keep_tiles: Annotated[bool, Affects("merge", numbers=False)] = False
    """Write tiles.ome.zarr for napari: the tissue as a pyramid, with the nuclei as a label image."""
