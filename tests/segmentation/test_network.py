"""The shipped network, and what a network's file says of itself."""

import json
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

from nucleiflow import segment
from nucleiflow.api.image import InspectedImage
from nucleiflow.api.segment import find_nuclei
from nucleiflow.core.grid import Box
from nucleiflow.demo import Tissue, draw_field
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.evaluation.scores import score
from nucleiflow.segmentation import Segmenter, check, type_head
from nucleiflow.segmentation.members.appearance import Describer
from nucleiflow.segmentation.members.network_file import FACTS_KEY, FORMAT_KEY, SHIPPED_WEIGHTS, open_network
from nucleiflow.settings import Settings
from nucleiflow.slides import open_slide

FORMAT_1 = Path(__file__).with_name("format-1.onnx")  # the first release's weights
MONUSEG = Path(__file__).parents[3] / "shared/data/nuclei/monuseg-train"
needs_monuseg = pytest.mark.skipif(
    not MONUSEG.exists(), reason="the MoNuSeg fields are not beside the checkout"
)


def using(weights, **others):
    return Settings(segmentation={"network_weights": weights}, **others)


def restated(path, **changes):
    onnx = pytest.importorskip("onnx", reason="the train extra is not installed")
    model = onnx.load(SHIPPED_WEIGHTS)
    stated = {one.key: one.value for one in model.metadata_props}
    version = changes.pop("version", stated[FORMAT_KEY])
    facts = json.dumps(json.loads(stated[FACTS_KEY]) | changes)
    onnx.helper.set_model_props(model, {FORMAT_KEY: version, FACTS_KEY: facts})
    onnx.save(model, path)
    return path


def halo_px(settings):
    image = InspectedImage.of(draw_field((400, 64))[0], 0.5, settings)
    segmenter = Segmenter(image.fitted(settings), settings, image.grid)
    return 320 - segmenter.window_around(Box(320, 0, 400, 64)).top


def test_the_halo_follows_from_the_file(tmp_path):
    assert halo_px(Settings()) == 160
    assert halo_px(using(FORMAT_1)) == 112
    assert halo_px(Settings(method="classical")) == 96
    assert halo_px(using(restated(tmp_path / "a.onnx", reach_px=90))) == 144


@pytest.mark.parametrize("changes", [{"version": "3"}, {"reach_px": 5000}, {"stride_px": 0}])
def test_a_file_that_cannot_be_served_is_refused(tmp_path, changes):
    with pytest.raises(InputError, match=r"a\.onnx is not a network"):
        check(using(restated(tmp_path / "a.onnx", **changes)))


@pytest.mark.parametrize("weights", [SHIPPED_WEIGHTS, FORMAT_1], ids=["shipped", "format 1"])
def test_nothing_beyond_the_stated_reach_matters(weights):
    network, rng = open_network(using(weights).segmentation), np.random.default_rng(0)
    first, second = rng.integers(0, 256, (2, 1, 320, 320, 3), np.uint8)
    near = slice(144 - network.facts.reach_px, 176 + network.facts.reach_px)
    second[:, near, near] = first[:, near, near]
    name = network.session.get_inputs()[0].name
    one, other = (network.session.run(None, {name: image})[0][0] for image in (first, second))
    assert np.array_equal(one[72:88, 72:88], other[72:88, 72:88])
    assert not np.array_equal(one, other)


def test_weights_of_format_1_still_run_without_types():
    rgb, truth = draw_field((300, 330))
    labels, appearance, _ = find_nuclei(rgb, 0.5, using(FORMAT_1))
    assert score(truth, labels).f1 > 0.8
    assert appearance.shape == (labels.max(), 0)
    assert type_head(using(FORMAT_1)) is None
    assert np.array_equal(segment(rgb, 0.5, settings=using(FORMAT_1, tile_px=131)), labels)


def test_features_are_interpolated_as_scipy_does():
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 256, (1, 9, 11, 5), np.uint8)
    corners = rng.integers(8, 50, (40, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 14, (40, 2))])
    unchanged = Describer(
        cells_px=(8,), weights=np.eye(5, dtype=int).tolist(), scales=[1] * 5, biases=[0] * 5
    )
    places = (boxes[:, :2] + boxes[:, 2:]).T / 16 - 0.5
    expected = [
        ndimage.map_coordinates(plane * 1.0, places, order=1) for plane in cells[0].transpose(2, 0, 1)
    ]
    assert unchanged([cells], boxes) == pytest.approx(np.transpose(expected), abs=0.5001)


@pytest.mark.parametrize("scale", [1, 3])
def test_outlines_and_appearance_ignore_tiling(scale):
    rgb = cv2.resize(draw_field((510 // scale, 480 // scale), seed=2)[0], None, fx=scale, fy=scale)
    for whole, tiled in zip(
        *(find_nuclei(rgb, 0.5, Settings(tile_px=px))[:2] for px in (1536, 171)), strict=True
    ):
        assert np.array_equal(whole, tiled)


@pytest.mark.parametrize("across_um", [25, 40, 60])
def test_a_giant_nucleus_stays_whole(across_um):
    rgb, rng = draw_field((300, 300), tissue=Tissue.STROMA, seed=1)[0], np.random.default_rng(0)
    inside = cv2.ellipse(
        np.zeros((300, 300), "f4"), (150, 150), (across_um, round(0.7 * across_um)), 25, 0, 360, 1, -1
    )
    chromatin = 0.55 + 0.45 * cv2.GaussianBlur(rng.standard_normal((300, 300)), (0, 0), 1.2)
    cover = cv2.GaussianBlur(inside, (0, 0), 0.6)[..., None]
    rgb = (rgb * (1 - cover) + cover * 243 * 10 ** -(chromatin[..., None] * [0.63, 0.87, 0.4])).astype(
        np.uint8
    )
    labels = segment(rgb, 0.5)
    own = labels == labels[150, 150]
    assert (own & (inside > 0)).sum() / (own | (inside > 0)).sum() > 0.85
    assert np.array_equal(segment(rgb, 0.5, settings=Settings(tile_px=150)), labels)


@pytest.fixture(scope="module")
def real():
    return [field.read() for field in read_fields(MONUSEG) if field.mpp < 0.3][::4]


@needs_monuseg
@pytest.mark.parametrize(
    "colour", [(1, 1, 1), (1.2, 0.45, 0.1), (1, 0.35, 0.65)], ids=["carbon", "blue", "green"]
)
def test_grains_of_carbon_and_ink_are_not_nuclei(real, colour):
    rng, drawn, counted = np.random.default_rng(0), 0, 0
    for rgb, truth in real:
        is_free = (
            ndimage.distance_transform_edt((truth == 0) & (segment(rgb, 0.25) == 0))[50::60, 50::60] > 22
        )
        places, density = np.argwhere(is_free)[:25] * 60 + 50, np.zeros(truth.shape, "f4")
        for y, x in np.repeat(places, 25, 0) + rng.normal(0, 6, (25 * len(places), 2)).astype(int):
            cv2.circle(density, (x, y), int(rng.integers(2, 5)), rng.uniform(0.6, 1), -1)
        labels = segment(
            (rgb * 10 ** -(cv2.blur(density, (3, 3))[..., None] * colour)).astype(np.uint8), 0.25
        )
        drawn, counted = drawn + len(places), counted + np.count_nonzero(labels[tuple(places.T)])
    assert drawn > 100
    assert counted < 0.05 * drawn


@needs_monuseg
def test_real_keratohyalin_and_margin_ink_give_few_nuclei():
    with open_slide(MONUSEG.parents[1] / "slides/CMU-1-Small-Region.svs") as slide:
        labels = segment(slide.read(Box(1700, 1100, 2200, 1950)), slide.grid.mpp_x)
    granular_layer, inked_margin = labels[60:170, 90:260], labels[120:240, 640:790]
    assert (granular_layer > 0).mean() < 0.12
    assert (inked_margin > 0).mean() < 0.008
    assert labels.max() > 80


@needs_monuseg
def test_the_count_bears_hard_compression_and_twice_the_size(real):
    halves = [cv2.resize(rgb, (500, 500), interpolation=cv2.INTER_AREA) for rgb, _ in real]
    compressed = [imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(rgb, level=30)) for rgb in halves]
    plain, lossy, doubled = (
        sum(segment(rgb, 0.5).max() for rgb in images)
        for images in (halves, compressed, [rgb for rgb, _ in real])
    )
    assert lossy == pytest.approx(plain, rel=0.05)
    assert doubled == pytest.approx(plain, rel=0.15)


def test_carbon_does_not_pass_for_a_strong_stain():
    rgb = draw_field(haematoxylin=0.6)[0]
    sooty = rgb.copy()
    sooty[np.random.default_rng(0).random(rgb.shape[:2]) < 0.04] = 12
    clean, dirty = (
        InspectedImage.of(one.repeat(2, 0).repeat(2, 1), 0.25, Settings()).fitted(Settings())
        for one in (rgb, sooty)
    )
    assert dirty.members[0]["gain"] == pytest.approx(clean.members[0]["gain"], rel=0.1)


@pytest.mark.parametrize(("quality", "share"), [(None, 1), (60, 0.65), (30, 0.3), (15, 0.3)])
def test_compression_lowers_the_dip_of_hybrid_only(quality, share):
    rgb = draw_field((512, 512))[0]
    rgb = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(rgb, level=quality)) if quality else rgb
    fitted, recipes = (
        InspectedImage.of(rgb, 0.5, Settings()).fitted(Settings()),
        Settings().segmentation,
    )
    assert fitted.eased(recipes.hybrid).marker_dip == pytest.approx(
        share * recipes.hybrid.marker_dip, rel=0.06
    )
    assert fitted.eased(recipes.hybrid).joining_depth == pytest.approx(
        (2 - share) * recipes.hybrid.joining_depth, rel=0.06
    )
    assert fitted.eased(recipes.classical) == recipes.classical
