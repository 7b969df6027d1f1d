"""What the per-slide files hold."""

from pydantic import field_validator

from nucleiflow.features.catalogue import MEASUREMENTS
from nucleiflow.settings.section import Section


class OutputSettings(Section):
    qupath_measurements: tuple[str, ...] = (
        "area_um2",
        "circularity",
        "eccentricity",
        "solidity",
        "haematoxylin_mean_od",
        "eosin_mean_od",
        "nearest_neighbour_um",
        "agreement",
    )
    """The columns that each detection in nuclei.geojson.gz carries, besides `nucleus_id`."""

    @field_validator("qupath_measurements")
    @classmethod
    def _are_numeric_columns(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in MEASUREMENTS:
                raise ValueError(f"{name!r} is not a numeric column of nuclei.csv; see docs/features.md")
        return names
