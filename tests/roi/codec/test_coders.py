import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy.stats import entropy

from nucleiflow.roi.codec.arithmetic import decode_table, encode_table
from nucleiflow.roi.codec.context_tree import DEPTH, ContextTree
from nucleiflow.roi.codec.pixels import Cutout, PixelCoder
from nucleiflow.roi.codec.predictors import WEIGHT_ONE, gram_matrices, select_taps


@settings(max_examples=50, deadline=None, derandomize=True)
@given(hnp.arrays(np.int64, hnp.array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 1 << 32)))
def test_tables_come_back(table):
    np.testing.assert_array_equal(decode_table(encode_table(table), table.shape[1], len(table)), table)


def test_numbers_cost_their_entropy():
    numbers = np.random.default_rng(0).geometric(0.2, (20_000, 1))
    bits = 8 * len(encode_table(numbers)) / len(numbers)
    assert bits == pytest.approx(entropy(np.bincount(numbers.ravel()), base=2), rel=0.01)


def test_the_tree_splits_only_on_bits_that_matter():
    contexts = np.arange(1 << DEPTH)
    chances = np.select([contexts < 1 << DEPTH - 1, contexts < 3 << DEPTH - 2], [0.5, 0.125], 0.875)
    ones = np.random.default_rng(0).binomial(4, chances)
    tree = ContextTree.from_bytes(ContextTree.pruned(np.column_stack([4 - ones, ones])).to_bytes())
    assert tree.heights.tolist() == [DEPTH - 1, DEPTH - 2, DEPTH - 2]
    np.testing.assert_array_equal(tree.chances() / 65536, chances)


def test_mdl_picks_the_true_taps_and_their_least_squares_weights():
    random = np.random.default_rng(0)
    taps = np.column_stack([np.ones(3000), random.integers(-40, 40, (3000, 12))])
    target = np.rint(0.7 * taps[:, 2] - 0.3 * taps[:, 9] + random.normal(0, 2, 3000))
    (gram,) = gram_matrices(np.column_stack([taps, target]), np.zeros(3000, int), 1)
    weights = np.zeros(13, np.int16)
    _, squared_error = select_taps(gram, 13, 16.0, weights)
    expected, (expected_error,), *_ = np.linalg.lstsq(taps[:, [2, 9]], target)
    assert np.flatnonzero(weights).tolist() == [2, 9]
    np.testing.assert_allclose(weights[[2, 9]], expected * WEIGHT_ONE, atol=1)
    assert squared_error == pytest.approx(expected_error)


@pytest.mark.parametrize("block_px", [1, 2, 8])
def test_the_period_follows_the_blocks_in_the_image(block_px):
    random = np.random.default_rng(0)
    blocks = np.kron(random.integers(0, 240, (256 // block_px,) * 2), np.ones((block_px, block_px)))
    grey = (blocks + random.integers(0, 4, blocks.shape)).astype(np.uint8)
    coder = PixelCoder.fit([Cutout(0, 0, np.ones_like(grey), grey[..., None])])
    assert coder.periods[-1] == block_px
