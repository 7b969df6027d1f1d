import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.drift import Change, find_changes


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


def beginnings(values):
    return [change.began for change in find_changes(np.asarray(values, float))]


def test_a_two_sigma_step_is_found_within_ten_values_in_nine_runs_of_ten():
    step = 2 * (np.arange(70) >= 60)
    runs = [find_changes(noise(70, seed) + step) for seed in range(200)]
    assert np.mean([any(c.noticed >= 60 and c.began >= 50 for c in changes) for changes in runs]) >= 0.9


def test_false_alarms_are_fewer_than_one_in_500():
    assert np.mean([len(find_changes(noise(500, seed))) for seed in range(40)]) < 0.6


def test_each_step_of_a_long_series_is_placed():
    starts = [15, 300, 519, 1040, 1075, 2900]
    level = 8 * (np.searchsorted(starts, np.arange(3000), "right") % 2)
    changes = find_changes(noise(3000, 3) + level)
    assert [change.began for change in changes] == starts
    assert [round(change.after / 8) for change in changes] == [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize("place", [0, 30, 58])
def test_outliers_are_no_change(place, length):
    spike = 1000 * np.isin(np.arange(60), range(place, place + length))
    assert np.mean([bool(beginnings(noise(60, seed) + spike)) for seed in range(40)]) <= 0.2


def test_a_swing_that_does_not_last_is_withdrawn():
    values = noise(400) + 2.5 * np.isin(np.arange(400), range(100, 106))
    assert beginnings(values[:106])
    assert all(abs(change.after - change.before) > 0.4 for change in find_changes(values))


def test_a_slow_slide_downwards_is_noticed():
    changes = find_changes(noise(300) - np.clip(np.arange(300) - 100, 0, None) / 40)
    assert 100 <= changes[0].began < 200
    assert changes[0].after < changes[0].before


def test_gaps_keep_their_places():
    values = noise(60) + 9 * (np.arange(60) >= 40)
    values[::3] = np.nan
    assert beginnings(values) == [40]


def test_series_without_noise():
    assert beginnings([5] * 50) == beginnings([]) == beginnings([1, 9] * 3) == []
    assert beginnings([5] * 30 + [6] * 10) == [30]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([-1e-6, 0.01, 1e9]), st.floats(-1e3, 1e3))
def test_units_do_not_matter(seed, scale, offset):
    values = noise(80, seed) + 3 * (np.arange(80) >= 45)
    assert beginnings(scale * (values + offset)) == beginnings(values)


def test_the_description_tells_close_levels_apart():
    assert Change(9, 12, 1000.0, 1000.52, 0).describe("mass") == "mass rose from 1,000.00 to 1,000.52"


def test_no_change_is_found_or_placed_within_a_batch():
    values = noise(60) + 6 * (np.arange(60) >= 33)
    assert find_changes(values, np.zeros(60, int)) == []
    (change,) = find_changes(values, np.arange(60) // 10)
    assert change.began == 30 and change.noticed % 10 == 9


@pytest.mark.parametrize("seed", range(10))
def test_the_order_within_batches_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    batches = np.sort(rng.integers(0, 12, 90))
    values = np.where(rng.random(90) < 0.1, np.nan, noise(90, seed) + 5 * (batches >= 7))
    changes = find_changes(values, batches)
    assert changes == find_changes(values[np.lexsort((rng.random(90), batches))], batches)
    assert batches.searchsorted(7) in [change.began for change in changes]


def test_single_slides_are_compared_with_the_bulk_before_them():
    bulk, batches = noise(300) + 3 * (np.arange(300) >= 150), np.append(np.zeros(300, int), np.arange(1, 7))
    assert find_changes(np.append(bulk, bulk[::50]), batches) == []
    assert [change.began for change in find_changes(np.append(bulk, 12 + noise(6)), batches)] == [300]


def test_nights_that_differ_at_random_are_no_change():
    nights = np.arange(30).repeat(10)
    runs = [find_changes(noise(300, seed) + noise(30, seed + 99)[nights], nights) for seed in range(20)]
    assert np.mean([len(changes) for changes in runs]) < 0.4
