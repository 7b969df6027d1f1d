"""Telling H-DAB from H&E, its colours, its tissue and its nuclei."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import color
from skimage.data import immunohistochemistry

import nucleiflow
from nucleiflow.api.image import InspectedImage
from nucleiflow.demo.field import draw_field
from nucleiflow.demo.immunostain import COUNTERSTAIN, DAB, draw_immunostain
from nucleiflow.demo.layout import Tissue
from nucleiflow.errors import InputError
from nucleiflow.evaluation.centres import match_centres
from nucleiflow.evaluation.scores import score
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings
from nucleiflow.stain_types import HDAB, HE
from nucleiflow.tissue.squares import INK, PADDING, has

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs the public data sets in ../shared/data")


def inspected(rgb, mpp=0.5):
    return InspectedImage.of(np.ascontiguousarray(rgb), mpp, Settings(), to_segment=False)


def verdict(rgb, mpp=0.5):
    image = inspected(rgb, mpp)
    return "other" if image.stain_type.is_ruled_out(image.samples, image.glass) else image.stain_type.name


def dyed(rgb, amount, dye):
    return (rgb * 10 ** -np.multiply.outer(amount, dye)).astype(np.uint8)


def degrees_between(a, b):
    return np.degrees(np.arccos(np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)))


def in_glass(tissue=Tissue.EPITHELIUM, side=640):
    layout = np.full((side + 384, side + 384), Tissue.GLASS)
    layout[192:-192, 192:-192] = tissue
    return layout


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("counterstain", [0.15, 0.7])
def test_it_is_known_however_much_is_brown(share, counterstain):
    assert verdict(draw_immunostain((512, 512), positive_share=share, counterstain=counterstain)[0]) == "hdab"


def test_pigment_on_h_and_e_and_other_dyes_are_not_dab():
    rgb, labels = draw_field((512, 512), tissue=Tissue.EPITHELIUM)
    grains = cv2.GaussianBlur(np.random.default_rng(0).normal(size=labels.shape), (0, 0), 3) > 0.06
    for pigment in ((0.42, 0.58, 0.7), (0.2, 0.5, 0.84)):  # melanin, haemosiderin
        assert verdict(dyed(rgb, 0.8 * grains, pigment)) != "hdab"
    assert verdict(rgb) == verdict(draw_field((512, 512), haematoxylin=0.3, eosin=0.25)[0]) == "he"
    blue = draw_immunostain((512, 512), tissue=Tissue.EPITHELIUM, positive_share=0)[0]
    assert verdict(dyed(blue, 0.8 * (labels % 2), (0.21, 0.85, 0.48))) != "hdab"  # a red chromogen
    red = dyed(np.full_like(rgb, 243), 0.6 * (labels > 0), (0.21, 0.85, 0.48))
    assert verdict(dyed(red, 0.5 * ~grains * (labels == 0), (0.87, 0.46, 0.16))) == "other"  # Alcian blue
    assert verdict(immunohistochemistry()) == "hdab"


@needs_data
@pytest.mark.parametrize("index", sorted(DATA.glob("*/*/index.csv")), ids=lambda index: index.parent.name)
def test_real_fields_are_taken_for_what_they_are(index):
    rows = pd.read_csv(index).fillna({"mpp": 0.27})
    for row in rows[:: len(rows) // 12 + 1].itertuples():
        rgb = np.array(Image.open(index.parent / row.image).convert("RGB"))
        assert inspected(rgb, row.mpp).stain_type is (HDAB if "ihc" in index.parts else HE), row.image


@needs_data
@pytest.mark.parametrize("name", ["nuinsseg/human_testis_3.jpg", "tnbc/01_3.jpg", "tnbc/07_3.jpg"])
def test_a_whole_slide_of_h_and_e_that_is_poor_in_eosin_stays_h_and_e(name):
    field = np.array(Image.open(DATA / "nuclei" / name).convert("RGB").reduce(2))
    assert inspected(np.tile(field, (4, 4, 1))).stain_type is HE


@pytest.mark.parametrize("share", [0, 0.3])
def test_the_dyes_are_the_slides_own_even_without_brown(share):
    rgb = draw_immunostain((1024, 1024), tissue=in_glass(), positive_share=share)[0]
    blue, brown, _ = inspected(rgb).staining.reference.dyes
    assert degrees_between(blue, COUNTERSTAIN) < 1.5 < 7 < degrees_between(blue, color.rgb_from_hdx[0])
    assert degrees_between(brown, DAB) < 3


@pytest.mark.parametrize("cast", [(1, 1, 1), (0.95, 0.95, 0.85)])
def test_dab_is_the_amount_that_was_drawn_whatever_the_lamp(cast):
    rgb, labels, dab_od = draw_immunostain((1024, 1024), tissue=in_glass())
    table = nucleiflow.measure((rgb * cast).astype(np.uint8), labels, 0.5)
    assert table["dab_mean_od"].to_numpy() == pytest.approx(dab_od[1:], rel=0.2, abs=0.04)
    assert table["dab_positive"].tolist() == (dab_od[1:] > 0).tolist()
    assert not table.filter(like="eosin").columns.any()


@pytest.mark.parametrize("tissue", [Tissue.STROMA, Tissue.EPITHELIUM])
def test_a_barely_visible_counterstain_is_tissue_and_glass_is_not(tissue):
    layout = in_glass(tissue)
    analysed = inspected(
        draw_immunostain(layout.shape, tissue=layout, positive_share=0.02, counterstain=0.1)[0]
    ).analysed
    assert analysed[layout == tissue].mean() > 0.9
    assert analysed.sum() < 1.1 * np.count_nonzero(layout == tissue)


def test_black_dab_is_tissue_beside_true_ink_and_padding():
    layout = in_glass()
    rgb, labels, _ = draw_immunostain(layout.shape, tissue=layout, positive_share=0.7)
    sheet = cv2.GaussianBlur(cv2.circle(np.zeros(labels.shape), (500, 500), 70, 1, -1), (0, 0), 6)
    stroke = np.zeros(labels.shape)
    stroke[40:130, 150:900] = 1
    rgb = dyed(dyed(rgb, 7 * sheet, DAB), cv2.GaussianBlur(stroke, (0, 0), 5), (1.3, 1.3, 1.25))
    rgb[-128:] = 0
    image = inspected(rgb)
    assert rgb[500, 500].max() <= 3 and image.analysed[200:-200, 200:-200].all()
    assert has(INK, image.area.squares[3:8, 12:54]).all() and has(PADDING, image.area.squares[-8:]).all()


def test_black_and_faint_nuclei_are_found_side_by_side_whatever_the_tiles():
    rgb, truth, dab_od = draw_immunostain((400, 400), tissue=Tissue.EPITHELIUM, counterstain=0.2)
    rgb = dyed(rgb, cv2.GaussianBlur(2.0 * (dab_od > 0)[truth], (0, 0), 0.6), DAB)
    found = nucleiflow.segment(rgb, 0.5)
    assert score(truth, found).f1 > 0.9
    assert np.array_equal(found, nucleiflow.segment(rgb, 0.5, settings=Settings(tile_px=171)))


@needs_data
def test_real_ki67_is_scored_as_it_was_marked():
    folder, sums, errors = DATA / "ihc/bcdata", np.zeros((2, 2)), []
    for name, marked in pd.read_csv(folder / "points.csv").groupby("image"):
        rgb, is_positive = np.array(Image.open(folder / name)), marked["type"] == "positive"
        found = nucleiflow.measure(rgb, nucleiflow.segment(rgb, 0.25), 0.25)
        for sign in (0, 1):
            pair = marked[is_positive == sign], found[found["dab_positive"] == sign]
            partners = match_centres(*(0.25 * some[["x_px", "y_px"]].to_numpy() for some in pair), 4)
            sums[sign] += 2 * np.count_nonzero(partners >= 0), sum(map(len, pair))
        errors.append(abs(found["dab_positive"].mean() - is_positive.mean()))
    assert (sums[:, 0] / sums[:, 1] >= (0.65, 0.8)).all() and np.mean(errors) <= 0.08


def test_what_was_tuned_serves_h_and_e_unless_the_stain_is_named(tmp_path):
    tuned = {"network_weights": tmp_path / "mine.onnx", "hybrid": {"min_agreement": 0.9, "min_area_um2": 20}}
    mixed, named = (Settings(stain_type=name, segmentation=tuned) for name in ("auto", "hdab"))
    assert HE.adapted(mixed) == mixed
    for settings, is_the_users in ((mixed, False), (named, True)):
        adapted = HDAB.adapted(settings)
        assert (adapted.segmentation.network_weights.name == "mine.onnx") == is_the_users
        assert (adapted.recipe.min_agreement == 0.9) == is_the_users
        assert (adapted.recipe.min_area_um2, adapted.recipe.min_blueness) == (20, 0)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("dab.thresholds_od=0.3", "three numbers"),
        ("dab.thresholds_od=[0.4,0.2,0.6]", "above the one before"),
        ("stain_type=Ki-67", "'hdab'.*Ki-67"),
    ],
)
def test_a_wrong_setting_says_what_is_wanted(setting, said):
    with pytest.raises(InputError, match=said):
        load_settings(None, [setting])


def test_the_stain_may_be_spelt_as_people_write_it():
    spelt = [load_settings(None, [f"stain_type={name}"]).stain_type for name in ("H&E", "H-DAB", "Auto")]
    assert spelt == ["he", "hdab", "auto"]
