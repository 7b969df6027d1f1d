"""Where the lymphocytes are: in epithelium, in stroma and in aggregates."""

import cv2
import numpy as np
from scipy import sparse

from nucleiflow.core.kernel import kernel
from nucleiflow.spatial.domain import Domain, Terms
from nucleiflow.spatial.pattern import Pattern
from nucleiflow.spatial.search import Index, near
from nucleiflow.tissue.squares import SQUARE_MM2, SQUARE_UM, squares_at

VOTE_UM = 20.0
AGGREGATE_SQUARES = 4  # the radius of the disc in which the density is taken


def describe_compartments(
    pattern: Pattern, domain: Domain, is_lymphocyte: np.ndarray, is_epithelial: np.ndarray
) -> Terms:
    """Sums for each scope of the `domain`. `is_lymphocyte` and `is_epithelial` pick nuclei of the `pattern`.

    A place is epithelium if the nuclei within VOTE_UM, lymphocytes apart, are mostly epithelial. One rule
    places both the lymphocytes and the squares, so an edge takes from the count and the area alike.
    """
    ballots = np.where(is_lymphocyte, 0.0, np.where(is_epithelial, 1.0, -1.0)) * pattern.usable

    def in_epithelium(places_um: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return domain.tally(regions[_votes(pattern.index, ballots, np.ascontiguousarray(places_um)) > 0])

    counted = is_lymphocyte & pattern.usable
    regions = pattern.regions[counted]
    count = in_epithelium(pattern.index.points_um[counted], regions)
    area_mm2 = sum(in_epithelium(*squares) for squares in domain.centres()) * SQUARE_MM2
    in_epithelium_terms = np.array([count, area_mm2])
    return {
        "ratio:epithelium_percent": np.array([100 * area_mm2, domain.area_mm2]),
        "ratio:lymphocytes_per_mm2_in_epithelium": in_epithelium_terms,
        "ratio:lymphocytes_per_mm2_in_stroma": [domain.tally(regions), domain.area_mm2] - in_epithelium_terms,
    }


def describe_aggregates(
    pattern: Pattern, domain: Domain, is_lymphocyte: np.ndarray, least_per_mm2: float, least_count: int
) -> tuple[np.ndarray, Terms]:
    """The aggregate of each nucleus of the `pattern`, from 1 or else 0, and sums for the `domain`'s scopes.

    Args:
        pattern, domain: The nuclei, and where they could be seen.
        is_lymphocyte: For each nucleus.
        least_per_mm2: An aggregate is a patch with this density of lymphocytes over the part of a disc that
            is inside the domain.
        least_count: It holds at least so many. It belongs to the region that has most of them.
    """
    counted, points_um = is_lymphocyte & pattern.usable, pattern.index.points_um
    is_dense = _is_dense(points_um[counted], domain.inside, least_per_mm2)
    patches, patch_map = cv2.connectedComponents(is_dense.view(np.uint8))
    patch = squares_at(patch_map, points_um)
    is_kept = np.bincount(patch[counted], minlength=patches) >= least_count
    is_kept[0] = False
    ids = (is_kept.cumsum() * is_kept)[patch]

    members = counted & (ids > 0)
    shape = is_kept.sum(), domain.scopes
    by_region = sparse.csr_array(
        (np.ones(members.sum()), (ids[members] - 1, pattern.regions[members])), shape
    )
    count = domain.tally(by_region.argmax(axis=1) if members.any() else np.empty(0, int))
    area_mm2 = domain.tally(domain.owners[is_dense][is_kept[patch_map[is_dense]]]) * SQUARE_MM2
    return ids, {
        "count:aggregates": count[None],
        "ratio:aggregates_per_mm2": np.array([count, domain.area_mm2]),
        "ratio:aggregate_area_percent": np.array([100 * area_mm2, domain.area_mm2]),
        "ratio:aggregated_lymphocytes_percent": np.array(
            [100 * domain.tally(pattern.regions[members]), domain.tally(pattern.regions[counted])]
        ),
    }


def _is_dense(points_um: np.ndarray, inside: np.ndarray, least_per_mm2: float) -> np.ndarray:
    counts = np.zeros(inside.shape, np.uint8)
    columns, rows = (points_um // SQUARE_UM).astype(int).clip(0, np.subtract(inside.shape[::-1], 1)).T
    np.add.at(counts, (rows, columns), np.uint8(1))
    offsets = np.arange(-AGGREGATE_SQUARES, AGGREGATE_SQUARES + 1)
    disc = (np.hypot(offsets[:, None], offsets) <= AGGREGATE_SQUARES).astype(np.float32)
    in_disc, squares_in_disc = (
        cv2.filter2D(each, -1, disc, borderType=cv2.BORDER_CONSTANT)
        for each in (counts, inside.view(np.uint8))
    )
    return inside & (in_disc >= squares_in_disc * np.float32(least_per_mm2 * SQUARE_MM2))


@kernel
def _votes(index: Index, ballots: np.ndarray, places_um: np.ndarray) -> np.ndarray:
    """At float64 (n, 2) `places_um`, the sum of the `ballots` of the `index`. The nearer weigh more."""
    found, squared = np.empty(len(ballots) + 1, np.int64), np.empty(len(ballots) + 1)
    votes = np.zeros(len(places_um))
    for i in range(len(places_um)):
        for k in range(near(index, places_um[i, 0], places_um[i, 1], VOTE_UM, 0, found, squared)):
            votes[i] += ballots[found[k]] * (VOTE_UM**2 - squared[k])
    return votes
