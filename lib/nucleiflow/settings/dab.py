"""How the nuclei of H-DAB slides are scored."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from nucleiflow.settings.section import Section

Density = Annotated[float, Field(gt=0, le=3)]


class DabSettings(Section):
    thresholds_od: tuple[Density, Density, Density] = (0.2, 0.4, 0.6)
    """The mean DAB at which a nucleus is of grade 1, and so positive; of grade 2; and of grade 3."""
    hotspot_diameter_um: float = Field(500, ge=50, le=5000)
    """That of the round window in which the highest index is sought."""
    hotspot_min_nuclei: int = Field(500, ge=1)
    """A window with fewer scored nuclei is no hotspot."""
    region_classes: tuple[str, ...] = ()
    """A slide's scores count only nuclei in regions of these classes, in any letter case. Empty is all."""
    cell_types: tuple[str, ...] = ()
    """Scores count only nuclei of these types, from a `types.model` trained on H-DAB. Empty is all."""
    min_percent_in_nuclei: float = Field(50, ge=0, le=100)
    """A slide with less of its brown in nuclei gets no scores. 0 scores every slide."""

    @field_validator("thresholds_od", mode="before")
    @classmethod
    def _are_three(cls, thresholds: Any) -> Any:
        if not isinstance(thresholds, list | tuple) or len(thresholds) != 3:
            raise ValueError("give three numbers in brackets, as in [0.2, 0.4, 0.6]")
        return thresholds

    @field_validator("thresholds_od")
    @classmethod
    def _rise(cls, thresholds: tuple[float, ...]) -> tuple[float, ...]:
        if list(thresholds) != sorted(set(thresholds)):
            raise ValueError("each must be above the one before, as in [0.2, 0.4, 0.6]")
        return thresholds

    @field_validator("region_classes", "cell_types", mode="before")
    @classmethod
    def _may_be_one(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names
