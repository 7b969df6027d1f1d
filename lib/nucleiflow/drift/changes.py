"""Watches a series value by value, and starts afresh after each change."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nucleiflow.drift.snml import Autoregression

MIN_BASELINE = 8
MIN_RUN = 4  # values at the new level; fewer are outliers
MIN_SERIES = MIN_BASELINE + MIN_RUN
ALARM_NATS = 1.3  # beyond the cost of naming the place
_HORIZON = 32  # how long after a change it can still be noticed
_MEMORY, _STRETCH = 256, 512  # a long series is read a stretch at a time, with this much of its past
_MIN_STEP = 0.5  # in deviations
_MIN_BATCHES = 6  # to judge how much batches vary
_MIN_BATCH_STEP, _MIN_RANK_STEP = 3.5, 2.7  # in standard errors. Eight values below four reach 2.72.
_FAR, _WILD = 2.5, 4.0  # deviations at which a value is pulled in, and at which it is replaced


@dataclass(frozen=True)
class Change:
    """A lasting change of level."""

    began: int
    """The index of the first value at the new level."""
    noticed: int
    """The index of the value at which the evidence first sufficed."""
    before: float
    """The median since the change before."""
    after: float
    """The median up to the next change."""
    order: int
    """The autoregressive order that MDL chose for the values before."""

    def describe(self, subject: str) -> str:
        """A clause for a report, about the measure that `subject` names."""
        # Enough digits to tell the levels apart.
        gap = abs(self.after - self.before) or 1
        decimals = max(1 - math.floor(math.log10(gap)), 0)
        verb = "rose" if self.after > self.before else "fell"
        return f"{subject} {verb} from {self.before:,.{decimals}f} to {self.after:,.{decimals}f}"


def find_changes(values: np.ndarray, batches: np.ndarray | None = None) -> list[Change]:
    """The lasting changes of level in a series.

    Args:
        values: In order of time. NaN values are passed over.
        batches: Ascending numbers, equal for values that have no order among themselves. A change then
            begins with a batch, and is noticed at the end of one. By default each value is a batch.
    """
    all_batches = np.arange(len(values)) if batches is None else batches
    places = shuffled(values, all_batches)
    values, batches = np.asarray(values, float)[places], all_batches[places]
    if len(values) < MIN_SERIES or np.ptp(values) == 0:
        return []
    tamed = _without_outliers(values)
    alarms = _alarms(tamed, np.diff(batches, prepend=batches[0]) > 0)
    # An alarm is withdrawn when later values show that the level did not move after all.
    while alarms and (strengths := _strengths(values, tamed, batches, alarms)).min() < 1:
        del alarms[strengths.argmin()]
    levels = _levels(values, alarms)
    return [
        Change(
            int(all_batches.searchsorted(batches[began])),
            int(all_batches.searchsorted(batches[noticed], "right")) - 1,
            levels[i],
            levels[i + 1],
            order,
        )
        for i, (began, noticed, order) in enumerate(alarms)
    ]


def shuffled(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """The indices of the finite `values`, by their `batches`, and in a seeded random order within each.

    The values come out the same, however each batch's were given.
    """
    places = np.flatnonzero(np.isfinite(values))
    places = places[np.lexsort((values[places], batches[places]))]
    return places[np.lexsort((np.random.default_rng(0).random(len(places)), batches[places]))]


def _strengths(
    values: np.ndarray, tamed: np.ndarray, batches: np.ndarray, alarms: list[tuple[int, int, int]]
) -> np.ndarray:
    """Each alarm's step, over the least that counts."""
    steps, places = np.abs(np.diff(_levels(tamed, alarms))), [began for began, _, _ in alarms]
    # A mix of two kinds of tissue has chance runs of one kind, which move a median far more than the ranks.
    by_rank = [_rank_step(*pair) for pair in pairwise(np.split(values, places))]
    strengths = np.minimum(steps / _MIN_STEP, np.divide(by_rank, _MIN_RANK_STEP))
    starts, sizes = np.unique(batches, return_index=True, return_counts=True)[1:]
    medians = [
        np.median(tamed[start : start + size]) for start, size in zip(starts, sizes, strict=True) if size > 1
    ]
    if len(medians) < _MIN_BATCHES or not (deviation := np.median(np.abs(np.diff(medians))) / 0.954):
        return strengths
    # Slides that were stained together are alike, so one night may differ from the next without any drift.
    counts = np.array([len(set(period)) for period in np.split(batches, places)])
    errors = deviation * np.sqrt(1 / counts[1:] + 1 / counts[:-1])
    return np.minimum(strengths, steps / errors / _MIN_BATCH_STEP)


def _rank_step(before: np.ndarray, after: np.ndarray) -> float:
    """The Mann-Whitney statistic, in standard errors."""
    before, pairs = np.sort(before), len(before) * len(after)
    wins = (before.searchsorted(after, "left") + before.searchsorted(after, "right")).sum() / 2
    return float(abs(wins - pairs / 2) / math.sqrt(pairs * (len(before) + len(after) + 1) / 12))


def _levels(values: np.ndarray, alarms: list[tuple[int, int, int]]) -> list[float]:
    return [float(np.median(period)) for period in np.split(values, [began for began, _, _ in alarms])]


def _without_outliers(values: np.ndarray) -> np.ndarray:
    """In units of the noise, with stray values moved to their neighbours' median. Steps survive."""
    jumps = np.abs(np.diff(values))
    # Both estimate the noise's deviation. The mean is for series in which most jumps are 0.
    scaled = values / (np.median(jumps) / 0.954 or jumps.mean() / 1.128)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(scaled, MIN_RUN - 1, "reflect"), 2 * MIN_RUN - 1
    )
    local = np.median(windows, axis=1)
    excess = scaled - local
    return local + np.where(np.abs(excess) > _WILD, 0, excess.clip(-_FAR, _FAR))


def _alarms(values: np.ndarray, may_begin: np.ndarray) -> list[tuple[int, int, int]]:
    """(began, noticed, order) of each change, among the places where one `may_begin`."""
    alarms = []
    since, first = 0, MIN_BASELINE
    while first + MIN_RUN <= len(values):
        origin = max(since, first - _MEMORY)
        stretch = values[origin : first + _STRETCH + 2 * _HORIZON]
        model = Autoregression.fit(stretch - np.median(values[origin:first]))
        starts = np.arange(first - origin, len(stretch))
        place_nats = np.log(np.minimum(origin + starts, _MEMORY))[:, None]
        place_nats[~may_begin[origin + starts]] = np.inf
        alarm = _first_alarm(model.step_savings(starts, _HORIZON) - place_nats)
        if alarm is None or alarm[1] >= _STRETCH + _HORIZON:
            first += _STRETCH
            continue
        since = first + alarm[0]
        alarms.append((since, first + alarm[1], int(model.orders()[since - origin])))
        first = since + MIN_BASELINE
    return alarms


def _first_alarm(savings: np.ndarray) -> tuple[int, int] | None:
    """The rows at which the first change began and was noticed, given savings by start and age."""
    by_end = np.full((len(savings) + _HORIZON, _HORIZON), -np.inf)
    for age in range(_HORIZON):
        by_end[age : age + len(savings), age] = savings[:, age]
    ages = by_end.argmax(1)
    alarming = np.flatnonzero((by_end.max(1) > ALARM_NATS) & (ages >= MIN_RUN - 1))
    if not len(alarming):
        return None
    noticed = int(alarming[0])
    # The next few values place the beginning better.
    later = min(noticed + MIN_RUN, len(savings) - 1, noticed - ages[noticed] + _HORIZON - 1)
    youngest = later - noticed + MIN_RUN - 1
    return int(later - youngest - by_end[later, youngest:].argmax()), noticed
