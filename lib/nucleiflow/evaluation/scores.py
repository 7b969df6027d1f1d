"""How well found nuclei match labelled ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

MATCHING_IOU = 0.5


class Scores(NamedTuple):
    """The scores of one field, or their means. A match is a pair of nuclei with an IoU over MATCHING_IOU."""

    dice: float
    aji: float
    """The aggregated Jaccard index (Kumar et al. 2017)."""
    pq: float
    """Panoptic quality (Kirillov et al. 2019): F1 times the mean IoU of the matches."""
    f1: float
    count_error: float
    """Found over labelled, less one."""
    area_bias: float
    """The median of found over labelled area among the matches, less one."""
    accuracy: float
    """(TP - FN - FP) / TP (Edulapuram et al. 2017). It can be negative."""


class Overlaps(NamedTuple):
    """Areas in pixels, and each pair of a labelled and a found nucleus that share some."""

    true_areas: np.ndarray
    found_areas: np.ndarray
    rows: np.ndarray  # into true_areas
    columns: np.ndarray  # into found_areas
    shared: np.ndarray
    unions: np.ndarray


def overlaps(truth: np.ndarray, found: np.ndarray) -> Overlaps:
    """How the label image `found` lies on `truth`."""
    table = _contingency_table(truth.ravel(), found.ravel())
    true_areas, found_areas, pairs = table.sum(1)[1:], table.sum(0)[1:], table[1:, 1:].tocoo()
    rows, columns, shared = pairs.row, pairs.col, pairs.data
    unions = true_areas[rows] + found_areas[columns] - shared
    return Overlaps(true_areas, found_areas, rows, columns, shared, unions)


def score(truth: np.ndarray, found: np.ndarray) -> Scores:
    """Scores the label image `found` against `truth`. An undefined score, as where both are empty, is NaN."""
    true_areas, found_areas, rows, columns, shared, unions = overlaps(truth, found)
    iou = shared / unions

    by_iou = np.argsort(-iou, kind="stable")
    best = by_iou[np.unique(rows[by_iou], return_index=True)[1]]
    unpaired = np.delete(true_areas, rows[best]).sum() + np.delete(found_areas, columns[best]).sum()

    matches = iou > MATCHING_IOU
    hits, count = matches.sum(), len(true_areas) + len(found_areas)
    ratios = found_areas[columns[matches]] / true_areas[rows[matches]]
    return Scores(
        dice=ratio(2 * shared.sum(), true_areas.sum() + found_areas.sum()),
        aji=ratio(shared[best].sum(), unions[best].sum() + unpaired),
        pq=ratio(2 * iou[matches].sum(), count),
        f1=ratio(2 * hits, count),
        count_error=ratio(len(found_areas), len(true_areas)) - 1,
        area_bias=float(np.median(ratios)) - 1 if hits else np.nan,
        accuracy=ratio(3 * hits - count, hits),
    )


def mean_scores(scores: Sequence[Scores]) -> Scores:
    """The mean of the fields' `scores`, each over the fields where it is defined."""
    return Scores(*np.ma.masked_invalid(np.array(scores)).mean(0).filled(np.nan).tolist())


def _contingency_table(truth: np.ndarray, found: np.ndarray) -> csr_array:
    """The pixels that each pair of ids share. Ids are renumbered without gaps, and the background is 0.

    It adds up runs of pixels, which is much quicker than scikit-image's count of each one.
    """
    starts = np.flatnonzero(np.r_[True, (truth[1:] != truth[:-1]) | (found[1:] != found[:-1])])
    rows, columns = (np.unique(np.r_[0, ids[starts]], return_inverse=True)[1][1:] for ids in (truth, found))
    return csr_array((np.diff(starts, append=len(truth)).astype(float), (rows, columns)))


def ratio(top: float, bottom: float) -> float:
    """`top` over `bottom`, or NaN if that is 0."""
    return float(top / bottom) if bottom else np.nan
