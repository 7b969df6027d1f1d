import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from scipy import ndimage

from nucleiflow.core.masks import Masks
from nucleiflow.demo import Tissue, draw_field
from nucleiflow.features.outlines import trace_outlines


def polygons_of(labels, indices=None):
    ids, masks = Masks.from_labels(labels)
    found = trace_outlines(masks, np.arange(len(ids)) if indices is None else indices, labels.shape)
    starts = found.ring_starts, found.part_starts, found.starts
    return ids, shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, found.points.round(1), starts)


def assert_faithful(labels):
    ids, polygons = polygons_of(labels)
    assert shapely.is_valid(polygons).all()
    assert shapely.covers(shapely.box(0, 0, *labels.shape[::-1]), polygons).all()
    tree = shapely.STRtree(polygons)
    assert tree.query(polygons, "intersects").shape[1] == len(ids)
    y, x = np.indices(labels.shape).reshape(2, -1) + 0.5
    pixels, owners = tree.query(shapely.points(x, y), "intersects")
    drawn = np.zeros_like(labels)
    drawn.flat[pixels] = ids[owners]
    assert np.array_equal(drawn, labels)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=8), elements=integers(0, 3)))
def test_small_labels_give_valid_separate_polygons_of_exactly_their_pixels(labels):
    assert_faithful(labels)


@pytest.mark.parametrize("smoothing", [0, 0.6, 1, 3])
def test_noise_with_holes_necks_and_diagonal_contacts(smoothing):
    noise = np.random.default_rng(1).random((3, 70, 80))
    assert_faithful(ndimage.gaussian_filter(noise, (0, smoothing, smoothing)).argmax(axis=0))


def test_nested_rings_and_a_checkerboard():
    y, x = np.indices((21, 21))
    assert_faithful((np.maximum(abs(y - 10), abs(x - 10)) % 2) + 1)
    assert_faithful((y + x) % 2 + 1)
    assert_faithful((y + x) % 2)


@pytest.mark.parametrize(("mpp", "tolerance", "vertices"), [(0.25, 0.02, 26), (0.5, 0.05, 18)])
def test_polygons_keep_the_area_with_few_vertices(mpp, tolerance, vertices):
    labels = draw_field((256, 256), mpp, seed=2, tissue=Tissue.LYMPHOCYTES)[1]
    assert_faithful(labels)
    ids, polygons = polygons_of(labels)
    areas = np.bincount(labels.ravel())[ids]
    errors = (shapely.area(polygons) / areas - 1)[areas * mpp**2 > 10]
    assert abs(errors.mean()) < 0.01
    assert np.quantile(abs(errors), 0.98) < tolerance
    assert shapely.get_num_coordinates(polygons).mean() < vertices


@pytest.mark.parametrize("radius_px", [5, 8, 14, 40])
def test_a_disc_is_round_and_no_staircase(radius_px):
    y, x = np.indices((100, 100)) + 0.5
    (polygon,) = polygons_of((np.hypot(y - 50.3, x - 49.6) < radius_px).astype(int))[1]
    circle = shapely.Point(49.6, 50.3).buffer(radius_px, 64)
    assert polygon.length == pytest.approx(circle.length, rel=0.025)
    assert shapely.hausdorff_distance(polygon.boundary, circle.boundary, densify=0.2) < 0.65


def test_an_outline_is_the_same_whichever_others_are_traced(field):
    _, polygons = polygons_of(field[1])
    indices = np.arange(len(polygons))[::-3].copy()
    assert shapely.equals_exact(polygons_of(field[1], indices)[1], polygons[indices]).all()
