import numpy as np
import pytest
from scipy import stats

from nucleiflow.tissue.cellularity import SPARSE_PER_MM2, has_few_nuclei, stained_share


@pytest.mark.parametrize(
    ("nuclei", "tissue_mm2", "stained", "in_regions", "is_flagged"),
    [
        pytest.param(0, 0.06, 1, False, True, id="a field with none"),
        pytest.param(2500, 100, 0.9, False, True, id="eosin only"),
        pytest.param(35_000, 100, 1, False, False, id="necrosis"),
        pytest.param(3000, 100, 0.1, False, False, id="fat"),
        pytest.param(5, 100, 0, False, True, id="glass taken for tissue"),
        pytest.param(0, 0.02, 1, False, False, id="too small to tell"),
        pytest.param(0, 0, 0, False, False, id="no tissue"),
        pytest.param(0, 0.5, 1, True, False, id="a small acellular region"),
        pytest.param(20, 5, 1, True, True, id="a large one"),
    ],
)
def test_which_counts_are_too_few(nuclei, tissue_mm2, stained, in_regions, is_flagged):
    assert has_few_nuclei(nuclei, tissue_mm2, stained, in_regions=in_regions) == is_flagged


def test_chance_seldom_flags_sparse_tissue_of_any_size():
    for mm2 in np.geomspace(0.001, 2, 60):
        flagged = [count for count in range(300) if has_few_nuclei(count, mm2, 1, in_regions=False)]
        assert stats.poisson.pmf(flagged, SPARSE_PER_MM2 * mm2).sum() < 0.001


def test_the_stained_share_is_of_the_analysed_pixels_against_the_glass():
    glass = (235.0, 200.0, 232.0)
    rgb, mask = np.full((64, 64, 3), glass, np.uint8), np.zeros((64, 64), bool)
    rgb[:, :16], mask[:, :32] = (220, 130, 190), True
    assert stained_share([(rgb, mask)], glass) == 0.5
    assert stained_share([], glass) == 0
