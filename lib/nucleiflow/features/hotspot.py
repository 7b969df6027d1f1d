"""The round window with the highest share of positive nuclei."""

import math
from typing import NamedTuple

import numpy as np

STEPS_PER_DIAMETER = 10


class Hotspot(NamedTuple):
    """Of two that are as positive, the one with more nuclei is the hotter."""

    share: float
    nuclei: int
    x_um: float
    y_um: float


class HotspotSearch:
    """Takes nuclei from the top of a slide down, and holds only those of the last diameter.

    Windows are centred on a square grid that starts at the slide's corner, and their counts are exact.

    Args:
        diameter_um: That of a window.
        min_nuclei: A window with fewer does not count.
    """

    def __init__(self, diameter_um: float, min_nuclei: int) -> None:
        self._step_um, self._min_nuclei = diameter_um / STEPS_PER_DIAMETER, min_nuclei
        self._held = np.empty((3, 0))  # x and y in steps, and positivity
        self._row = 0  # the first of the grid that is still to be searched
        self._best: Hotspot | None = None

    def add(self, x_um: np.ndarray, y_um: np.ndarray, is_positive: np.ndarray) -> None:
        """Takes the next nuclei at `x_um` and `y_um`, which must not fall, and whether each `is_positive`."""
        self._held = np.hstack([self._held, [x_um / self._step_um, y_um / self._step_um, is_positive]])
        if len(y_um):
            self._search(until=self._held[1, -1] - STEPS_PER_DIAMETER / 2)

    def hottest(self) -> Hotspot | None:
        """Ends the search. None if no window holds enough nuclei."""
        self._search(until=math.inf)
        return self._best

    def _search(self, until: float) -> None:
        radius = STEPS_PER_DIAMETER / 2
        while self._held.shape[1] >= self._min_nuclei:
            # Rows above this one do not reach enough nuclei.
            self._row = max(self._row, math.ceil(self._held[1, self._min_nuclei - 1] - radius))
            self._held = self._held[:, self._held[1].searchsorted(self._row - radius) :]
            if self._row >= until:
                return
            self._search_row(*self._held[:, : self._held[1].searchsorted(self._row + radius, "right")])
            self._row += 1

    def _search_row(self, x: np.ndarray, y: np.ndarray, is_positive: np.ndarray) -> None:
        """Each nucleus lies in a run of the row's windows, so running sums count them all."""
        reach = np.sqrt(np.maximum((STEPS_PER_DIAMETER / 2) ** 2 - (y - self._row) ** 2, 0))
        first, stop = np.ceil(x - reach).clip(0).astype(int), np.floor(x + reach).astype(int) + 1
        width = stop.max(initial=1) + 1
        nuclei, positive = (
            (np.bincount(first, weights, width) - np.bincount(stop, weights, width)).cumsum()
            for weights in (None, is_positive)
        )
        shares = np.where(nuclei >= self._min_nuclei, positive / np.maximum(nuclei, 1), -1)
        at = int((nuclei * (shares == shares.max())).argmax())
        found = Hotspot(float(shares[at]), int(nuclei[at]), at * self._step_um, self._row * self._step_um)
        if found.share >= 0 and (not self._best or found[:2] > self._best[:2]):
            self._best = found
