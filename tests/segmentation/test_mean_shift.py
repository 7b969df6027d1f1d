import numpy as np
import pytest
from skimage.measure import label

from nucleiflow.segmentation.mean_shift import MAX_STEPS, find_modes, mean_shift


def noisy_discs():
    y, x = np.mgrid[:60, :90]
    truth = 1 + (np.hypot(y - 25, x - 25) < 12) + 2 * (np.hypot(y - 35, x - 65) < 15)
    noise = np.random.default_rng(0).normal(0, 4, truth.shape)
    return (np.array([0, 200, 60, 120])[truth] + noise).astype(np.uint8), truth


def test_noisy_discs_are_recovered_exactly():
    grey, truth = noisy_discs()
    np.testing.assert_array_equal(mean_shift(grey, 4, 16), truth)


def test_modes_match_the_definition():
    grey = np.random.default_rng(1).integers(90, 130, (12, 15), np.uint8)
    padded, (ys, xs) = np.pad(grey, 3, "symmetric"), np.mgrid[-3:15, -3:18]
    modes = find_modes(grey, 3, 8)
    for (y, x), value in np.ndenumerate(grey.astype(float)):
        start = y, x
        for _ in range(MAX_STEPS):
            near = (np.hypot(ys - y, xs - x) <= 3) & (np.abs(padded - value) <= 8)
            before = y, x, value
            y = np.clip(y + round((ys[near] - y).mean()), 0, 11)
            x = np.clip(x + round((xs[near] - x).mean()), 0, 14)
            value = padded[near].mean()
            if (y, x) == before[:2] and abs(value - before[2]) < 0.1:
                break
        assert modes[start] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (3, 3), (50, 60)])
def test_regions_are_connected_and_not_small(shape):
    regions = mean_shift(np.random.default_rng(2).integers(0, 256, shape, np.uint8), 4, 8)
    np.testing.assert_array_equal(regions, label(regions, connectivity=1))
    assert np.bincount(regions.ravel())[1:].min() >= min(20, regions.size)


def test_a_speck_joins_the_neighbour_most_like_it():
    grey = np.repeat([[50] * 10 + [200] * 10], 10, axis=0).astype(np.uint8)
    grey[4:6, 9:11] = 160
    regions = mean_shift(grey, 4, 8)
    np.testing.assert_array_equal(regions, 1 + (grey > 100))
