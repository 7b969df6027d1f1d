"""Marked nuclei, with all that a model may read of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nucleiflow.cell_types.model import Colour
from nucleiflow.cohort.study.labels import folded_patient
from nucleiflow.cohort.study.record import patient_column
from nucleiflow.errors import InputError
from nucleiflow.segmentation import TypeHead
from nucleiflow.settings.study import StudySettings
from nucleiflow.training.cell_types.linking import Ledger

# Those that scanners, magnification and the strength of stain move least (docs/scanners.md).
COLUMNS = (
    "area_um2", "circularity", "solidity", "major_axis_um", "minor_axis_um", "aspect_ratio", "eccentricity",
    "elliptical_deviation", "harmonic_3", "harmonic_4",
    "haematoxylin_mean_normalised", "haematoxylin_sd_normalised", "eosin_mean_normalised",
    "eosin_p25_normalised", "gradient_mean_normalised", "glcm_fine_contrast_normalised",
    "glcm_fine_homogeneity_normalised", "glcm_fine_entropy_normalised",
    "haematoxylin_skewness", "glcm_fine_correlation", "glcm_coarse_correlation", "chromatin_fraction",
    "ring_area_um2", "nearest_neighbour_um", "near_neighbours", "local_density_per_mm2",
)  # fmt: skip


class Examples(NamedTuple):
    table: pd.DataFrame
    """A row for each nucleus: `type`, `slide`, `patient` (which may be empty), x_px, y_px and `COLUMNS`."""
    appearance: np.ndarray
    network: str
    """The digest of the network behind `appearance`, or empty."""
    head: TypeHead | None
    """That network's own classifier, if its file is at hand."""
    colours: dict[str, Colour]
    """Those that the marks give their types."""
    ledger: Ledger
    unit: str = "slide"
    """What messages call one."""
    stain_type: str = "he"

    def without_appearance(self) -> "Examples":
        """With the table's columns alone."""
        return self._replace(appearance=self.appearance[:, :0], network="", head=None)


class Part(NamedTuple):
    """The examples of one slide."""

    table: pd.DataFrame
    appearance: np.ndarray


def part_of(
    nuclei: pd.DataFrame, appearance: np.ndarray, types: Mapping[int, str], slide: str, patient: str
) -> Part:
    """Picks out the marked nuclei.

    Args:
        nuclei: Some of a slide's table.
        appearance: Of the same nuclei.
        types: Of those that are marked, by row.
        slide: Its name.
        patient: Its patient, or empty.
    """
    rows = list(types)
    table = nuclei.iloc[rows].filter(["x_px", "y_px", *COLUMNS]).astype(float)
    return Part(table.assign(type=list(types.values()), slide=slide, patient=patient), appearance[rows])


def joined(parts: Sequence[Part]) -> Part:
    """`parts` one after another, with the columns that all have: older results lack some."""
    table = pd.concat([part.table for part in parts], join="inner", ignore_index=True)
    return Part(table, np.concatenate([part.appearance for part in parts]))


def one_stain(examples: Mapping[str, str]) -> str:
    """The only key of `examples`, which names a slide or field for each stain. More is an error."""
    if len(examples) > 1:
        which = ", and ".join(f"{name} is {stain_type}" for stain_type, name in examples.items())
        raise InputError(f"A model of types serves one stain, but {which}. Train one for each.")
    return next(iter(examples), "he")


def patient_in(columns: Mapping[str, str], study: StudySettings) -> str:
    """The patient in the `columns` of a sheet's or an index's row, as the `study` knows them; or empty."""
    return folded_patient(columns.get(patient_column(study, columns) or "", ""))
