"""Two groups of patients in one measure: a rank test, and the effect size that goes with it."""

from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

ALPHA = 0.05


class Contrast(NamedTuple):
    """Of group b against group a."""

    effect: float
    """The Hodges-Lehmann shift: the median of b less a over all pairs of patients, in the measure's unit."""
    effect_low: float
    effect_high: float
    confidence: float
    """Of that interval: 0.95, or as much as so few patients allow."""
    cliffs_delta: float
    """The share of pairs in which b is the higher, less the share in which a is."""
    p_value: float
    """Of the two-sided Mann-Whitney test."""


def contrast(a: np.ndarray, b: np.ndarray) -> Contrast:
    """Compares two groups' values, `a` and `b`. Each has at least one, and none is NaN."""
    test, differences = mannwhitneyu(b, a), np.subtract.outer(b, a).ravel()
    beyond, confidence = _beyond_interval(len(a), len(b))
    differences.sort()
    return Contrast(
        effect=float(differences[[(len(differences) - 1) // 2, len(differences) // 2]].mean()),
        effect_low=float(differences[beyond]),
        effect_high=float(differences[-1 - beyond]),
        confidence=confidence,
        cliffs_delta=float(2 * test.statistic / len(differences) - 1),
        p_value=float(np.nan_to_num(test.pvalue, nan=1)),  # NaN if every value is the same.
    )


@cache
def _beyond_interval(n_a: int, n_b: int) -> tuple[int, float]:
    """How many differences lie beyond each end of the interval of shifts that the test accepts."""

    def p_value(wins: int) -> float:
        """For groups without ties, in which b is the higher in that many pairs."""
        places = np.arange(n_b)
        b = np.clip(wins - n_a * places, 0, n_a) - 0.5 + places / (4 * n_b)
        return float(mannwhitneyu(b, np.arange(n_a)).pvalue)

    rejected = bisect_right(range(n_a * n_b // 2 + 1), ALPHA, key=p_value)
    return max(rejected - 1, 0), 1 - max(ALPHA, p_value(0))
