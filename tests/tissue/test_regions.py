import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.core.grid import Box, Grid
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.regions import Annotation, RegionMap, paint, polygons_of
from nucleiflow.tissue.squares import TISSUE

GRID = Grid(2000, 2000, 0.25, 0.25)
OUTER = Annotation("outer", "Tumor", shapely.box(0, 0, 1000, 1000))
INNER = Annotation("inner", "Stroma", shapely.box(200, 200, 600, 400))
IGNORED = Annotation("", "Ignore*", shapely.box(800, 0, 1200, 1000))
PX_MM2 = 0.25**2 / 1e6


def area_of(annotations, **settings):
    """Tissue fills the top 1600 rows of level 0."""
    squares = np.zeros((63, 63), np.uint8)
    squares[:50] = TISSUE
    area = AnalysedArea(squares, GRID, annotations, SlideSettings(**settings))
    area.mark_excluded()
    return area


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.09, 1), st.floats(0.09, 1), st.integers(-20, 40))
def test_painting_agrees_with_shapely(seed, mpp_y, mpp_x, start):
    grid = Grid(1000, 1000, mpp_y, mpp_x)
    corners = np.random.default_rng(seed).uniform(-10, 80, (12, 2)) * (grid.step_x, grid.step_y)
    polygons = polygons_of(shapely.make_valid(shapely.Polygon(corners)))
    y, x = np.mgrid[start : start + 50, start : start + 60] + 0.5
    expected = shapely.contains_xy(polygons, x * grid.step_x, y * grid.step_y)
    assert np.array_equal(paint(polygons, grid, Box(start, start, start + 50, start + 60)), expected)


@pytest.mark.parametrize(
    ("mode", "total_px", "regions_px", "ids"),
    [
        ("restrict", 800_000, [720_000, 80_000], [1, 2]),
        ("label", 2_800_000, [720_000, 80_000], [1, 2, 0]),
        ("exclude", 2_000_000, [], [0, 0, 0]),
    ],
)
def test_areas_and_owners_in_each_mode(mode, total_px, regions_px, ids):
    area = area_of([OUTER, INNER, IGNORED], regions=mode)
    assert area.total.tissue_mm2 == pytest.approx(total_px * PX_MM2)
    assert [region.area_mm2 / PX_MM2 for region in area.regions] == pytest.approx(regions_px)
    points = np.array([100.0, 300, 1500])[: len(ids)]
    assert area.region_map.ids_at(points, points).tolist() == ids


def test_a_file_of_exclusions_alone_leaves_the_rest():
    assert area_of([IGNORED]).total.tissue_mm2 == pytest.approx(2_800_000 * PX_MM2)


def test_a_centroid_just_outside_its_region_still_belongs_to_it():
    assert area_of([INNER]).region_map.ids_at(np.array([199.8]), np.array([300.0])).tolist() == [1]


@pytest.mark.parametrize("tile_px", [128, 300, 2048])
def test_tiles_cover_the_analysed_area_once(tile_px):
    area = area_of([Annotation("disc", "", shapely.Point(900, 1300).buffer(500))])
    covered = np.zeros(GRID.shape, int)
    for tile in area.tiles(tile_px):
        covered[tile.slices] += 1
    analysed = area.mask(Box(0, 0, *GRID.shape))
    assert covered.max() == 1 and covered[analysed].all() and covered.sum() < 1.4 * analysed.sum()


def test_each_of_many_regions_loses_only_the_exclusions_on_it():
    corners = [(x, y) for x in range(0, 2000, 200) for y in range(0, 1600, 200)]
    regions = [Annotation("", "Tumor", shapely.box(x, y, x + 100, y + 100)) for x, y in corners]
    ignored = [Annotation("", "Ignore*", shapely.box(x + 80, y, x + 120, y + 20)) for x, y in corners[::2]]
    area = area_of(regions + ignored)
    assert [region.area_mm2 / PX_MM2 for region in area.regions] == pytest.approx([9600, 10_000] * 40)


@pytest.mark.parametrize("mode", ["restrict", "exclude"])
@pytest.mark.parametrize("window", [Box(0, 0, 40, 40), Box(110, 110, 130, 130), Box(90, 290, 420, 620)])
def test_a_window_is_painted_as_it_is_in_the_whole_slide(mode, window):
    sieve = OUTER.geometry - INNER.geometry - shapely.Point(700, 700).buffer(90)
    region_map = area_of([Annotation("sieve", "", sieve)], regions=mode).region_map
    inside = paint(sieve, GRID, Box(0, 0, *GRID.shape))[window.slices]
    assert np.array_equal(region_map.allowed(window), inside == (mode == "restrict"))


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_regions_and_exclusions_agree_with_shapely(seed):
    rng = np.random.default_rng(seed)
    shapes = [polygons_of(shapely.make_valid(shapely.Polygon(c))) for c in rng.uniform(0, 200, (7, 8, 2))]
    drawn = [Annotation("", "", shape, negative=i >= 5) for i, shape in enumerate(shapes)]
    region_map, window = RegionMap(drawn, SlideSettings(regions="label"), GRID), Box(10, 20, 90, 80)
    y, x = 2 * np.mgrid[window.slices] + 1.0
    expected = np.zeros(window.shape, int)
    for i in [*np.argsort(-shapely.area(shapes[:5])), 5, 6]:
        expected[shapely.contains_xy(shapes[i], x, y)] = i + 1 if i < 5 else 0
    assert np.array_equal(sum((i + 1) * region_map.owned_by(i, window) for i in range(5)), expected)
    assert np.array_equal(region_map.ids_at(x.ravel(), y.ravel()), expected.ravel())
