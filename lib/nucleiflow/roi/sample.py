"""Chooses a random sample of nuclei and the outliers, from batches that stream past."""

from collections.abc import Mapping

import numpy as np

from nucleiflow.core.grid import Box

# Why a nucleus is kept: the column, and the sign that puts the most extreme value first.
OUTLIERS = {
    "largest": ("area_um2", -1),
    "smallest": ("area_um2", 1),
    "least round": ("circularity", 1),
    "least solid": ("solidity", 1),
    "darkest": ("haematoxylin_mean_od", -1),
    "palest": ("haematoxylin_mean_od", 1),
    "least agreed": ("agreement", 1),
}


class Sampler:
    """The choice does not depend on how the nuclei are batched. Ties go to the earlier nucleus.

    Args:
        sample_size: How many to choose at random.
        outliers: How many to choose for each reason in `OUTLIERS`.
        seed: Of the random choice.
    """

    def __init__(self, sample_size: int, outliers: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._quotas = dict.fromkeys(OUTLIERS, outliers) | {"sample": sample_size}
        self._leaders: dict[str, list[tuple[float, int, Box]]] = {reason: [] for reason in self._quotas}

    def add(self, ids: np.ndarray, boxes: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """Considers the next nuclei: their `ids`, level-0 `boxes`, and features as `columns` by name."""
        scores = {
            reason: sign * columns[name] for reason, (name, sign) in OUTLIERS.items() if name in columns
        }
        for reason, score in (scores | {"sample": self._random.random(len(ids))}).items():
            leaders, quota = self._leaders[reason], self._quotas[reason]
            rivals = np.flatnonzero(score < (leaders[-1][0] if len(leaders) == quota > 0 else np.inf))
            best = rivals[np.argsort(score[rivals], kind="stable")[:quota]]
            leaders += [(float(score[row]), int(ids[row]), Box(*boxes[row].tolist())) for row in best]
            leaders[:] = sorted(leaders)[:quota]

    def chosen(self) -> dict[int, tuple[str, Box]]:
        """By id: outliers from the most extreme on, then the sample in random order."""
        chosen: dict[int, tuple[str, Box]] = {}
        for reason, leaders in self._leaders.items():
            for _, nucleus_id, box in leaders:
                chosen.setdefault(nucleus_id, (reason, box))
        return chosen
