import numpy as np
import pytest

from nucleiflow.evaluation.sizes import fates, median_area_sd_ratio, scores_by_size


def row(*runs):
    return np.concatenate([np.full(length, label) for label, length in runs])[None]


def test_a_case_worked_by_hand():
    # At 2 um a pixel: three of 400 um2, then one of 100 and one of 20.
    truth = row((1, 100), (2, 100), (3, 100), (0, 40), (4, 25), (5, 5))
    halved, chipped, overrun = [(1, 50), (2, 50)], [(3, 86), (4, 14)], [(5, 70), (6, 70)]
    found = row(*halved, *chipped, *overrun, (7, 20), (0, 10))
    field = fates(truth, found, 2)
    sizes = scores_by_size([field, field])
    assert sizes["over 100"] == pytest.approx((6, 2 / 3, 1 / 3, -0.22))
    assert sizes["50 to 100"] == pytest.approx((2, 1, 0, -0.2))
    assert sizes["up to 25"] == pytest.approx((2, 0, 0, np.nan), nan_ok=True)
    assert sizes["25 to 50"].nuclei == 0
    spread = np.std([50, 50, 86, 14, 70, 70, 20], ddof=1) / np.std([100, 100, 100, 25, 5], ddof=1)
    assert field.area_sd_ratio == pytest.approx(spread)


def test_the_spread_is_the_median_of_the_fields_that_have_one():
    truth = row((1, 10), (2, 30))
    founds = [row((1, 10), (2, length), (0, 30 - length)) for length in (12, 20, 30, 0)]
    assert median_area_sd_ratio([fates(truth, found, 1) for found in founds]) == pytest.approx(0.5)
