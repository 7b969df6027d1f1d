import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers, sampled_from, tuples
from scipy.spatial import KDTree

import nucleiflow
from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.errors import InputError
from nucleiflow.features import nucleus
from nucleiflow.features.catalogue import ANY_COLUMN, COLUMNS, GROUPS
from nucleiflow.stain.density import STAINS
from nucleiflow.stain.reference import StainReference

WHITE = (255, 255, 255)


def test_every_image_feature_is_returned_under_the_label_s_own_id(field):
    table = nucleiflow.measure(*field, mpp=0.5)
    left_out = {column.name for column in GROUPS["Segmentation"] + GROUPS["Places"]}
    assert list(table) == [name for name in COLUMNS if name not in left_out]
    assert len(table.columns) - len(GROUPS["Position"]) >= 80
    assert table["nucleus_id"].tolist() == np.unique(field[1])[1:].tolist()


def test_no_nuclei_give_the_same_columns(field):
    rgb, labels = field
    empty = nucleiflow.measure(rgb, 0 * labels, mpp=0.5)
    pd.testing.assert_frame_equal(empty, nucleiflow.measure(rgb, labels, mpp=0.5)[:0])


def test_neighbours_match_a_tree_with_unequal_pixels(field):
    table = nucleiflow.measure(*field, mpp=(0.5, 0.8))
    points = table[["x_px", "y_px"]].to_numpy() * (0.8, 0.5)
    tree = KDTree(points)
    assert table["nearest_neighbour_um"].tolist() == pytest.approx(tree.query(points, 2)[0][:, 1])
    image = shapely.box(0, 0, field[1].shape[1] * 0.8, field[1].shape[0] * 0.5)
    for name, radius_um, unit in (("near_neighbours", 20, 1), ("local_density_per_mm2", 50, np.pi * 0.05**2)):
        discs = shapely.buffer(shapely.points(points), radius_um)
        seen = shapely.area(shapely.intersection(discs, image)) / shapely.area(discs)
        expected = (tree.query_ball_point(points, radius_um, return_length=True) - 1) / seen / unit
        np.testing.assert_allclose(table[name], expected, rtol=0.04, atol=0.5)


@pytest.mark.parametrize("mpp", [0.092, 0.25, 0.346, (0.25, 0.5), 1.0])
def test_a_disc_of_known_stain_measures_the_same_at_any_pixel_size(mpp):
    mpp_y, mpp_x = np.broadcast_to(mpp, 2)
    y, x = np.mgrid[: round(40 / mpp_y), : round(40 / mpp_x)] + 0.5
    disc = np.hypot(y * mpp_y - 20.2, x * mpp_x - 19.6) < 10
    densities = np.where(disc[..., None], [0.8, 0.1], [0.05, 0.3]) @ STAINS[:2]
    row = nucleiflow.measure(
        np.rint(255 * 10**-densities).astype(np.uint8), disc.astype(int), mpp, WHITE
    ).iloc[0]
    assert row["haematoxylin_median_od"] == pytest.approx(0.8, abs=0.01)
    assert row["haematoxylin_mean_od"] == pytest.approx(0.8, abs=0.04)
    assert row["ring_eosin_mean_od"] == pytest.approx(0.3, abs=0.02)
    assert row["ring_area_um2"] == pytest.approx(np.pi * (12**2 - 10**2), rel=0.1)
    assert np.isnan(row["nearest_neighbour_um"])


def test_only_nuclei_on_the_border_are_on_the_edge():
    labels = np.zeros((20, 20), int)
    labels[:4, 8:12], labels[8:12, 1:5], labels[8:12, 16:], labels[15:19, 8:12] = 1, 2, 3, 4
    table = nucleiflow.measure(np.full((20, 20, 3), 200, np.uint8), labels, 0.25)
    assert table["on_edge"].tolist() == [True, False, True, False]


def test_the_analysed_area_has_an_edge_too():
    labels, analysed = np.zeros((30, 30), int), np.ones((30, 30), bool)
    labels[5:10, 15:20], labels[20:25, 14:19], analysed[:, 20:] = 1, 2, False
    masks, rgb = Masks.from_labels(labels)[1], np.full((30, 30, 3), 200, np.uint8)
    grid = Grid(30, 30, 0.5, 0.5)
    found = nucleus.measure_nuclei(
        masks, np.arange(2), rgb, analysed, Box(0, 0, 30, 30), grid, WHITE, StainReference(1, 1)
    )
    assert found["on_edge"].tolist() == [True, False]
    assert found["ring_area_um2"][0] < found["ring_area_um2"][1]


def test_values_do_not_depend_on_how_nuclei_are_batched(field, monkeypatch):
    rgb, labels = np.tile(field[0], (8, 1, 1)), np.vstack([field[1] + k * (field[1] > 0) for k in range(8)])
    whole = nucleiflow.measure(rgb, labels, mpp=0.5)
    assert len(whole) > 256
    monkeypatch.setattr(nucleus, "NUCLEI_AT_ONCE", 50)
    pd.testing.assert_frame_equal(nucleiflow.measure(rgb, labels, mpp=0.5), whole, check_exact=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=integers(0, 4)),
    tuples(*[sampled_from([0.092, 0.25, 0.5, 1.0])] * 2),
)
def test_any_labels_give_finite_values(labels, mpp):
    rgb = np.random.default_rng(0).choice(np.uint8([0, 90, 255]), (*labels.shape, 3))
    table = nucleiflow.measure(rgb, labels, mpp)
    areas = [(labels == i).sum() * mpp[0] * mpp[1] for i in np.unique(labels[labels > 0])]
    assert table["area_um2"].tolist() == pytest.approx(areas)
    assert np.isfinite(table.filter(regex="^(?!ring|nearest)").to_numpy(float)).all()
    assert (table["haematoxylin_min_od"] <= table["haematoxylin_mean_od"]).all()


def test_views_and_alpha_change_nothing(field):
    rgb, labels = field
    rgba = np.asfortranarray(np.dstack([rgb, np.full(labels.shape, 255, np.uint8)]))
    rgba.flags.writeable = False
    found = nucleiflow.measure(rgba, np.asfortranarray(labels), 0.5)
    pd.testing.assert_frame_equal(found, nucleiflow.measure(rgb, labels, 0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rgb": np.zeros((4, 4), np.uint8)}, "8-bit RGB"),
        ({"rgb": np.zeros((4, 4, 3))}, "8-bit RGB"),
        ({"labels": np.zeros((4, 5), int)}, "shape"),
        ({"labels": np.zeros((4, 4), bool)}, "integer ids"),
        ({"labels": np.full((4, 4), -1)}, "negative"),
        *(({"mpp": mpp}, "micrometres per pixel") for mpp in (0, 250, np.nan, None, "0.25", (1, 1, 1))),
        *(({"glass": glass}, "red, green and blue") for glass in ((0, 0, 0), (1.0, 1.0), 240, (1, 1, 999))),
        *(
            ({"reference": pair}, "haematoxylin and eosin")
            for pair in (0.7, (0.7, 0), (1, np.nan), "ab", (1, None))
        ),
    ],
)
def test_wrong_arguments_are_named(change, message):
    arguments = {"rgb": np.zeros((4, 4, 3), np.uint8), "labels": np.zeros((4, 4), int), "mpp": 0.25}
    with pytest.raises(InputError, match=message):
        nucleiflow.measure(**arguments | change)


def test_the_docs_define_every_column_as_the_catalogue_does():
    page = (Path(__file__).parents[2] / "docs" / "features.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \| ?(.*?) \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(column.name, column.unit, column.meaning) for column in ANY_COLUMN.values()]
