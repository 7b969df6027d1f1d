from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import color

from nucleiflow.api.image import InspectedImage
from nucleiflow.demo import draw_field
from nucleiflow.settings import Settings
from nucleiflow.tissue.false_colours import false_colours
from nucleiflow.tissue.swapped_colours import judge_swap

DATA = Path(__file__).parents[3] / "shared/data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")

GLASS = (243.0, 241.0, 244.0)
HAEMATOXYLIN, EOSIN, DAB = color.rgb_from_hed
MISTAKES = {
    "YCbCr was read as RGB": lambda rgb: np.array(Image.fromarray(rgb).convert("YCbCr")),
    "as if it were YCbCr": lambda rgb: np.array(
        Image.frombytes("YCbCr", rgb.shape[1::-1], rgb.tobytes()).convert("RGB")
    ),
}


@pytest.fixture(scope="module")
def drawn():
    return draw_field((384, 384), 0.5, seed=1)


def overview(rgb):
    return cv2.resize(rgb, None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA)


def framed(rgb, colour, width):
    return cv2.copyMakeBorder(rgb, *[width] * 4, cv2.BORDER_CONSTANT, value=colour)


def tinted(rgb, seed):
    return (rgb * np.random.default_rng(seed).uniform(0.9, 1, 3)).astype(np.uint8)


def verdict(rgb, glass=GLASS):
    return judge_swap([(np.ascontiguousarray(rgb), np.ones(rgb.shape[:2], bool))], glass)


def inspected_verdict(rgb, mpp):
    image = InspectedImage.of(np.ascontiguousarray(rgb), mpp, Settings())
    return judge_swap(image.samples, image.glass)


@pytest.mark.parametrize("cause", MISTAKES)
@pytest.mark.parametrize("glass_px", [0, 20, 300])
@pytest.mark.parametrize("padding", [None, 0, 255])
def test_mistakes_with_ycbcr_are_named(drawn, cause, glass_px, padding):
    slide = framed(overview(drawn[0]), GLASS, glass_px)
    if glass_px:
        slide[2:8] = 30, 140, 110  # a stroke of green ink
    for seed in range(3):
        right = tinted(slide, seed)
        wrong = MISTAKES[cause](right)
        if padding is not None:
            right, wrong = (framed(rgb, (padding,) * 3, 40) for rgb in (right, wrong))
        assert false_colours(right) is None
        assert cause in false_colours(wrong)


@pytest.mark.parametrize(("channel", "name"), list(enumerate(["red", "green", "blue"])))
def test_a_missing_channel_is_named(drawn, channel, name):
    slide = framed(drawn[0], GLASS, 160)
    slide[..., channel] = 0
    for rgb in (slide, imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(slide, 70))):
        assert f"the {name} channel is missing" in false_colours(overview(rgb))


def test_a_negative_is_named_but_fluorescence_is_not(drawn):
    negative = 255 - framed(overview(drawn[0]), GLASS, 10)
    assert "inverted" in false_colours(negative)
    for dyes in ((0, 1, 0), (1, 0, 0), (0, 1, 1), (1, 1, 0)):
        assert false_colours(negative * np.array(dyes, np.uint8)) is None


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (40, 40)])
@pytest.mark.parametrize("level", [0, 128, 240, 255])
def test_blank_images_are_left_to_other_checks(shape, level):
    blank = np.full((*shape, 3), level, np.uint8)
    assert false_colours(blank) is None
    assert verdict(blank) is None
    assert judge_swap([], GLASS) is None


@pytest.mark.parametrize("seed", range(4))
def test_a_swap_is_found_under_any_cast_and_strength(seed):
    haematoxylin, eosin = np.random.default_rng(seed).uniform(0.7, 1.3, 2)
    rgb = tinted(draw_field((320, 320), 0.5, seed, haematoxylin=haematoxylin, eosin=eosin)[0], seed)
    assert verdict(rgb) is None
    assert verdict(rgb[..., ::-1]) == "certain"


def test_other_stains_raise_no_alarm(drawn):
    rgb, labels = drawn
    own = np.log10(np.array(GLASS) / rgb.clip(1))
    nuclei, rest = own[..., 1] * (labels > 0), own[..., 1] * (labels == 0)
    left = np.arange(len(rgb)) < len(rgb) / 2
    grains = cv2.GaussianBlur(np.random.default_rng(0).normal(size=labels.shape), (0, 0), 3) > 0.1
    counterstain = 0.6 * nuclei + 0.3 * rest, HAEMATOXYLIN
    stains = {
        "haematoxylin": [counterstain],
        "eosin": [(rest + 0.2 * nuclei, EOSIN)],
        "DAB in nuclei": [counterstain, (nuclei * (labels % 3 > 0), DAB)],
        "DAB in cytoplasm": [counterstain, (2 * rest * left, DAB)],
        "PAS": [counterstain, (2 * rest * left, color.rgb_from_hpx[1])],
        "trichrome": [counterstain, (2 * rest * left, (0.8, 0.6, 0.1)), (2 * rest * ~left, (0.1, 0.7, 0.7))],
        "Alcian blue": [(nuclei + 0.5 * rest, (0.2, 0.85, 0.5)), (2 * rest * left, color.rgb_from_ahx[0])],
    }
    densities = {name: sum(np.multiply.outer(*dye) for dye in dyes) for name, dyes in stains.items()}
    for name, colour in {"blood": (0.1, 0.85, 0.55), "pigment": DAB}.items():
        densities[name] = own + np.multiply.outer(0.7 * grains, colour)
    for name, density in densities.items():
        painted = (GLASS * 10**-density).clip(0, 255).astype(np.uint8)
        assert (name, false_colours(overview(painted)), verdict(painted)) == (name, None, None)


@needs_data
def test_a_real_slide():
    rgb = tifffile.imread(DATA / "slides/CMU-1-Small-Region.svs")
    assert false_colours(overview(rgb)) is None
    for cause, mistake in MISTAKES.items():
        assert cause in false_colours(overview(mistake(rgb)))
    assert inspected_verdict(rgb, 0.499) is None
    assert inspected_verdict(rgb[..., ::-1], 0.499) == "certain"


@needs_data
@pytest.mark.parametrize("name", ["nuclei/nuinsseg", "tissue/kather2016", "types/brca-m2c", "ihc/endonuke"])
def test_real_fields_raise_no_alarm(name):
    paths = sorted((DATA / name).glob("*.jpg"))
    for path in paths[:: len(paths) // 15]:
        rgb = np.array(Image.open(path))
        assert (path, false_colours(overview(rgb)), inspected_verdict(rgb, 0.5)) == (path, None, None)
