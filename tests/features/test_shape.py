import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from skimage.measure import regionprops
from skimage.segmentation import relabel_sequential

from nucleiflow.core.masks import Masks
from nucleiflow.features.shape import shape_features


def shapes_of(labels, mpp_y=1.0, mpp_x=1.0):
    return shape_features(Masks.from_labels(labels.astype(np.int64))[1], mpp_y, mpp_x)


def centres(mpp_y, mpp_x):
    """Micrometres from the middle of a field 40 wide, with y upwards."""
    y, x = np.mgrid[: round(40 / mpp_y), : round(40 / mpp_x)] + 0.5
    return 20.03 - y * mpp_y, x * mpp_x - 20.07


def edge_middles(mask):
    padded = np.pad(mask, 1)
    sides = np.argwhere(padded[:, 1:] != padded[:, :-1]) + np.array([-0.5, 0])
    return np.vstack([sides, np.argwhere(padded[1:] != padded[:-1]) + np.array([0, -0.5])])


def assert_like_scikit_image(labels):
    found = shapes_of(labels, 0.5, 0.5)
    for i, region in enumerate(regionprops(labels, spacing=0.5)):
        middles = edge_middles(labels == region.label) * 0.5
        hull = shapely.MultiPoint(middles).convex_hull
        corners = shapely.get_coordinates(hull)
        normals = np.diff(corners, axis=0)[:, ::-1] * (1, -1)
        radii = np.linalg.norm(middles - np.add(region.centroid, 0.25), axis=1)
        expected = {
            "y_px": region.centroid[0] * 2 + 0.5,
            "x_px": region.centroid[1] * 2 + 0.5,
            "area_um2": region.area,
            "perimeter_um": region.perimeter_crofton,
            "circularity": min(1, 4 * np.pi * region.area / region.perimeter_crofton**2),
            "equivalent_diameter_um": region.equivalent_diameter_area,
            "height_um": region.image.shape[0] / 2,
            "width_um": region.image.shape[1] / 2,
            "extent": region.extent,
            "convex_area_um2": region.area_convex,
            "solidity": region.solidity,
            "convex_perimeter_um": hull.length,
            "feret_max_um": np.linalg.norm(corners - corners[:, None], axis=2).max(),
            "feret_min_um": (np.ptp(corners @ normals.T, axis=0) / np.linalg.norm(normals, axis=1)).min(),
            "radius_mean_um": radii.mean(),
            "radius_sd_um": radii.std(),
            "radius_min_um": radii.min(),
            "radius_max_um": radii.max(),
        }
        if region.axis_minor_length > 0.6:
            expected |= {
                "major_axis_um": region.axis_major_length,
                "minor_axis_um": region.axis_minor_length,
                "aspect_ratio": region.axis_major_length / region.axis_minor_length,
                "eccentricity": region.eccentricity,
            }
        assert {name: found[name][i] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert all(np.isfinite(values).all() for values in found.values())


def test_drawn_nuclei_match_scikit_image(field):
    assert_like_scikit_image(relabel_sequential(field[1])[0])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(np.int64, (6, 7), elements=integers(0, 3)))
def test_any_labels_match_scikit_image(labels):
    assert_like_scikit_image(labels)


@pytest.mark.parametrize(("mpp_y", "mpp_x"), [(0.1, 0.1), (0.25, 0.25), (0.1, 0.15), (0.25, 0.17)])
@pytest.mark.parametrize("degrees", [0, 30, -65])
def test_an_ellipse_has_its_known_size_at_any_pixel_size(mpp_y, mpp_x, degrees):
    y, x = centres(mpp_y, mpp_x)
    turned = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    found = shapes_of((turned.real / 12) ** 2 + (turned.imag / 6) ** 2 <= 1, mpp_y, mpp_x)
    expected = {
        "area_um2": np.pi * 72,
        "perimeter_um": 58.13,
        "major_axis_um": 24,
        "minor_axis_um": 12,
        "feret_max_um": 24,
        "feret_min_um": 12,
        "eccentricity": 0.866,
        "radius_min_um": 6,
        "radius_max_um": 12,
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected, rel=0.025)
    assert found["orientation_deg"][0] == pytest.approx(degrees, abs=0.5)
    assert found["elliptical_deviation"][0] < 0.01


@pytest.mark.parametrize("lobes", range(2, 9))
def test_each_harmonic_finds_its_own_lobes(lobes):
    y, x = centres(0.1, 0.15)
    found = shapes_of(np.hypot(y, x) < 10 + 1.5 * np.cos(lobes * np.arctan2(y, x) + 1), 0.1, 0.15)
    expected = [0.15 * (k == lobes) for k in range(2, 9)]
    assert [found[f"harmonic_{k}"][0] for k in range(2, 9)] == pytest.approx(expected, abs=0.002)


def test_a_square_deviates_from_its_ellipse_by_the_known_amount():
    square, disc = shapely.box(-1, -1, 1, 1), shapely.Point(0, 0).buffer(2 / np.sqrt(3), 64)
    deviation = shapes_of(np.ones((201, 201)))["elliptical_deviation"][0]
    assert deviation == pytest.approx(1 - (square & disc).area / (square | disc).area, abs=0.001)


@pytest.mark.parametrize("line", [np.ones((1, 9)), np.ones((9, 1)), np.eye(9)])
def test_a_line_of_pixels_is_as_wide_as_one_pixel(line):
    assert shapes_of(line)["minor_axis_um"] == pytest.approx(shapes_of(np.ones((1, 1)))["major_axis_um"])
