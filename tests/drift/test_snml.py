import math

import numpy as np
import pytest
from scipy.signal import lfilter

from nucleiflow.drift import snml


def stepwise_code_length(values, order, step_at=None):
    """Rissanen, Roos and Myllymäki's formula, one value at a time."""
    inverse = np.diag([1 / snml._LEVEL_PRECISION] + [1 / snml._LAG_PRECISION] * order)
    coefficients, squares, total = np.zeros(order + 1), snml._FIRST_SQUARES, 0.0
    for t, value in enumerate(values):
        inverse[0, 0] += snml._STEP_VARIANCE * (t == step_at)
        x = np.array([1, *(values[t - lag] if lag <= t else 0 for lag in range(1, order + 1))])
        c, error, j = x @ inverse @ x, value - coefficients @ x, t + 2
        before, squares = squares, squares + (error / (1 + c)) ** 2
        coefficients = coefficients + inverse @ x * error / (1 + c)
        inverse = inverse - np.outer(inverse @ x, inverse @ x) / (1 + c)
        total += math.log(math.pi) / 2 + math.lgamma((j - 1) / 2) - math.lgamma(j / 2) + math.log(1 + c)
        total += j / 2 * math.log(squares) - (j - 1) / 2 * math.log(before)
    return total


@pytest.mark.parametrize("order", range(snml.MAX_ORDER + 1))
def test_code_length_is_the_sum_of_the_published_terms(order):
    values = np.random.default_rng(order).standard_normal(40)
    assert snml.Autoregression.fit(values).code_lengths()[order, -1] == pytest.approx(
        stepwise_code_length(values, order)
    )


def test_saving_is_the_difference_of_two_code_lengths():
    values = np.random.default_rng(0).standard_normal(40) + 3 * (np.arange(40) >= 30)
    model = snml.Autoregression.fit(values)
    order = model.orders()[30]
    rival = min(
        stepwise_code_length(values, other) + 30 * snml._OTHER_ORDER_NATS * (other != order)
        for other in range(snml.MAX_ORDER + 1)
    )
    savings = model.step_savings(np.array([30]), 11)[0]
    assert savings[9] == pytest.approx(rival - stepwise_code_length(values, order, step_at=30))
    assert savings[10] == -np.inf


@pytest.mark.parametrize("lags", [[], [0.7], [0.5, -0.6]])
def test_mdl_finds_the_true_order(lags):
    noise = np.random.default_rng(1).standard_normal((20, 300))
    series = lfilter([1], [1, *(-lag for lag in lags)], noise)
    assert np.mean([snml.Autoregression.fit(values).orders()[-1] == len(lags) for values in series]) >= 0.8
