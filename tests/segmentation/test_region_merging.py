from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from nucleiflow.segmentation.region_merging import merge_fisher, merge_mdl


def fisher_distance(a, b, _):
    scatter = sum(len(values) * max(values.var(), 1 / 12) for values in (a, b))
    return (len(a) + len(b)) * (a.mean() - b.mean()) ** 2 / scatter - 1


def extra_bits(a, b, border):
    def bits(values):
        count, bands = values.shape
        covariance = np.cov(values.T, bias=True) + np.eye(bands) / 12
        return count / 2 * np.log2(np.linalg.det(covariance)) + (
            bands + bands * (bands + 1) / 2
        ) / 2 * np.log2(count)

    return bits(np.vstack([a, b])) - bits(a) - bits(b) - np.log2(3) * border


def merged_slowly(labels, image, score):
    labels, image = labels.copy(), np.atleast_3d(image).astype(float)
    while True:
        scores = [(0, 0, 0)]
        for a, b in combinations(np.unique(labels), 2):
            signed = (labels == a).astype(int) - (labels == b)
            if border := sum(np.sum(np.abs(np.diff(signed, axis=axis)) == 2) for axis in (0, 1)):
                scores.append((score(image[labels == a], image[labels == b], border), a, b))
        best, a, b = min(scores)
        if best >= 0:
            return labels
        labels[labels == b] = a


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("merge", "score", "bands"),
    [(merge_fisher, fisher_distance, ()), (merge_mdl, extra_bits, ()), (merge_mdl, extra_bits, (3,))],
)
def test_matches_merging_by_the_definition(merge, score, bands, seed):
    random = np.random.default_rng(seed)
    labels = np.kron(random.permutation(20).reshape(4, 5), np.ones((5, 5), int))
    image = (random.normal(120, 7, (20, *bands))[labels] + random.normal(0, 4, labels.shape + bands)).astype(
        np.uint8
    )
    merged = merge(labels, image)
    assert 1 < merged.max() < 20
    assert adjusted_rand_score(merged.ravel(), merged_slowly(labels, image, score).ravel()) == 1


def test_only_mdl_tells_equal_means_with_unequal_noise_apart():
    labels = np.kron(np.arange(8).reshape(2, 4), np.ones((12, 12), int))
    grey = (128 + np.random.default_rng(0).normal(size=labels.shape) * np.where(labels < 4, 2, 25)).astype(
        np.uint8
    )
    assert merge_fisher(labels, grey).max() == 1
    np.testing.assert_array_equal(merge_mdl(labels, grey), 1 + (labels >= 4))


@pytest.mark.parametrize("merge", [merge_fisher, merge_mdl])
@pytest.mark.parametrize("labels", [[[7]], [[0, 9]]])
def test_a_flat_image_becomes_one_region(merge, labels):
    labels = np.array(labels)
    np.testing.assert_array_equal(merge(labels, np.zeros(labels.shape, np.uint8)), np.ones_like(labels))
