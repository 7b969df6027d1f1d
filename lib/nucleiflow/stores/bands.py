"""The checkpointed nuclei, from the top of the slide down, a band of strips at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nucleiflow.core.masks import Masks
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.features.neighbours import nearest_neighbour_um, neighbour_features
from nucleiflow.features.outlines import Outlines, trace_outlines
from nucleiflow.stores.checkpoints import STRIP_UM, Checkpoints
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.discs import ground_of

BAND_NUCLEI = 16_000


class Band(NamedTuple):
    strips: range
    first_id: int


@dataclass(frozen=True)
class Nuclei:
    """In the order of their ids."""

    columns: dict[str, np.ndarray]
    masks: Masks
    outlines: Outlines
    appearance: np.ndarray


def plan_bands(strip_counts: dict[int, int]) -> list[Band]:
    """Bands follow from the nuclei in each strip (`strip_counts`), so no file depends on the tiles."""
    bands: list[Band] = []
    next_id = 1
    for strip, count in strip_counts.items():
        if bands and next_id + count - bands[-1].first_id <= BAND_NUCLEI:
            bands[-1] = bands[-1]._replace(strips=range(bands[-1].strips.start, strip + 1))
        else:
            bands.append(Band(range(strip, strip + 1), next_id))
        next_id += count
    return bands


def read_band(checkpoints: Checkpoints, band: Band, searched: AnalysedArea) -> Nuclei:
    """Reads a `band` of the `checkpoints` of a `searched` area. Adds ids, neighbours and outlines."""
    grid = searched.grid
    above = range(band.strips.start - 1, band.strips.start)
    below = range(band.strips.stop, band.strips.stop + 1)
    centroids_above = checkpoints.centroids_um(above)
    masks = checkpoints.masks(range(above.start, below.stop))
    records = checkpoints.records(band.strips)

    # A ring and the nucleus inside it can share a centroid, but not a box.
    boxes = masks.boxes[len(centroids_above) :][: len(records)]
    order = np.lexsort([*boxes.T, records["x_px"], records["y_px"]])
    records, indices = records.take(order), len(centroids_above) + order

    centroids = checkpoints.centroids_um(band.strips)[order]
    outsiders = checkpoints.outsiders_um(range(above.start, below.stop))
    others = np.vstack([centroids_above, checkpoints.centroids_um(below), outsiders])
    neighbours = neighbour_features(centroids, others, ground_of(searched.squares, grid, centroids, others))
    _look_farther(checkpoints, centroids, neighbours["nearest_neighbour_um"])
    columns = {
        "nucleus_id": band.first_id + np.arange(len(records)),
        **{name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()},
        **{name: COLUMNS[name].rounded(values) for name, values in neighbours.items()},
    }
    outlines = trace_outlines(masks, indices, (grid.height_px, grid.width_px))
    appearance = checkpoints.appearance(band.strips).reshape(len(order), -1)[order]
    return Nuclei(columns, masks.take(indices), outlines, appearance)


def _look_farther(checkpoints: Checkpoints, centroids_um: np.ndarray, nearest_um: np.ndarray) -> None:
    """Corrects `nearest_um` for the few nuclei whose nearest neighbour may lie strips away."""
    lonely = np.flatnonzero(~(nearest_um <= STRIP_UM))
    if not len(lonely):
        return
    own_strips = centroids_um[lonely, 1] // STRIP_UM
    for strip in sorted(checkpoints.strip_counts(), key=lambda strip: abs(strip - own_strips[0])):
        gap_um = (abs(strip - own_strips) - 1) * STRIP_UM
        rows = lonely[(gap_um > 0) & ~(nearest_um[lonely] <= gap_um)]
        if len(rows):
            found = nearest_neighbour_um(
                centroids_um[rows], checkpoints.centroids_um(range(strip, strip + 1))
            )
            nearest_um[rows] = np.fmin(nearest_um[rows], found)
