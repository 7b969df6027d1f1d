import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from skimage.measure import label

from nucleiflow.roi.codec.two_phase import PREDICTORS, compress, decompress


@pytest.mark.parametrize("predictor", PREDICTORS)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.data(), hnp.array_shapes(min_dims=2, max_dims=2, max_side=24))
def test_the_bytes_decode_to_the_image_and_its_connected_regions(predictor, data, shape):
    grey = data.draw(hnp.arrays(np.uint8, shape))
    labels = data.draw(hnp.arrays(np.int32, shape, elements=st.integers(0, 3)))
    image, regions = decompress(compress(grey, labels, predictor), shape, predictor)
    np.testing.assert_array_equal(image, grey)
    np.testing.assert_array_equal(regions, label(labels + 1, connectivity=1))


def length(grey, labels, predictor):
    coded = compress(grey, labels, predictor)
    return len(coded.segmentation) + len(coded.pixels)


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_the_true_partition_of_a_noisy_mosaic_is_shortest(predictor):
    random = np.random.default_rng(0)
    truth = np.kron(np.arange(36).reshape(6, 6), np.ones((20, 20), int))
    grey = (random.uniform(30, 220, 36)[truth] + random.normal(0, 3, truth.shape)).astype(np.uint8)
    wrong = [
        np.zeros_like(truth),
        np.roll(truth, 3, axis=1),
        truth // 2,
        2 * truth + (random.random(truth.shape) < 0.1),
    ]
    assert length(grey, truth, predictor) < min(length(grey, labels, predictor) for labels in wrong)


def test_white_noise_costs_its_entropy():
    grey = np.random.default_rng(0).normal(128, 10, (200, 200)).round().astype(np.uint8)
    entropy_bits = np.log2(10 * np.sqrt(2 * np.pi * np.e))
    assert 8 * length(grey, np.zeros_like(grey), "mean") / grey.size == pytest.approx(entropy_bits, rel=0.02)


def test_stronger_predictors_are_shorter_on_a_smooth_texture():
    y, x = np.mgrid[:100, :100]
    grey = (128 + 50 * np.sin(x / 3 + y / 5) + 50 * np.sin(x / 7 - y / 2)).astype(np.uint8)
    lengths = [length(grey, np.zeros_like(grey), predictor) for predictor in PREDICTORS]
    assert lengths == sorted(lengths, reverse=True)
