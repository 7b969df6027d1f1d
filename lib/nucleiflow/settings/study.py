"""Patients and groups."""

from pathlib import Path

from pydantic import ConfigDict

from nucleiflow.settings.section import Names, Section


class StudySettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A column may be named 2024.

    patient_column: str | None = None
    """The sample sheet's column that names each slide's patient. By default `patient` or `patient_id`.
    With `slide`, each slide is a patient."""
    cores: Path | None = None
    """A table of `slide`, `core` and `patient`, for tissue microarrays whose cores are named regions."""
    region_classes: Names = ()
    """Count only the regions of these classes in regions.csv, patients.csv and comparisons.csv."""
    by_region_class: bool = False
    """Give each patient a row for each class of region, and compare the groups within each class."""
    separate_by: Names = ()
    """The sheet's columns, such as `timepoint`, in which slides must agree to be pooled or compared. That
    always holds for `stain`, `marker` and `antibody`."""
    compare: Names = ()
    """The sheet's columns whose groups are compared. By default, each that makes a few groups."""
    figures: Names = ()
    """The columns of patients.csv that get a figure. By default, the main measures."""

    @property
    def wants_regions(self) -> bool:
        """Whether patients are made of regions, and not of whole slides."""
        return bool(self.region_classes or self.by_region_class or self.cores)
