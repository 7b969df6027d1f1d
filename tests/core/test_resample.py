import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.resample import resample, resample_image

NOISE = np.random.default_rng(0).integers(0, 256, (121, 160, 3), np.uint8)
MPP = st.sampled_from([0.25, 0.5]) | st.floats(0.05, 1.5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(MPP, MPP, st.integers(5, 60))
def test_a_pixel_does_not_depend_on_its_window(mpp_y, mpp_x, side):
    grid = Grid(*NOISE.shape[:2], mpp_y, mpp_x)
    whole = resample_image(NOISE, grid)
    windows = blocks(Box(0, 0, *grid.shape), side)
    for window in windows[:2] + windows[-2:]:
        assert np.array_equal(resample(lambda box: NOISE[box.slices], grid, window), whole[window.slices])


@pytest.mark.parametrize("factor", [1, 2, 4, 5])
def test_whole_reductions_are_means(factor):
    reduced = resample_image(NOISE[:120], Grid(120, 160, 0.5 / factor, 0.5 / factor))
    means = NOISE[:120].reshape(120 // factor, factor, -1, factor, 3).mean((1, 3))
    assert np.abs(reduced - means).max() < 0.7


def test_enlarging_agrees_with_pillow():
    soft = NOISE // 2 + 64  # Pillow clips between its two passes
    expected = np.asarray(Image.fromarray(soft).resize((320, 242), Image.Resampling.BICUBIC), int)
    assert np.abs(resample_image(soft, Grid(121, 160, 1, 1)) - expected)[4:-4, 4:-4].max() <= 1
