"""How often each value occurs. Values are rounded, so that takes little memory for any number of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Tally(NamedTuple):
    """Tallies add up exactly, so a patient's median is that of all its slides' nuclei."""

    steps: np.ndarray = np.empty(0, np.int64)
    """The distinct values, ascending, in units of their last decimal."""
    counts: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of(cls, values: np.ndarray, decimals: int) -> "Tally":
        """Of the `values` that are not NaN, which have been rounded to `decimals`."""
        steps = np.rint(values[~np.isnan(values)].astype(np.float64) * 10**decimals)
        return cls(*np.unique(steps.astype(np.int64), return_counts=True))

    def merged(self, other: "Tally") -> "Tally":
        """This tally and the `other` together."""
        if not len(self.steps):
            return other
        steps, counts = map(np.concatenate, zip(self, other, strict=True))
        order = steps.argsort(kind="stable")  # It merges the two sorted runs.
        steps = steps[order]
        starts = np.flatnonzero(np.append(True, steps[1:] != steps[:-1]))
        return Tally(steps[starts], np.add.reduceat(counts[order], starts))

    def statistics(self, decimals: int, names: Sequence[str]) -> dict[str, float | None]:
        """Those with these `names`, for values of `decimals`. Quantiles are interpolated as NumPy's are."""
        found = {}
        if total := self.counts.sum():
            values, ranks = self.steps / 10**decimals, (total - 1) * np.array([0.25, 0.5, 0.75, 0.9])
            below, above = values[self.counts.cumsum().searchsorted([ranks // 1, np.ceil(ranks)], "right")]
            lower, median, upper, p90 = below + ranks % 1 * (above - below)
            mean = (values * self.counts).sum() / total
            found = {"median": median, "mean": mean, "iqr": upper - lower, "p90": p90}
            if total > 1:
                found["sd"] = np.sqrt(((values - mean) ** 2 * self.counts).sum() / (total - 1))
                found |= {"cv": found["sd"] / mean} if mean else {}
        return {name: round(float(found[name]), decimals + 1) if name in found else None for name in names}
