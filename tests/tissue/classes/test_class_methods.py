import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.feature import graycomatrix, graycoprops
from skimage.morphology import disk
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KernelDensity

from nucleiflow.core.grid import Box
from nucleiflow.demo import draw_field
from nucleiflow.settings.tissue_classes import Cleaning
from nucleiflow.tissue.classes import grnn, structure, windows
from nucleiflow.tissue.classes.cleaning import clean
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.polygons import class_polygons

class_maps = arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12)), elements=st.integers(0, 3))


def test_cooccurrence_matches_scikit_image():
    levels = np.random.default_rng(0).integers(0, 16, (24, 28), np.uint8)
    found = np.empty((2, 3, 13), np.float32)
    windows._cooccurrence(levels, 20, found)
    window = levels[4:, 8:]
    matrices = graycomatrix(window, [1], [0, np.pi / 2, 3 * np.pi / 4], 16, symmetric=True, normed=True)
    expected = [
        graycoprops(matrices, "contrast")[0],
        graycoprops(matrices, "ASM")[0],
        graycoprops(matrices, "entropy")[0] / np.log(2),
        matrices.max((0, 1))[0],
    ]
    np.testing.assert_allclose(found[1, 2, :12], np.transpose(expected).ravel(), rtol=1e-5)
    assert found[1, 2, 12] == pytest.approx(window.mean() / 15, abs=0.01)


def test_ring_amplitudes_match_an_fft():
    grey = np.random.default_rng(0).random((24, 28), np.float32)
    window, taper = grey[4:, 8:], np.hanning(22)[1:-1]
    power = np.abs(np.fft.rfft2((window - window.mean()) * np.outer(taper, taper))) ** 2
    ring = np.digitize(np.hypot(np.fft.fftfreq(20)[:, None], np.fft.rfftfreq(20)), windows._RING_EDGES)
    expected = np.sqrt(np.bincount(ring.ravel(), power.ravel())[1:])
    np.testing.assert_allclose(windows._ring_amplitudes(grey, 20)[1, 2], expected, rtol=1e-3)


@pytest.mark.parametrize("texture", ["fourier", "glcm"])
@pytest.mark.parametrize("part", [Box(5, 6, 9, 8), Box(0, 0, 1, 1), Box(12, 15, 13, 19)])
def test_features_do_not_depend_on_the_tile(texture, part):
    rgb, _ = draw_field((200, 300))
    picture = Picture(lambda box: rgb[box.slices], (200, 300), (243, 241, 244))
    description = windows.Description(texture, 5)
    whole = picture.features(Box(0, 0, *picture.shape), description)
    assert whole.shape[2] == description.feature_count
    np.testing.assert_allclose(picture.features(part, description), whole[part.slices], atol=1e-3)


def test_votes_are_the_classes_kernel_densities():
    rng = np.random.default_rng(0)
    patterns, targets, inputs = rng.normal(size=(30, 4)), np.arange(30) % 4 % 3, rng.normal(size=(9, 4))
    densities = np.exp(
        [KernelDensity(bandwidth=0.8).fit(patterns[targets == k]).score_samples(inputs) for k in range(3)]
    )
    network = grnn.Grnn(np.zeros(4), np.eye(4), patterns, targets, 0.8)
    np.testing.assert_allclose(network.votes(inputs), (densities / densities.sum(0)).T, atol=1e-5)
    assert network.votes(1e4 * inputs).sum(1) == pytest.approx(1)


def test_the_axes_are_fishers_discriminants():
    rng, targets = np.random.default_rng(0), np.arange(90) % 3
    features = rng.normal(size=(90, 5)) @ rng.normal(size=(5, 5)) + rng.normal(size=(3, 5))[targets]
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(features, targets).transform(features)
    axes = grnn._discriminants(grnn._Moments.of(features, targets, 3), 0)
    np.testing.assert_allclose(pdist(features @ axes), pdist(expected))


def test_derivative_sums_match_scipy_and_the_hessians_eigenvalues():
    image, sums = np.random.default_rng(0).random((6, 6), np.float32), np.zeros((1, 1, 10), np.float32)
    structure._add_derivatives(image, 4, sums)
    dy, dx = (ndimage.sobel(image, axis)[1:-1, 1:-1] / 8 for axis in (0, 1))
    bent, sloped = np.outer([1, 2, 1], [1, -2, 1]) / 4, np.outer([-1, 0, 1], [-1, 0, 1]) / 4
    hessian = np.dstack([ndimage.correlate(image, k)[1:-1, 1:-1] for k in (bent, sloped, sloped, bent.T)])
    low, high = np.linalg.eigvalsh(hessian.reshape(-1, 2, 2)).T
    expected = [np.hypot(dx, dy), (high - low) / 2, abs(high + low) / 2, (-high).clip(0), low.clip(0)]
    np.testing.assert_allclose(sums[0, 0, [0, 2, 3, 6, 7]], list(map(np.sum, expected)), rtol=1e-4)


def test_a_point_cannot_vouch_for_itself():
    """Each point's windows are alike, but the classes are noise: only a leak could score well."""
    rng = np.random.default_rng(0)
    points, classes = np.arange(40).repeat(5), np.arange(40) % 2
    features = rng.normal(size=(40, 6))[points] + rng.normal(0, 0.01, (200, 6))
    assert np.mean(grnn.fit(features, classes[points], points)[1] == classes) < 0.7
    assert np.array_equal(grnn.fit(features + 5 * classes[points, None], classes[points], points)[1], classes)


@pytest.mark.parametrize(
    ("setting", "operation"),
    [
        ("dilate_um", ndimage.binary_dilation),
        ("erode_um", ndimage.binary_erosion),
        ("close_um", ndimage.binary_closing),
    ],
)
def test_cleaning_matches_scipy(setting, operation):
    own = np.pad(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 40)), 2) > 0, 6)
    cleaned = clean(np.where(own, 1, 2).astype(np.uint8), 1, Cleaning(**{setting: 16}))
    assert np.array_equal(cleaned == 1, operation(own, disk(2)))


def test_small_patches_go_to_the_nearest_other_class():
    codes = np.array([[2, 1, 1, 3, 0, 1, 1, 1]], np.uint8)
    assert clean(codes, 1, Cleaning(min_area_um2=3 * 64)).tolist() == [[2, 2, 3, 3, 0, 1, 1, 1]]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(class_maps, st.builds(Cleaning, **dict.fromkeys(Cleaning.model_fields, st.sampled_from([0, 8, 130]))))
def test_cleaning_keeps_the_analysed_area(codes, cleaning):
    assert np.array_equal(clean(codes, 1, cleaning) > 0, codes > 0)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(class_maps)
def test_polygons_are_valid_and_cover_just_their_squares(codes):
    shapes = dict(class_polygons(codes))
    rows, columns = np.indices(codes.shape) + 0.5
    assert set(shapes) == set(codes[codes > 0])
    for code, shape in shapes.items():
        assert shape.is_valid
        assert shape.area == np.count_nonzero(codes == code)
        assert np.array_equal(shapely.contains_xy(shape, columns, rows), codes == code)
