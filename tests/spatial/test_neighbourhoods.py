"""Point processes with known answers, in a domain with bays, holes and a stroke of ink."""

import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay, distance_matrix

from nucleiflow.core.grid import Grid
from nucleiflow.features.legend import legend_for
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.spatial.analysis import describe
from nucleiflow.spatial.architecture import MAX_RADIUS_UM, delaunay, spanning_tree
from nucleiflow.spatial.site import estimated_site, mapped_site
from nucleiflow.spatial.sums import measures, pooled
from nucleiflow.tissue.regions import Annotation, RegionMap
from nucleiflow.tissue.squares import BLURRED, INK, TISSUE, is_analysed, is_usable, squares_at

SIDE_UM, GRID = 3200, Grid(12_800, 6400, 0.25, 0.5)
MPP = np.array([0.5, 0.25])
LEGEND = legend_for(["epithelial", "lymphocyte", "stromal"], [(0, 0, 0)] * 3)
EPITHELIAL, LYMPHOCYTE, STROMAL = range(3)


def awkward():
    y, x = (np.indices((400, 400)) + 0.5) * 8
    tissue = (x > 200) & ((x % 400 > 160) | (y > 2000)) & (np.hypot(x % 500 - 250, y % 500 - 250) > 110)
    squares = np.where(tissue, TISSUE, 0) | np.where(np.hypot(x - 2500, y - 2600) < 200, BLURRED, 0)
    return np.where(abs(x - y) < 70, INK, squares).astype(np.uint8)


SQUARES = awkward()
USABLE_MM2 = is_usable(SQUARES).sum() * 64e-6


def poisson(per_mm2, seed):
    random = np.random.default_rng(seed)
    return random.uniform(-100, SIDE_UM + 100, (random.poisson(per_mm2 * (SIDE_UM / 1000 + 0.2) ** 2), 2))


def thomas(parents_per_mm2, children, sigma_um, seed):
    """The points, and the number of each one's parent."""
    parents, random = poisson(parents_per_mm2, seed), np.random.default_rng(seed + 1)
    families = np.arange(len(parents)).repeat(random.poisson(children, len(parents)))
    return parents[families] + random.normal(0, sigma_um, (len(families), 2)), families


def drawn(class_name, shape_um):
    return Annotation("", class_name, shapely.transform(shape_um, lambda points: points / MPP))


class Slide:
    def __init__(self, points, types=None, annotations=(), regions="label", squares=SQUARES, is_mapped=True):
        slide_settings, annotations = SlideSettings(regions=regions), list(annotations)
        labels = RegionMap(annotations, SlideSettings(regions="label"), GRID)
        ids = labels.ids_at(*(points / MPP).T)
        seen = is_analysed(squares_at(squares, points)) & ((points > 0) & (points < SIDE_UM)).all(axis=1)
        seen &= (ids > 0) | (regions == "label")
        for left_out in (one for one in annotations if one not in labels.named):
            seen &= ~shapely.contains_xy(left_out.geometry, *(points / MPP).T)
        self.points, self.ids = points[seen], ids[seen]
        self.types = np.zeros(seen.sum(), int) if types is None else types[seen]
        if is_mapped:
            self.site = mapped_site(self.points, squares, GRID, annotations, slide_settings, 250)
        else:
            usable, size = is_usable(squares_at(squares, self.points)), np.full(2, SIDE_UM)
            self.site = estimated_site(self.points, usable, self.ids, len(labels.named), size, USABLE_MM2)
        legend, classes = [] if types is None else LEGEND, [one.class_name for one in labels.named]
        self.found = describe(
            self.points, self.types, self.ids, self.site, legend, classes, NeighbourhoodSettings()
        )
        self.columns, self.row = self.found.columns, measures(self.found.whole)

    def region(self, *ids):
        return measures(pooled(self.found.regions[each] for each in ids))


def typed(*patterns):
    return np.vstack(patterns), np.arange(len(patterns)).repeat(list(map(len, patterns)))


def assert_poisson(row, per_mm2, within):
    spacing_um = 1000 / per_mm2**0.5
    known = {f"ripley_l_{radius}um": radius for radius in (20, 50, 100)} | {
        "delaunay_edge_um_mean": 32 / (9 * np.pi) * spacing_um,
        "delaunay_edge_um_cv": (5 / np.pi / (32 / (9 * np.pi)) ** 2 - 1) ** 0.5,
        "delaunay_area_um2_mean": spacing_um**2 / 2,
        "delaunay_area_um2_cv": (35 / (2 * np.pi**2) - 1) ** 0.5,
        "spanning_tree_edge_um_mean": 0.6475 * spacing_um,
    }
    assert {name: row[name] for name in known} == pytest.approx(known, rel=within)


def test_a_poisson_process_has_its_known_measures_despite_the_edges():
    slides = [Slide(poisson(1500, seed)) for seed in range(4)]
    assert_poisson(measures(pooled(slide.found.whole for slide in slides)), 1500, within=0.015)
    # Without the correction, L would be a tenth too small.
    assert slides[0].columns["neighbours_within_100um"].mean() < 0.85 * 1500 * np.pi * 0.1**2
    assert not [
        name for name in [*slides[0].row, *slides[0].columns] if "lymphocyte" in name or "_and_" in name
    ]


@pytest.mark.parametrize("mode", ["label", "restrict"])
def test_each_region_is_a_domain_of_its_own(mode):
    ring = shapely.Point(1600, 1600).buffer(1300).difference(shapely.Point(1600, 1600).buffer(700))
    sparse, dense = poisson(2000, 1), poisson(6000, 2)
    in_ring = [shapely.contains_xy(ring, *points.T) for points in (sparse, dense)]
    artefact = drawn("Artefact", shapely.box(1500, 2000, 1700, 3200))
    annotations = [drawn("Stroma", shapely.box(0, 0, SIDE_UM, 3000)), drawn("Tumor", ring), artefact]
    slide = Slide(np.vstack([sparse[~in_ring[0]], dense[in_ring[1]]]), None, annotations, mode)
    assert_poisson(slide.region(2), 6000, within=0.04)
    assert slide.region(1)["ripley_l_100um"] == pytest.approx(100, rel=0.01)
    assert slide.row["ripley_l_50um"] > 54


def test_clusters_have_the_known_l_of_a_thomas_process():
    radii, sums = np.array([20, 50, 100]), []
    for seed in range(0, 16, 2):
        points, families = thomas(200, 10, 15, seed)
        sums.append(
            Slide(
                points,
                np.where(
                    families % 2,
                    LYMPHOCYTE,
                    np.random.default_rng(seed).choice([EPITHELIAL, STROMAL], len(points)),
                ),
            ).found.whole
        )
    row, excess = measures(pooled(sums)), (1 - np.exp(-(radii**2) / (4 * 15**2))) / 200e-6
    for suffix, known in {
        "": excess,
        "_epithelial_and_stromal": 2 * excess,
        "_lymphocyte_and_stromal": 0,
    }.items():
        found = [row[f"ripley_l_{radius}um{suffix}"] for radius in radii]
        assert found == pytest.approx(np.sqrt(radii**2 + known / np.pi), rel=0.04)
    assert (
        row["enrichment_20um_epithelial_and_stromal"]
        > 1.5
        > 0.5
        > row["enrichment_20um_lymphocyte_and_stromal"]
    )


def test_shuffled_types_are_not_enriched_however_nuclei_cluster():
    points, _ = thomas(200, 20, 15, 0)
    row = Slide(points, np.random.default_rng(0).choice(3, len(points), p=[0.5, 0.2, 0.3])).row
    assert [value for name, value in row.items() if name.startswith("enrichment")] == pytest.approx(
        [1] * 6, abs=0.04
    )


def test_each_nucleus_has_the_neighbours_that_all_distances_give():
    lattice = np.indices((12, 12)).reshape(2, -1).T * 10.0 + 2200  # Some distances are exactly a radius.
    slide = Slide(
        *typed(np.vstack([poisson(200, 0), lattice, lattice[:2]]), poisson(3, 1), np.array([(2310, 2910)]))
    )
    distances = distance_matrix(slide.points, slide.points) + np.diag(np.full(len(slide.points), np.inf))
    for kind, one in enumerate(LEGEND):
        nearest = distances[:, slide.types == kind].min(axis=1, initial=np.inf)
        np.testing.assert_allclose(
            slide.columns[f"nearest_{one.name}_um"], np.where(nearest < np.inf, nearest, np.nan), 1e-6
        )
        for radius in (20, 50, 100):
            near = distances <= radius
            np.testing.assert_array_equal(slide.columns[f"neighbours_within_{radius}um"], near.sum(axis=1))
            shares = near[:, slide.types == kind].sum(axis=1) / np.where(
                near.any(axis=1), near.sum(axis=1), np.nan
            )
            np.testing.assert_allclose(
                slide.columns[f"{one.name}_percent_within_{radius}um"], 100 * shares, 1e-6
            )
    outside = (np.argwhere(~np.pad(is_usable(SQUARES), 1))[:, ::-1] - 0.5) * 8
    to_edge = distance_matrix(slide.points[:100], outside).min(axis=1)
    np.testing.assert_allclose(slide.columns["analysed_edge_um"][:100], to_edge - 4, atol=6)


@pytest.mark.parametrize("seed", range(4))
def test_the_triangles_and_the_tree_are_scipys(seed):
    points = thomas(10 * 2**seed, 12, 40, seed)[0] + 400
    theirs = Delaunay(points).simplices
    polygons = shapely.polygons(points[theirs])
    sides = np.linalg.norm(points[theirs] - points[np.roll(theirs, 1, axis=1)], axis=2)
    small = theirs[sides.prod(axis=1) / (4 * shapely.area(polygons)) <= MAX_RADIUS_UM]
    assert sorted(map(sorted, delaunay(points).tolist())) == sorted(map(sorted, small.tolist()))

    points = (
        np.random.default_rng(seed)
        .normal(200, 20, (300, 2))
        .clip(150 + points[:300] / 1e3, 250 + points[:300] / 1e3)
    )
    first, second = spanning_tree(points, delaunay(points)).T
    distances = distance_matrix(points, points)
    assert distances[first, second].sum() == pytest.approx(minimum_spanning_tree(distances).sum(), rel=0.005)


def test_a_lattice_has_no_variation():
    row = Slide(np.indices((200, 200)).reshape(2, -1).T * 16.0 + 3).row
    assert (row["delaunay_area_um2_mean"], row["delaunay_area_um2_cv"]) == (128, 0)
    assert (row["spanning_tree_edge_um_mean"], row["spanning_tree_edge_um_cv"]) == (16, 0)


def test_infiltration_follows_the_distance_from_the_edge_of_a_class():
    disc, points = shapely.Point(1600, 1600).buffer(1000, 64), poisson(16_000, 0)
    halves = [drawn("Tumor", disc & shapely.box(left, 0, left + 1500, SIDE_UM)) for left in (0, 1500)]
    truth = {
        "inside_over_250": 200,
        "inside_100_to_250": 1000,
        "inside_50_to_100": 4000,
        "inside_0_to_50": 8000,
    }
    truth |= {"outside_0_to_50": 14_000, "outside_50_to_100": 8000, "outside_100_to_250": 4000}
    bands = np.digitize(np.hypot(*(points - 1600).T), [750, 900, 950, 1000, 1050, 1100])
    is_lymphocyte = np.random.default_rng(1).random(len(points)) * 16_000 < np.array([*truth.values()])[bands]
    slide = Slide(points, is_lymphocyte.astype(int), halves)
    for band, per_mm2 in truth.items():
        name = f"infiltration_tumor_{band}um_lymphocyte_nuclei_per_mm2"
        assert slide.row[name] == pytest.approx(per_mm2, rel=0.1, abs=60)
        assert slide.region(1, 2)[name] == pytest.approx(slide.row[name])
        assert slide.row[f"infiltration_tumor_{band}um_nuclei_per_mm2"] == pytest.approx(16_000, rel=0.06)


def test_the_distance_to_a_regions_edge_is_shapelys():
    holed = shapely.Point(1500, 1500).buffer(1200) - shapely.box(1000, 1000, 1300, 1900)
    lapping = shapely.Polygon([(2000, 1200), (3100, 1000), (2900, 2100)])
    artefact = drawn("Ignore", shapely.box(600, 600, 800, 2400))
    slide = Slide(poisson(300, 0), None, [drawn("A", holed), artefact, drawn("B", lapping)])
    found = slide.columns["region_edge_um"]
    for region, shape in ((1, holed - lapping), (2, lapping)):
        own = slide.ids == region
        np.testing.assert_allclose(
            found[own], shapely.distance(shapely.points(slide.points[own]), shape.boundary), atol=1
        )
    assert np.isnan(found[slide.ids == 0]).all()


def test_lymphocytes_are_counted_in_epithelium_and_in_stroma():
    def in_nest(points, wanted):
        return points[(points[:, 1] % 1600 < 800) == wanted]

    lymphocytes = np.vstack([in_nest(poisson(300, 0), True), in_nest(poisson(1500, 1), False)])
    row = Slide(*typed(in_nest(poisson(6000, 2), True), lymphocytes, in_nest(poisson(1000, 3), False))).row
    in_nests = is_usable(SQUARES)[np.arange(400) % 200 < 100].sum() / is_usable(SQUARES).sum()
    assert row["epithelium_percent"] == pytest.approx(100 * in_nests, abs=1.5)
    assert row["lymphocytes_per_mm2_in_epithelium"] == pytest.approx(300, rel=0.15)
    assert row["lymphocytes_per_mm2_in_stroma"] == pytest.approx(1500, rel=0.04)
    assert row["aggregates"] == 0


def test_planted_aggregates_are_found_also_where_the_edge_cuts_them():
    centres, crowd = np.array([(500, 2500), (1500, 3000), (3200, 2500), (1000, 3200)]), poisson(10_000, 0)
    crowd = crowd[distance_matrix(crowd, centres).min(axis=1) < 120]
    left = drawn("Tumor", shapely.box(0, 0, 1050, SIDE_UM))
    slide = Slide(*typed(poisson(2000, 1), np.vstack([poisson(400, 2), crowd])), [left])
    assert (slide.row["aggregates"], slide.region(1)["aggregates"]) == (4, 2)
    assert slide.row["aggregates_per_mm2"] == pytest.approx(4 / USABLE_MM2, rel=1e-3)
    assert slide.row["aggregate_area_percent"] == pytest.approx(
        100 * 3 * np.pi * 0.12**2 / USABLE_MM2, rel=0.15
    )
    to_centres, ids = distance_matrix(slide.points, centres), slide.columns["aggregate_id"]
    assert sorted(np.bincount(ids[column < 100]).argmax() for column in to_centres.T) == [1, 2, 3, 4]
    assert not ids[to_centres.min(axis=1) > 160].any()


@pytest.mark.parametrize("per_mm2", [1500, 6000])
def test_without_a_map_the_area_is_estimated(per_mm2):
    slide = Slide(
        poisson(per_mm2, 0), None, [drawn("Tumor", shapely.box(0, 2200, SIDE_UM, SIDE_UM))], is_mapped=False
    )
    assert slide.site.domain.area_mm2[0] == pytest.approx(USABLE_MM2, rel=0.002)
    assert_poisson(slide.row, per_mm2, within=0.05)
    assert slide.row["infiltration_tumor_outside_100_to_250um_nuclei_per_mm2"] == pytest.approx(
        per_mm2, rel=0.1
    )


@pytest.mark.parametrize("is_mapped", [True, False])
@pytest.mark.parametrize(
    "points", [[], [(600, 2500)], [(600, 2500)] * 4, [(600 + i, 2500) for i in range(5)]]
)
def test_next_to_no_nuclei_give_empty_measures(points, is_mapped):
    points, region = np.array(points, float).reshape(-1, 2), drawn("", shapely.box(1, 1, 3, 3))
    squares = SQUARES if len(points) else np.zeros_like(SQUARES)
    slide = Slide(points, np.ones(len(points), int), [region], squares=squares, is_mapped=is_mapped)
    assert slide.row["ripley_l_20um_epithelial_and_lymphocyte"] is None
    assert slide.region(1) == {"aggregates": 0} | ({} if is_mapped else {"area_is_estimated": True})
    assert all(len(values) == len(points) for values in slide.columns.values())
    assert all(value is None or np.isfinite(value) for value in slide.row.values())
