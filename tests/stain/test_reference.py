import numpy as np
import pytest
from scipy import ndimage

import nucleiflow
from nucleiflow.features.catalogue import GROUPS
from nucleiflow.stain.density import STAINS
from nucleiflow.stain.reference import LEAST_OD, estimate_reference

WHITE = (255.0, 255.0, 255.0)
NORMALISED = [column.name for column in GROUPS["Normalised"]]


def section(apart_px=20, strengths=(1, 1), darkest=1):
    """Nuclei of 0.6 OD in rippled stroma with 0.25 OD of eosin. The first is `darkest` times as dark."""
    y, x = np.mgrid[:320, :320]
    inside = np.hypot(y % apart_px - 10, x % apart_px - 10) < 7
    labels = ndimage.label(inside)[0]
    ripples = 1 + 0.5 * ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(320, 320, 2)), (1.5, 1.5, 0)
    )
    stains = np.where(inside[..., None], (0.6, 0.15), (0.12, 0.25)) * ripples * strengths
    stains[labels == 1, 0] *= darkest
    return np.rint(255 * 10 ** -(stains @ STAINS[:2])).astype(np.uint8), labels


def reference_of(rgb):
    return estimate_reference([(rgb, np.ones(rgb.shape[:2], bool))], WHITE)[:2]


@pytest.mark.parametrize("apart_px", [18, 30, 100])
def test_the_reference_is_the_known_stain_however_crowded_the_nuclei(apart_px):
    assert reference_of(section(apart_px)[0]) == pytest.approx((0.6, 0.25), rel=0.1)


def test_lumina_and_carbon_do_not_move_it():
    rgb = section()[0]
    usual = reference_of(rgb)
    rgb[:200] = 254
    for k in range(1, 6):
        rgb[217 : 217 + 2 * k, 40 * k : 42 * k] = 20
    assert reference_of(rgb) == pytest.approx(usual, rel=0.02)


def test_nothing_stained_gives_the_least_reference():
    assert (
        estimate_reference([], WHITE)[:2]
        == reference_of(np.full((9, 1, 3), 255, np.uint8))
        == (LEAST_OD,) * 2
    )


@pytest.mark.parametrize("strengths", [(0.6, 0.6), (0.6, 1.6), (1.6, 0.6), (1.6, 1.6)])
def test_normalised_columns_do_not_follow_the_strength_of_either_stain(strengths):
    usual, restained = (nucleiflow.measure(*section(strengths=s), 0.5, WHITE) for s in ((1, 1), strengths))
    assert dict(restained[NORMALISED].mean()) == pytest.approx(dict(usual[NORMALISED].mean()), rel=0.03)
    assert restained["glcm_fine_contrast"].mean() != pytest.approx(
        usual["glcm_fine_contrast"].mean(), rel=0.3
    )


def test_a_hyperchromatic_nucleus_stands_out():
    darkness = nucleiflow.measure(*section(darkest=1.8), 0.5, WHITE)["haematoxylin_mean_normalised"]
    assert (darkness[0], darkness[1:].mean()) == pytest.approx((1.8, 1), rel=0.1)


def test_a_given_reference_is_what_the_columns_are_divided_by():
    table = nucleiflow.measure(*section(), 0.5, WHITE, reference=(0.8, 0.1))
    # At 0.8 OD, a sixteenth of the reference is the raw texture's level.
    divisors = {"haematoxylin": 0.8, "gradient": 0.8, "eosin": 0.1, "glcm": 1}
    for name in NORMALISED:
        raw = table.filter(regex=f"^{name.removesuffix('_normalised')}(_od.*)?$").squeeze()
        assert table[name].tolist() == pytest.approx(raw / divisors[name.split("_")[0]])
