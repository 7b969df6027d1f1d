"""Tissue classes from a trained model."""

from pathlib import Path

from pydantic import Field

from nucleiflow.settings.section import Section


class Cleaning(Section):
    """What is done to one class in the map, in this order."""

    dilate_um: float = Field(0, ge=0, le=500)
    """Grow the class by this distance."""
    erode_um: float = Field(0, ge=0, le=500)
    """Shrink it by this distance. What it leaves goes to the nearest other class."""
    close_um: float = Field(0, ge=0, le=500)
    """Fill gaps in it that a disc of this radius cannot enter."""
    min_area_um2: float = Field(0, ge=0, le=100_000)
    """Give its smaller patches to the nearest other class."""


class TissueClassSettings(Section):
    model: Path | None = None
    """A file from `nucleiflow tissue train`. Without one, tissue is not classified."""
    clean: dict[str, Cleaning] = Field({})
    """For each class named: `dilate_um`, `erode_um`, `close_um` and `min_area_um2`."""
