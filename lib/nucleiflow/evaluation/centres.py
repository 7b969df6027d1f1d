"""Detection, scored by pairing the centres of found nuclei with labelled points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from nucleiflow.evaluation.scores import ratio

MATCHING_UM = 3.0
_STEPS = 1000  # to the radius: the solver is exact, and sure to end, only on whole numbers


class Detection(NamedTuple):
    """Counts of nuclei."""

    labelled: int
    found: int
    matched: int

    @property
    def precision(self) -> float:
        return ratio(self.matched, self.found)

    @property
    def recall(self) -> float:
        return ratio(self.matched, self.labelled)

    @property
    def f1(self) -> float:
        return ratio(2 * self.matched, self.labelled + self.found)


def pooled_detection(fields: Sequence[Detection]) -> Detection:
    """The counts of all `fields` together."""
    return Detection(*map(sum, zip(*fields, strict=True)))


def centres_px(labels: np.ndarray) -> np.ndarray:
    """(n, 2): the x and y of each centroid in `labels`, whose ids run from 1 to n."""
    rows, columns = np.nonzero(labels)
    ids = labels[rows, columns] - 1
    sums = np.column_stack([np.bincount(ids, columns), np.bincount(ids, rows)])
    return sums / np.bincount(ids)[:, None] + 0.5


def match_centres(
    labelled_um: np.ndarray, found_um: np.ndarray, radius_um: float = MATCHING_UM
) -> np.ndarray:
    """Pairs points one to one: as many as can be, and among those pairings the shortest.

    Args:
        labelled_um: (n, 2).
        found_um: (m, 2).
        radius_um: How far apart a pair may be.

    Returns:
        For each labelled point, the index of its found one, or -1.
    """
    count, found = len(labelled_um), len(found_um)
    near = KDTree(labelled_um).sparse_distance_matrix(KDTree(found_um), radius_um, output_type="ndarray")
    # Each point also has a stand-in of its own, which costs more than all true pairs together.
    own = np.arange(count)
    costs = np.r_[1 + np.rint(near["v"] / radius_um * _STEPS), np.full(count, (count + 1) * (_STEPS + 1))]
    graph = csr_array((costs, (np.r_[near["i"], own], np.r_[near["j"], found + own])), (count, found + count))
    partners = min_weight_full_bipartite_matching(graph)[1]
    return np.where(partners < found, partners, -1)
