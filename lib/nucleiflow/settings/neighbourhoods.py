"""How nuclei lie among one another."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator, model_validator

from nucleiflow.settings.section import Names, Section


class NeighbourhoodSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A type may be named 1.

    enabled: bool = False
    """Measure neighbourhoods from each slide's published table. No change in this group reruns a slide."""
    radii_um: tuple[Annotated[int, Field(ge=5, le=250)], ...] = Field(
        (20, 50, 100), min_length=1, max_length=8
    )
    """Where the mix of types and Ripley's L are measured. Enrichment is measured at the smallest."""
    bands_um: tuple[Annotated[int, Field(ge=16, le=2000)], ...] = Field(
        (50, 100, 250), min_length=1, max_length=8
    )
    """Where the bands of infiltration end, both inside and outside a region's edge."""
    lymphocytes: Names = ("lymphocyte",)
    """The cell types that count as lymphocytes."""
    epithelial: Names = ("epithelial",)
    """The cell types that count as epithelial."""
    aggregate_per_mm2: float = Field(4000, ge=500, le=50_000)
    """The least density of lymphocytes within a lymphoid aggregate."""
    aggregate_lymphocytes: int = Field(50, ge=5)
    """The fewest lymphocytes that make an aggregate."""

    @model_validator(mode="before")
    @classmethod
    def _is_a_group(cls, values: Any) -> Any:
        if isinstance(values, bool | str):
            raise ValueError("this is a group of settings; did you mean neighbourhoods.enabled?")
        return values

    @field_validator("radii_um", "bands_um", mode="before")
    @classmethod
    def _from_one_value(cls, values: Any) -> Any:
        return str(values).split(",") if isinstance(values, str | int | float) else values

    @field_validator("radii_um", "bands_um")
    @classmethod
    def _ascending(cls, distances: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(distances)))
