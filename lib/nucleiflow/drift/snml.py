"""SNML code lengths of autoregressive models (Rissanen, Roos and Myllymäki 2010), in nats.

Series must be centred and scaled to a noise of about 1, since the priors are in those units.
"""

import math
from dataclasses import dataclass

import numpy as np

MAX_ORDER = 3
# Priors stand in for the usual run-in of twice the largest order, which a short series cannot spare.
_LEVEL_PRECISION, _LAG_PRECISION, _FIRST_SQUARES = 0.1, 3.0, 1.0
_STEP_VARIANCE = 3.5
_OTHER_ORDER_NATS = 0.035  # for each value on which the chosen order rests


@dataclass(frozen=True)
class Autoregression:
    """Least squares of every order on a constant and earlier values, as it stood before each value."""

    values: np.ndarray  # (n,)
    regressors: np.ndarray  # (order, n, MAX_ORDER + 1), zero past each order's lags
    inverse: np.ndarray  # (order, n, MAX_ORDER + 1, MAX_ORDER + 1): of the Gram matrix
    coefficients: np.ndarray  # (order, n, MAX_ORDER + 1)
    squares: np.ndarray  # (order, n + 1): the sum of squared errors after each update
    leverage: np.ndarray  # (order, n + 1): the sum of ln(1 + c)

    @classmethod
    def fit(cls, values: np.ndarray) -> "Autoregression":
        """Fits every order up to MAX_ORDER to the centred and scaled series `values`."""
        lagged = np.lib.stride_tricks.sliding_window_view(np.pad(values[:-1], (MAX_ORDER, 0)), MAX_ORDER)
        x = np.column_stack([np.ones(len(values)), lagged[:, ::-1]]) * np.tri(MAX_ORDER + 1)[:, None, :]
        prior = np.diag([_LEVEL_PRECISION] + [_LAG_PRECISION] * MAX_ORDER)
        inverse = np.linalg.inv(prior + _sums_before(x[..., None] * x[..., None, :])[:, :-1])
        coefficients = _times(inverse, _sums_before(x * values[:, None])[:, :-1])
        inflation = 1 + np.vecdot(x, _times(inverse, x))
        squares = _FIRST_SQUARES + _sums_before(((values - np.vecdot(coefficients, x)) / inflation) ** 2)
        return cls(values, x, inverse, coefficients, squares, _sums_before(np.log(inflation)))

    def code_lengths(self) -> np.ndarray:
        """(order, n + 1): the cost of the first 0, 1, ... n values."""
        counts = np.arange(self.squares.shape[1])
        constant = np.array(
            [count / 2 * math.log(math.pi) - math.lgamma((count + 1) / 2) for count in counts]
        )
        lengths = constant + _data_cost(counts, self.squares, self.leverage)
        return lengths - lengths[:, :1]

    def orders(self) -> np.ndarray:
        """(n + 1,): the order that codes the first 0, 1, ... n values most briefly."""
        return self.code_lengths().argmin(0)

    def step_savings(self, starts: np.ndarray, horizon: int) -> np.ndarray:
        """The nats saved by learning the level anew, for each place at which it may have stepped.

        The step is coded at the order that MDL chose before its start. The code without a step may use
        another order, since a slow swing can be correlation rather than a change.

        Args:
            starts: Indices of the first value at the new level.
            horizon: How many values to follow from each start.

        Returns:
            (starts, horizon): the saving up to value `start + age`, or -inf past the series' end.
        """
        order = self.orders()[starts]
        inverse, coefficients = self.inverse[order, starts], self.coefficients[order, starts]
        squares, leverage = self.squares[order, starts], self.leverage[order, starts]
        inverse[:, 0, 0] += _STEP_VARIANCE
        savings = np.empty((len(starts), horizon))
        costs = _data_cost(np.arange(len(self.values) + 1), self.squares, self.leverage)
        for age in range(horizon):
            now = np.minimum(starts + age, len(self.values) - 1)
            x = self.regressors[order, now]
            gain = _times(inverse, x)
            inflation = 1 + np.vecdot(x, gain)
            error = (self.values[now] - np.vecdot(coefficients, x)) / inflation
            coefficients += gain * error[:, None]
            inverse -= gain[:, :, None] * (gain / inflation[:, None])[:, None, :]
            squares, leverage = squares + error**2, leverage + np.log(inflation)
            rival = np.minimum(costs[order, now + 1], costs[:, now + 1].min(0) + _OTHER_ORDER_NATS * starts)
            savings[:, age] = rival - _data_cost(now + 1, squares, leverage)
        savings[starts[:, None] + np.arange(horizon) >= len(self.values)] = -np.inf
        return savings


def _data_cost(count: np.ndarray, squares: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """The terms of the code length that depend on the data; the per-value terms telescope to this."""
    return leverage + (count + 1) / 2 * np.log(squares)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def _sums_before(terms: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(terms[:, :1]), terms.cumsum(1)], 1)
