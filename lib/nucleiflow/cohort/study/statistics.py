"""Two groups of patients in one measure: a rank test, and the effect size that goes with it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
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
    return contrasts([(a, b)])[0]


def contrasts(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Contrast]:
    """The same for many `pairs`. Those that SciPy would test by the same method share one call."""
    alike, found = defaultdict(list), {}
    for place, (a, b) in enumerate(pairs):
        has_ties = len({*a.tolist(), *b.tolist()}) < len(a) + len(b)
        alike[len(a), len(b), has_ties].append(place)
    for places in alike.values():
        all_a, all_b = zip(*(pairs[place] for place in places), strict=True)
        for place, wins, p_value in zip(places, *mannwhitneyu(all_b, all_a, axis=1), strict=True):
            a, b = pairs[place]
            found[place] = _with_effect(a, b, wins, p_value)
    return [found[place] for place in range(len(pairs))]


def _with_effect(a: np.ndarray, b: np.ndarray, wins: float, p_value: float) -> Contrast:
    differences = np.sort(np.subtract.outer(b, a), axis=None)
    count, (beyond, confidence) = len(differences), _beyond_interval(len(a), len(b))
    return Contrast(
        effect=float(differences[(count - 1) // 2] + differences[count // 2]) / 2,
        effect_low=float(differences[beyond]),
        effect_high=float(differences[-1 - beyond]),
        confidence=confidence,
        cliffs_delta=float(2 * wins / count - 1),
        p_value=1.0 if np.isnan(p_value) else float(p_value),  # NaN if every value is the same.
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
