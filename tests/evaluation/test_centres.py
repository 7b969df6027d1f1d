from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage

from nucleiflow.evaluation.centres import centres_px, match_centres


@pytest.mark.parametrize("seed", range(4))
def test_no_pairing_has_more_pairs_or_shorter_ones(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        labelled, found = (rng.integers(0, 8, (rng.integers(5), 2)).astype(float) for _ in range(2))
        apart = np.linalg.norm(labelled[:, None] - found, axis=2)

        def merit(partners, apart=apart):
            lengths = [apart[i, j] for i, j in enumerate(partners) if j >= 0 and apart[i, j] <= 3]
            return len(lengths), -sum(lengths)

        best = max(map(merit, set(permutations([*range(len(found)), *[-1] * len(labelled)], len(labelled)))))
        partners = match_centres(labelled, found, 3)
        assert merit(partners) == pytest.approx(best, abs=0.02)
        assert len(set(partners) - {-1}) == sum(partners >= 0) == best[0]


def test_centres_count_from_the_corner_of_the_first_pixel():
    labels = np.random.default_rng(0).integers(0, 4, (7, 9))
    expected = np.array(ndimage.center_of_mass(labels > 0, labels, [1, 2, 3]))[:, ::-1] + 0.5
    assert centres_px(labels) == pytest.approx(expected)
    assert centres_px(labels * 0).shape == (0, 2)
