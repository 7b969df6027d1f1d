import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.grid import Grid
from nucleiflow.demo import Tissue, draw_field
from nucleiflow.settings import Settings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.stain_types import HE
from nucleiflow.tissue import focus, squares
from nucleiflow.tissue.colours import summarise
from nucleiflow.tissue.glass import estimate_glass
from nucleiflow.tissue.mask import classify, is_bare_glass
from nucleiflow.tissue.staining import is_dark_field

GLASS = (243.0, 241.0, 244.0)
INKS = {
    "green": (45, 170, 140),
    "blue": (25, 45, 165),
    "red": (205, 35, 40),
    "black": (30, 26, 20),
}
LIGHT_INKS = {
    "pale green": (150, 215, 180),
    "pale blue": (110, 150, 225),
    "pink red": (235, 80, 100),
    "grey": (85, 80, 75),
    "purple": (125, 60, 160),
    "lilac": (185, 150, 215),
    "faint red": (240, 170, 175),
    "magenta": (215, 70, 190),
}


def glass(shape=(768, 768)):
    return (np.random.default_rng(0).normal(0, 1.5, (*shape, 1)) + GLASS).astype(np.uint8)


def tissue(kind=Tissue.EPITHELIUM, shape=(768, 768)):
    patch = draw_field((384, 384), 0.5, 1, tissue=kind)[0]
    return np.pad(patch, ((0, shape[0] - 384), (0, shape[1] - 384), (0, 0)), "symmetric")


def denser(rgb, factor):
    return (GLASS * (rgb / np.array(GLASS)) ** factor).clip(0, 255).round().astype(np.uint8)


def stroke(shape, width_px, softness_px):
    band = cv2.line(
        np.zeros(shape[:2], np.float32), (0, shape[0] // 4), (shape[1], 3 * shape[0] // 4), 1, width_px
    )
    return cv2.blur(band, (softness_px, softness_px))


def inked(rgb, colour, softness_px=41):
    return (rgb * (np.array(colour) / 243) ** stroke(rgb.shape, 200, softness_px)[..., None]).astype(np.uint8)


def area(rgb):
    return InspectedImage.of(rgb, 0.5, Settings()).analysed


def measured_px(rgb):
    return InspectedImage.of(rgb, 0.5, Settings()).area.total.tissue_mm2 / 0.0005**2


def section(kind=Tissue.STROMA, density=1):
    slide = glass()
    slide[133:645, 121:633] = denser(tissue(kind, (512, 512)), density)
    return slide


def square_map(rgb):
    detail = cv2.resize(rgb, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return classify(*summarise(detail), GLASS, SlideSettings(), HE.tissue)[0]


@pytest.mark.parametrize("density", [0.3, 1, 1.6])
@pytest.mark.parametrize("kind", [Tissue.STROMA, Tissue.EPITHELIUM, Tissue.LYMPHOCYTES, Tissue.FAT])
def test_tissue_is_kept_from_pale_to_very_dark(kind, density):
    slide = glass()
    slide[128:640, 128:640] = denser(tissue(kind, (512, 512)), density)
    found = area(slide)
    assert found[128:640, 128:640].mean() > 0.95
    assert found.sum() < 1.08 * 512**2


@pytest.mark.parametrize("density", [0.3, 1, 1.6])
@pytest.mark.parametrize("kind", [Tissue.STROMA, Tissue.LYMPHOCYTES])
def test_an_image_may_be_all_tissue(kind, density):
    assert area(denser(tissue(kind, (400, 500)), density)).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(0.9, 1.1)] * 3), st.sampled_from([Tissue.STROMA, Tissue.FAT]))
@example((1, 0.9, 1), Tissue.FAT)
@example((1, 1.1, 1), Tissue.FAT)
@example((0.955, 0.914, 0.955), Tissue.STROMA)
def test_a_colour_cast_leaves_the_area_as_it_is(cast, kind):
    slide = section(kind)
    assert measured_px(cv2.transform(slide, np.diag(cast))) == pytest.approx(measured_px(slide), rel=0.03)


def test_glass_may_be_tinted_in_part_or_beside_white_padding():
    slide = section()
    uneven = slide * (1 - np.linspace(0, 1, 768)[:, None, None] * (0.02, 0.1, 0.04))
    assert measured_px(uneven.astype(np.uint8)) == pytest.approx(512**2, rel=0.03)
    padded = np.pad(cv2.transform(slide, np.diag([0.96, 0.87, 0.95])), ((512, 0), (0, 0), (0, 0)))
    padded[:512] = 255
    assert estimate_glass(padded) == pytest.approx((233, 209, 231), abs=1.5)
    assert measured_px(padded) == pytest.approx(512**2, rel=0.03)


@pytest.mark.parametrize("level", [243, 255])
@pytest.mark.parametrize("colour", [(238, 185, 215), (200, 150, 205)])
def test_colloid_is_neither_glass_nor_ink(level, colour):
    slide = np.full((1024, 1024, 3), level, np.uint8)
    slide[128:896, 128:896] = tissue()
    cv2.circle(slide, (512, 512), 280, colour, -1)
    assert estimate_glass(slide) == (level,) * 3
    assert measured_px(slide) == pytest.approx(768**2, rel=0.02)


@pytest.mark.parametrize(("finger_px", "bay_px"), [(50, 200), (120, 120), (40, 100)])
def test_open_bays_are_not_tissue_but_a_lumen_is(finger_px, bay_px):
    outline = np.zeros((1200, 1200), np.uint8)
    outline[650:1000, 200:1000] = 1
    outline[200:650, 200:1000] = np.arange(800) % (finger_px + bay_px) < finger_px
    outline = cv2.warpAffine(outline, cv2.getRotationMatrix2D((600, 600), 17, 1), (1200, 1200))
    stained = cv2.circle(outline.copy(), (665, 815), 100, 0, -1)
    slide = np.where(stained[..., None], tissue(shape=(1200, 1200)), glass((1200, 1200)))
    assert measured_px(slide) == pytest.approx(outline.sum(), rel=0.03)
    assert area(slide)[outline > 0].mean() > 0.995


def test_a_small_fragment_is_kept():
    slide = glass()
    slide[300:340, 300:340] = tissue()[:40, :40]
    found = area(slide)
    assert found[300:340, 300:340].mean() > 0.95 and found.sum() <= 64**2


@pytest.mark.parametrize("softness_px", [1, 41])
@pytest.mark.parametrize("colour", [*INKS, *LIGHT_INKS])
def test_ink_on_glass_is_not_tissue(colour, softness_px):
    found = square_map(inked(glass(), (INKS | LIGHT_INKS)[colour], softness_px))
    assert not squares.has(squares.TISSUE, found).any()
    assert squares.has(squares.INK, found).mean() > 0.25


@pytest.mark.parametrize("colour", INKS)
def test_tissue_under_ink_is_left_out(colour):
    slide = tissue()
    slide[:, 500:] = glass()[:, 500:]
    found = area(inked(slide, INKS[colour]))[:, :500]
    assert found[stroke(slide.shape, 160, 1)[:, :500] > 0].mean() < 0.02
    assert found[stroke(slide.shape, 380, 1)[:, :500] == 0].mean() > 0.98


@pytest.mark.parametrize("colour", LIGHT_INKS)
def test_light_ink_is_followed_from_the_glass_over_tissue(colour):
    slide = glass((1280, 1536))
    slide[:, 512:] = tissue(shape=(1280, 1024))
    found = area(inked(slide, LIGHT_INKS[colour]))
    assert found[stroke(slide.shape, 160, 1) > 0].mean() < 0.02
    assert found[:, 512:][stroke(slide.shape, 480, 1)[:, 512:] == 0].mean() > 0.98


def test_streaky_ink_is_ink_but_blurred_tissue_is_not():
    streaks = cv2.resize(
        np.random.default_rng(0).uniform(0.6, 1.3, (12, 12)), (768, 768), interpolation=cv2.INTER_CUBIC
    )
    amount = (stroke((768, 768), 400, 41) * streaks)[..., None]
    assert not area((glass() * (np.array(LIGHT_INKS["purple"]) / 243) ** amount).astype(np.uint8)).any()
    assert area(cv2.GaussianBlur(section(), (0, 0), 10))[133:645, 121:633].mean() > 0.99


def test_dense_tissue_beside_purple_ink_is_kept():
    slide = glass((1280, 1536))
    slide[:, 512:] = tissue(Tissue.STROMA, (1280, 1024))
    slide[:, 512:896] = denser(tissue(Tissue.LYMPHOCYTES, (1280, 384)), 1.3)
    slide[:, 300:512] = LIGHT_INKS["purple"]
    found = area(slide)
    assert found[:, 576:].all() and not found[:, :512].any()


def test_padding_coverslip_edges_dust_and_shade_are_not_tissue():
    slide = (glass() * np.linspace(1, 0.92, 768)[:, None]).astype(np.uint8)
    slide[:100] = 0
    for x, width, colour in [(100, 6, (60, 60, 62)), (300, 40, (150, 150, 160)), (500, 14, (110, 104, 118))]:
        cv2.line(slide, (x, 100), (x + 40, 768), colour, width)
    cv2.circle(slide, (680, 400), 12, (90, 88, 85), -1)
    assert not area(slide).any()
    assert squares.has(squares.PADDING, square_map(slide))[:6].all()


def test_the_quick_test_passes_shade_but_not_pale_tissue():
    overview = (np.linspace(1, 0.9, 64)[:, None, None] * np.full((64, 64, 3), GLASS)).round().astype(np.uint8)
    assert is_bare_glass(overview, GLASS, SlideSettings())
    overview[5, 5] = denser(tissue(Tissue.STROMA), 0.3).mean((0, 1))
    assert not is_bare_glass(overview, GLASS, SlideSettings())


def test_glass_is_found_beside_padding_and_in_dim_pictures():
    slide = glass()
    slide[:300], slide[300:400], slide[400:650] = 255, 0, tissue()[:250]
    assert estimate_glass(slide) == pytest.approx(GLASS, abs=1.5)
    assert estimate_glass((slide[400:] * 0.6).astype(np.uint8)) == pytest.approx(0.6 * np.array(GLASS), abs=2)
    assert estimate_glass(np.full((5, 3, 3), 255, np.uint8)) == (255, 255, 255)
    assert estimate_glass(denser(tissue(Tissue.STROMA), 0.3)) == pytest.approx(GLASS, abs=6)


@pytest.mark.parametrize("width_px", [100, 300])
def test_a_fold_is_found_and_a_band_of_lymphocytes_is_not(width_px):
    plain = tissue(Tissue.STROMA, (1536, 1536))
    band = stroke(plain.shape, width_px, 1)[..., None] > 0
    folds = squares.has(squares.FOLD, square_map(np.where(band, denser(plain, 2), plain)))
    assert folds[band[8::16, 8::16, 0]].mean() > 0.8
    assert folds[~band[8::16, 8::16, 0]].mean() < 0.04
    lymphoid = np.where(band, tissue(Tissue.LYMPHOCYTES, (1536, 1536)), plain)
    assert not squares.has(squares.FOLD, square_map(lymphoid)).any()


def test_a_fold_along_the_edge_is_found_and_an_epithelium_there_is_not():
    slide = glass((1280, 1024))
    slide[:, 256:] = tissue(Tissue.STROMA, (1280, 768))
    folded, lined = slide.copy(), slide.copy()
    folded[:, 256:416], lined[:, 256:416] = denser(slide[:, 256:416], 2), tissue(shape=(1280, 384))[:, :160]
    folds = squares.has(squares.FOLD, square_map(folded))
    assert folds[:, 16:26].mean() > 0.8 and not folds[:, 29:].any()
    assert not squares.has(squares.FOLD, square_map(lined)).any()


def blurred_zones(rgb):
    sums = focus.contrast_sums(rgb, Grid(768, 768, 0.5, 0.5)).astype(np.float32)
    return focus.judge(sums, SlideSettings().focus_threshold)[1]


@pytest.mark.parametrize("density", [0.4, 1.4])
def test_blur_is_found_at_any_stain_density(density):
    rgb = denser(tissue(), density)
    rgb[:384] = cv2.GaussianBlur(rgb, (0, 0), 4)[:384]
    blurred = blurred_zones(rgb)
    assert blurred[:5].all() and not blurred[6:].any()


@pytest.mark.parametrize(("sigma_px", "noise"), [(6, 5), (14, 0)])
def test_blur_is_found_under_noise_and_when_it_leaves_no_contrast(sigma_px, noise):
    grain = np.random.default_rng(0).normal(0, noise, (768, 768, 1))
    nests = np.add(*np.indices((768, 768, 1))[:2] // 48) % 2 == 0
    smeared = cv2.GaussianBlur(np.where(nests, tissue(), tissue(Tissue.STROMA)), (0, 0), sigma_px)
    assert blurred_zones((smeared + grain).clip(0, 255).astype(np.uint8)).mean() > 0.9
    assert not blurred_zones((tissue() + grain).clip(0, 255).astype(np.uint8)).any()


def test_colloid_in_sharp_tissue_is_not_blurred():
    assert not blurred_zones(cv2.circle(tissue(), (384, 384), 250, (238, 185, 215), -1)).any()


def test_an_immunostain_is_not_he():
    from skimage.data import immunohistochemistry

    for rgb, is_he in (
        (immunohistochemistry(), False),
        (tissue(), True),
        (denser(tissue(Tissue.LYMPHOCYTES), 0.3), True),
    ):
        assert HE.is_ruled_out([(rgb, np.ones(rgb.shape[:2], bool))], GLASS) != is_he


def test_fluorescence_is_dark_but_dense_or_padded_tissue_is_not():
    overview = tissue(Tissue.LYMPHOCYTES)[::8, ::8]
    glow = (241 - overview[..., 1:2].clip(0, 241)) // 2
    assert is_dark_field(glow * np.uint8([0, 0, 1])) and is_dark_field(glow * np.uint8([1, 1, 0]) + 5)
    assert not is_dark_field(denser(overview, 2))
    assert not is_dark_field(np.pad(overview, ((0, 2000), (0, 0), (0, 0))))
