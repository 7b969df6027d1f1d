import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers, sampled_from, tuples
from scipy.special import ellipe
from skimage.measure import regionprops
from skimage.segmentation import relabel_sequential

from nucleiflow.core.masks import Masks
from nucleiflow.features.boundary import find_boundaries
from nucleiflow.features.shape import shape_features

PIXEL_SIZES = [(0.12, 0.12), (0.25, 0.25), (0.504, 0.504), (1.0, 1.0), (0.25, 0.17), (0.2, 0.6)]


def shapes_of(labels, mpp_y=1.0, mpp_x=1.0):
    return shape_features(Masks.from_labels(labels.astype(np.int64))[1], mpp_y, mpp_x)


def shape_of(mask, mpp_y=1.0, mpp_x=1.0):
    return {name: values.item() for name, values in shapes_of(mask, mpp_y, mpp_x).items()}


def places(mpp_y, mpp_x, side_um=40):
    """x + iy in micrometres from near the middle of a field, with y upwards."""
    y, x = np.mgrid[: round(side_um / mpp_y), : round(side_um / mpp_x)] + 0.5
    return x * mpp_x - side_um / 2 - 0.07 + 1j * (side_um / 2 + 0.03 - y * mpp_y)


def assert_has(found, expected, **tolerance):
    assert {name: found[name] for name in expected} == pytest.approx(expected, **tolerance)


def assert_like_other_libraries(labels, mpp):
    """Pixel sums are scikit-image's, and the smooth boundary's are Shapely's."""
    found, masks = shapes_of(labels, *mpp), Masks.from_labels(labels)[1]
    points, sides, starts = find_boundaries(masks, np.zeros(len(masks), complex), *mpp)
    for i, region in enumerate(regionprops(labels, spacing=mpp)):
        own, own_sides = points[starts[i] : starts[i + 1]], sides[starts[i] : starts[i + 1]]
        hull = shapely.MultiPoint(np.column_stack([own.real, own.imag])).convex_hull
        corners = shapely.get_coordinates(hull)
        normals = np.diff(corners, axis=0)[:, ::-1] * (1, -1)
        expected = {
            "y_px": region.centroid[0] / mpp[0] + 0.5,
            "x_px": region.centroid[1] / mpp[1] + 0.5,
            "area_um2": region.area,
            "equivalent_diameter_um": region.equivalent_diameter_area,
            "perimeter_um": np.abs(own_sides).sum(),
            "height_um": np.ptp(own.imag),
            "width_um": np.ptp(own.real),
            "convex_area_um2": hull.area,
            "solidity": region.area / hull.area,
            "convex_perimeter_um": hull.length,
            "feret_max_um": np.linalg.norm(corners - corners[:, None], axis=2).max(),
            "feret_min_um": (np.ptp(corners @ normals.T, axis=0) / np.linalg.norm(normals, axis=1)).min(),
        }
        if region.axis_minor_length > 1.2 * max(mpp):
            expected |= {
                "major_axis_um": region.axis_major_length,
                "minor_axis_um": region.axis_minor_length,
                "aspect_ratio": region.axis_major_length / region.axis_minor_length,
                "eccentricity": region.eccentricity,
            }
        assert_has({name: values[i] for name, values in found.items()}, expected, abs=1e-6)
        assert (own.conj() * own_sides).imag.sum() / 2 == pytest.approx(region.area)
    assert all(np.isfinite(values).all() for values in found.values())
    for name in ("circularity", "extent", "solidity", "elliptical_deviation"):
        assert ((found[name] > 0) & (found[name] <= 1)).all()


def test_drawn_nuclei_match_other_libraries(field):
    assert_like_other_libraries(relabel_sequential(field[1])[0], (0.5, 0.5))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(np.int64, (6, 7), elements=integers(0, 3)), tuples(*[sampled_from([0.12, 0.5, 1.0])] * 2))
def test_any_labels_match_other_libraries(labels, mpp):
    assert_like_other_libraries(labels, mpp)


@pytest.mark.parametrize("mpp", PIXEL_SIZES)
def test_a_disc_is_round_and_solid_at_any_pixel_size(mpp):
    found = shape_of(np.abs(places(*mpp)) < 5, *mpp)
    widths = dict.fromkeys(["feret_max_um", "feret_min_um", "width_um", "height_um"], 10)
    expected = {"perimeter_um": 10 * np.pi, "radius_mean_um": 5, "extent": np.pi / 4, **widths}
    assert_has(found, expected, rel=0.005 + 0.04 * max(mpp))
    assert found["solidity"] > 0.995
    assert found["circularity"] > 0.98
    assert found["harmonic_8"] < 0.01


@pytest.mark.parametrize("mpp", PIXEL_SIZES)
@pytest.mark.parametrize("degrees", [0, 30, -65])
@pytest.mark.parametrize(("long", "short"), [(12, 6), (7, 3)])
def test_an_ellipse_has_its_known_size_at_any_pixel_size(mpp, degrees, long, short):
    turned = places(*mpp) * np.exp(-1j * np.radians(degrees))
    found = shape_of((turned.real / long) ** 2 + (turned.imag / short) ** 2 <= 1, *mpp)
    expected = {
        "perimeter_um": 4 * long * ellipe(1 - (short / long) ** 2),
        "major_axis_um": 2 * long,
        "minor_axis_um": 2 * short,
        "feret_max_um": 2 * long,
        "feret_min_um": 2 * short,
        "radius_min_um": short,
        "radius_max_um": long,
    }
    assert_has(found, expected, rel=0.01 + 0.015 * max(mpp), abs=0.6 * max(mpp))
    assert found["orientation_deg"] == pytest.approx(degrees, abs=3 * max(mpp))
    assert found["elliptical_deviation"] < 0.07 * max(mpp)
    assert found["solidity"] > 1 - 0.025 * max(mpp)


@pytest.mark.parametrize("mpp", [(0.1, 0.15), (0.5, 0.5)])
@pytest.mark.parametrize("lobes", range(2, 9))
def test_each_harmonic_finds_its_own_lobes(lobes, mpp):
    z = places(*mpp)
    found = shape_of(np.abs(z) < 10 + 1.5 * np.cos(lobes * np.angle(z) + 1), *mpp)
    assert_has(found, {f"harmonic_{k}": 0.15 * (k == lobes) for k in range(2, 9)}, abs=0.012)


@pytest.mark.parametrize("mpp", PIXEL_SIZES)
def test_a_notch_lowers_solidity_by_its_share(mpp):
    z, bitten = places(*mpp), shapely.Point(0, 0).buffer(6, 64) - shapely.Point(5, 0).buffer(3, 64)
    found = shape_of(shapely.contains_xy(bitten, z.real, z.imag), *mpp)
    assert found["solidity"] == pytest.approx(bitten.area / bitten.convex_hull.area, abs=0.03)


@pytest.mark.parametrize("mpp", PIXEL_SIZES)
def test_holes_and_pieces_count(mpp):
    z = places(*mpp)
    annulus = shape_of((np.abs(z) < 10) & (np.abs(z) > 5), *mpp)
    assert_has(annulus, {"perimeter_um": 30 * np.pi, "solidity": 0.75, "feret_max_um": 20}, rel=0.04)
    pair = shape_of((np.abs(z - 9) < 6) | (np.abs(z + 9) < 6), *mpp)
    expected = {"perimeter_um": 24 * np.pi, "convex_area_um2": 36 * np.pi + 18 * 12, "feret_max_um": 30}
    assert_has(pair, expected, rel=0.03)


def test_the_same_nuclei_have_the_same_shape_at_20x_and_40x():
    """Their own ripples are slight, so a staircase would swamp them."""
    random, tables = np.random.default_rng(0), []
    orders = np.arange(2, 9)
    waves = random.normal(0, 0.5, (150, 7, 2)) @ (1, 1j) / orders**2
    sizes, centres = random.uniform(2.5, 5, 150), random.random((150, 2)) @ (1, 1j)
    for mpp in (0.25, 0.5):
        z = places(mpp, mpp, 18) - centres[:, None, None]
        ripples = sum((waves[:, k - 2, None, None] * (z / np.abs(z)) ** k).real for k in orders)
        inside = np.abs(z) < sizes[:, None, None] * (1 + ripples)
        tables.append(shapes_of(np.vstack(inside * np.arange(1, 151)[:, None, None]), mpp, mpp))
    for name in tables[0].keys() - {"x_px", "y_px"}:
        fine, coarse = (table[name] for table in tables)
        assert abs((coarse - fine).mean()) < 0.25 * fine.std(), name


def test_a_square_deviates_from_its_ellipse_by_the_known_amount():
    square, disc = shapely.box(-1, -1, 1, 1), shapely.Point(0, 0).buffer(2 / np.sqrt(3), 64)
    deviation = shape_of(np.ones((201, 201)))["elliptical_deviation"]
    assert deviation == pytest.approx(1 - (square & disc).area / (square | disc).area, abs=0.001)


def test_pixels_over_a_micrometre_leave_no_staircase_either():
    assert shape_of(np.abs(places(3.0, 3.0, 90)) < 40, 3.0, 3.0)["circularity"] > 0.97


def test_one_pixel_is_a_disc_of_its_area():
    diameter = np.sqrt(4 / np.pi)
    expected = {"feret_max_um": diameter, "perimeter_um": np.pi * diameter, "solidity": 1}
    assert_has(shape_of(np.ones((1, 1))), expected, rel=0.02)


@pytest.mark.parametrize("line", [np.ones((1, 9)), np.ones((9, 1)), np.eye(9)])
def test_a_line_of_pixels_is_as_wide_as_one_pixel(line):
    assert shapes_of(line)["minor_axis_um"] == pytest.approx(shapes_of(np.ones((1, 1)))["major_axis_um"])
