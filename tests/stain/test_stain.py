import numpy as np
import pytest
from skimage.color import rgb_from_hed

from nucleiflow.demo import draw_field
from nucleiflow.stain import reinhard
from nucleiflow.stain.density import STAINS, UNMIX, density_table
from nucleiflow.stain.lookup import LEVELS_PER_OD, ZERO_LEVEL, StainLookup
from nucleiflow.stain.reinhard import StainStatistics

WHITE = (255.0, 255.0, 255.0)


@pytest.fixture(scope="module")
def rgb():
    return draw_field((128, 128))[0]


def test_stains_are_scikit_images_and_unmix_exactly():
    assert np.allclose(STAINS[:2], rgb_from_hed[:2] / np.linalg.norm(rgb_from_hed[:2], axis=1)[:, None])
    colour = np.rint(240 * 10 ** -(0.5 * STAINS[0] + 0.2 * STAINS[1])).astype(int)
    assert density_table((240, 240, 240))[range(3), colour] @ UNMIX == pytest.approx([0.5, 0.2, 0], abs=0.01)


def test_reinhard_gives_the_target_statistics(rgb, monkeypatch):
    monkeypatch.setattr(reinhard, "LEEWAY", (0, np.inf))
    monkeypatch.setattr(reinhard, "STAINED_SHARE", -1)
    pixels = rgb.reshape(-1, 3)
    lab = reinhard.to_lab(StainStatistics.of(pixels, WHITE).normalised(pixels / 255))
    assert lab.mean(0) == pytest.approx(reinhard.TARGET_MEAN, abs=0.002)
    assert lab.std(0) == pytest.approx(reinhard.TARGET_SPREAD, rel=0.02)


def test_the_lookup_table_matches_the_arithmetic(rgb):
    statistics = StainStatistics.of(rgb.reshape(-1, 3), WHITE)
    amount = -np.log10(statistics.normalised(rgb.reshape(-1, 3) / 255)) @ UNMIX[:, 0]
    found = StainLookup(statistics, (1, 0, 0))(rgb).ravel()
    assert np.abs(found - (ZERO_LEVEL + LEVELS_PER_OD * amount).clip(0, 255)).mean() < 2


@pytest.mark.parametrize("strength", [0.6, 1.4])
def test_normalising_undoes_most_of_a_change_of_strength(rgb, strength):
    restained = np.rint(255 * (rgb / 255) ** strength).astype(np.uint8)
    usual, refitted = (
        StainLookup(StainStatistics.of(x.reshape(-1, 3), WHITE), (1, 0, 0)) for x in (rgb, restained)
    )
    left, whole = (np.abs(usual(rgb).astype(int) - lookup(restained)).mean() for lookup in (refitted, usual))
    assert left < whole / 2
