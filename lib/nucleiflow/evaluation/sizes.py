"""Whether nuclei of each size are found whole, and whether their spread of areas is kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nucleiflow.evaluation.scores import MATCHING_IOU, overlaps, ratio

# Each holds the areas above its first limit, up to its second.
SIZES_UM2 = {"up to 25": (0, 25), "25 to 50": (25, 50), "50 to 100": (50, 100), "over 100": (100, np.inf)}
PIECE_INSIDE = 0.5  # A piece of a nucleus has more than this share of itself inside it,
PIECE_COVERS = 0.15  # and covers at least this share of it.


class Fates(NamedTuple):
    """What became of each labelled nucleus of one field."""

    area_um2: np.ndarray
    area_ratio: np.ndarray
    """Its match's area over its own. NaN if it has no match."""
    is_split: np.ndarray
    """Two or more found nuclei are pieces of it."""
    area_sd_ratio: float
    """The field's standard deviation of found areas, over that of labelled ones."""


class SizeScores(NamedTuple):
    """Of the labelled nuclei of one size."""

    nuclei: int
    recall: float
    split: float
    area_bias: float
    """The median of found over labelled area among the matches, less one."""


def fates(truth: np.ndarray, found: np.ndarray, mpp: float) -> Fates:
    """Follows the nuclei of the label image `truth` into `found`. Both have pixels of `mpp` micrometres."""
    true_areas, found_areas, rows, columns, shared, unions = overlaps(truth, found)
    is_piece = (shared > PIECE_INSIDE * found_areas[columns]) & (shared >= PIECE_COVERS * true_areas[rows])
    matches, area_ratio = shared > MATCHING_IOU * unions, np.full(len(true_areas), np.nan)
    area_ratio[rows[matches]] = found_areas[columns[matches]] / true_areas[rows[matches]]
    has_spread = min(len(true_areas), len(found_areas)) > 1
    return Fates(
        true_areas * mpp**2,
        area_ratio,
        np.bincount(rows[is_piece], minlength=len(true_areas)) > 1,
        ratio(found_areas.std(ddof=1), true_areas.std(ddof=1)) if has_spread else np.nan,
    )


def scores_by_size(fields: Sequence[Fates]) -> dict[str, SizeScores]:
    """For each of `SIZES_UM2`, over the nuclei of all `fields` together."""
    areas_um2, area_ratios, is_split = (np.concatenate(part) for part in [*zip(*fields, strict=True)][:3])
    scores = {}
    for name, (low, high) in SIZES_UM2.items():
        among = (areas_um2 > low) & (areas_um2 <= high)
        count, matched = int(among.sum()), area_ratios[among & ~np.isnan(area_ratios)]
        scores[name] = SizeScores(
            count, ratio(len(matched), count), ratio(is_split[among].sum(), count), _median(matched) - 1
        )
    return scores


def median_area_sd_ratio(fields: Sequence[Fates]) -> float:
    """The median `area_sd_ratio` of the `fields` that have one."""
    ratios = np.array([field.area_sd_ratio for field in fields])
    return _median(ratios[~np.isnan(ratios)])


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else np.nan
