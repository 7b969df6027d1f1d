"""Each member against an independent answer, or against its formula written out."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.filters import threshold_multiotsu, threshold_otsu
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from nucleiflow.errors import InputError
from nucleiflow.segmentation import check
from nucleiflow.segmentation.members import dictionary, fcm, gmm, kmeans, level_set, voter
from nucleiflow.settings import Settings, members


@pytest.fixture(scope="module")
def levels():
    rng = np.random.default_rng(0)
    humps = [rng.normal(40, 12, 3000), rng.normal(120, 18, 2000), rng.normal(205, 10, 1000)]
    return np.concatenate(humps).round().clip(0, 255).astype(np.uint8)


def counts(levels):
    return np.bincount(levels, minlength=256) + 1e-3


def made(spec):
    return voter(spec, Settings().segmentation)


def test_otsu_is_scikit_images(levels):
    assert made(members.Otsu()).threshold(counts(levels)) == threshold_otsu(levels)


@pytest.mark.parametrize("spec", [members.KMeans(clusters=3, nuclear=1), members.Dual()])
def test_three_classes_are_multi_otsus(levels, spec):
    assert made(spec).threshold(counts(levels)) == pytest.approx(threshold_multiotsu(levels)[1], abs=1)


@pytest.mark.parametrize("clusters", [3, 4, 6])
def test_kmeans_is_no_worse_than_scikit_learns(levels, clusters):
    centres = kmeans.optimal_centres(counts(levels), clusters)
    theirs = KMeans(clusters, n_init=3, random_state=0).fit(levels[:, None] * 1.0)
    assert ((levels[:, None] - centres) ** 2).min(1).sum() <= theirs.inertia_ * 1.0001


@pytest.mark.parametrize("tied", [False, True])
def test_the_mixture_is_scikit_learns(levels, tied, monkeypatch):
    monkeypatch.setattr(gmm, "VARIANCE_FLOOR", 4.0)
    theirs = GaussianMixture(
        3,
        covariance_type="tied" if tied else "diag",
        reg_covar=gmm.VARIANCE_FLOOR,
        tol=1e-9,
        max_iter=500,
        random_state=0,
    ).fit(levels[:, None] * 1.0)
    expected = theirs.predict_proba(np.arange(256.0)[:, None]).T[np.argsort(theirs.means_[:, 0])]
    assert gmm.posteriors(counts(levels), members.Mixture(tied=tied)) == pytest.approx(expected, abs=0.02)


def test_fcm_on_the_histogram_is_a_fixed_point_on_the_pixels(levels):
    centres = fcm.fuzzy_centres(counts(levels), members.Fcm())
    distance = np.abs(levels - centres[:, None])
    shares = 1 / ((distance[:, None] / distance) ** 2).sum(1)
    assert (shares**2 * levels).sum(1) / (shares**2).sum(1) == pytest.approx(centres, abs=0.05)


def test_spatial_members_follow_their_formulas():
    image, centres = (
        np.random.default_rng(0).integers(0, 256, (9, 9), np.uint8),
        np.array([30.5, 120.5, 220.5]),
    )
    own = np.abs(image - centres[:, None, None])
    spatial = own**-2 / (own**-2).sum(0)
    spatial *= ndimage.uniform_filter(spatial, (1, 5, 5), mode="mirror")
    assert made(members.SpatialFcm()).memberships(centres, image) == pytest.approx(
        spatial / spatial.sum(0), abs=1e-4
    )
    around = 25 * ndimage.uniform_filter(own, (1, 5, 5), mode="mirror") - own
    weighted = (own * (0.9 + 0.1 * around / around.min(0))) ** -2
    found = made(members.Sdwfcm(neighbours=24)).memberships(centres, image)
    assert found == pytest.approx(weighted / weighted.sum(0), abs=1e-4)


def test_the_dictionary_averages_the_labels_of_overlapping_patches():
    rng = np.random.default_rng(0)
    atoms = dictionary.Atoms(rng.uniform(0, 255, (5, 3, 3)).astype(np.float32), rng.random((5, 3, 3)) > 0.5)
    image = rng.integers(0, 256, (7, 8), np.uint8)
    yes, patches = np.zeros((2, 7, 8))
    for y, x in np.ndindex(5, 6):
        box = slice(y, y + 3), slice(x, x + 3)
        yes[box] += atoms.labels[((atoms.looks - image[box]) ** 2).sum((1, 2)).argmin()]
        patches[box] += 1
    assert dictionary.label_shares(image, atoms) == pytest.approx(255 * yes / patches, abs=0.51)


def test_size_classes_drop_specks_and_sheets():
    mask = np.zeros((90, 120), np.uint8)
    mask[5:8, 5:8] = mask[20:34, 5:19] = mask[20:80, 50:110] = 255
    kept = level_set.by_size_class(mask)
    assert kept[21:33, 6:18].all()
    assert kept.sum() == kept[20:34, 5:19].sum()


def test_an_absent_gpu_and_a_wrong_weights_file_are_refused(tmp_path):
    (tmp_path / "notes.onnx").write_text("not a network")
    with pytest.raises(InputError, match=r"notes\.onnx is not a network"):
        check(Settings(segmentation={"network_weights": tmp_path / "notes.onnx"}))
    if "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        with pytest.raises(InputError, match="onnxruntime-gpu"):
            check(Settings(segmentation={"network_device": "cuda"}))
