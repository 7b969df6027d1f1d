import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import regionprops

from nucleiflow.core.masks import Masks
from nucleiflow.errors import InputError


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays(
        np.int64, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=12), elements=st.integers(0, 4)
    )
)
def test_masks_are_the_regions_that_scikit_image_finds(labels):
    ids, masks = Masks.from_labels(labels * 10**9)
    regions = regionprops(labels)
    assert ids.tolist() == [region.label * 10**9 for region in regions]
    assert masks.boxes.tolist() == [list(region.bbox) for region in regions]
    assert np.array_equal(np.r_[0, ids][masks.to_labels(labels.shape)], labels * 10**9)
    backwards = masks.take(np.arange(len(masks))[::-1])
    assert all(np.array_equal(backwards[i], region.image) for i, region in enumerate(reversed(regions)))


def test_noise_as_labels_is_refused_before_it_fills_the_memory():
    with pytest.raises(InputError, match="scattered"):
        Masks.from_labels(np.random.default_rng(0).integers(0, 20_000, (500, 500)))
