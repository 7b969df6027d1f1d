from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw

from nucleiflow.core.grid import Grid
from nucleiflow.errors import SlideError
from nucleiflow.slides.annotations import read_drawing

BOX, BILINEAR, LANCZOS, NEAREST = (
    Image.Resampling[name] for name in ("BOX", "BILINEAR", "LANCZOS", "NEAREST")
)
DISCS = [shapely.Point(230, 250).buffer(190), shapely.Point(520, 500).buffer(230)]
TRUTH = [DISCS[0] - DISCS[1], DISCS[1]]
RED, GREEN = (255, 0, 0), (0, 255, 0)


def painted(mode, values, resampling=NEAREST):
    """Two classes that meet each other and the background, reduced from 800 to 200 pixels a side."""
    image = Image.new(mode, (800, 800))
    for disc, value in zip(DISCS, values, strict=True):
        ImageDraw.Draw(image).ellipse(disc.bounds, value)
    return image.resize((200, 200), resampling)


@pytest.fixture
def read(tmp_path):
    def read(image, name="a.png", **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(tmp_path / name, **options)
        slide = SimpleNamespace(grid=Grid(800, 800, 0.5, 0.5), source=SimpleNamespace(bounds=None))
        return {a.class_name: a.geometry for a in read_drawing(tmp_path / name, slide).annotations}

    return read


def assert_two_discs(found, names):
    assert sorted(found) == sorted(names)
    for name, truth in zip(names, TRUTH, strict=True):
        assert found[name].area == pytest.approx(truth.area, rel=0.02)
        assert truth.buffer(16).contains(found[name])


@pytest.mark.parametrize("resampling", [NEAREST, BOX, BILINEAR, LANCZOS])
@pytest.mark.parametrize(
    ("mode", "values", "names"),
    [
        ("L", (100, 255), ("100", "255")),
        ("L", (10, 20), ("10", "20")),
        ("RGB", (RED, GREEN), ("#ff0000", "#00ff00")),
        ("RGB", ((128, 0, 0), RED), ("#800000", "#ff0000")),
        ("RGBA", ((*RED, 255), (*GREEN, 255)), ("#ff0000", "#00ff00")),
        ("RGBA", ((*RED, 100), (*GREEN, 255)), ("#ff0000", "#00ff00")),
        ("I;16", (20_000, 60_000), ("20000", "60000")),
        ("F", (0.5, 1), ("0.5", "1")),
    ],
)
def test_a_resized_mask_keeps_its_classes(read, mode, values, names, resampling):
    assert_two_discs(read(painted(mode, values, resampling), "a.tif"), names)


@pytest.mark.parametrize("resampling", [NEAREST, LANCZOS])
@pytest.mark.parametrize("quality", [75, 95])
def test_a_jpeg_keeps_its_classes(read, quality, resampling):
    assert_two_discs(read(painted("L", (100, 255), resampling), "a.jpg", quality=quality), ("100", "255"))
    colours = painted("RGB", (RED, GREEN), resampling)
    assert_two_discs(read(colours, "a.jpg", quality=quality), ("#ff0000", "#00ff00"))


def test_a_palette_or_a_tiff_may_hide_smoothing(read):
    assert_two_discs(read(painted("RGB", (RED, GREEN), BILINEAR), "a.gif"), ("#ff0000", "#00ff00"))
    assert_two_discs(read(painted("L", (100, 255)), "a.tif", compression="jpeg"), ("100", "255"))


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (painted("L", (1, 2)), "a.jpg"),
        (painted("L", (1, 255)), "a.jpg"),
        (painted("L", (100, 110)), "a.jpg"),
        (painted("L", (1, 2), BILINEAR), "a.png"),
        (painted("L", (1, 2)).resize((800, 800), BILINEAR), "a.png"),
        (painted("L", (100, 110), LANCZOS), "a.png"),
        (painted("I;16", (1, 60_000), BILINEAR), "a.png"),
    ],
)
def test_classes_that_cannot_be_restored_are_refused(read, image, name):
    with pytest.raises(SlideError, match=f"{name}: .*Export it again as PNG"):
        read(image, name)


def test_a_thin_colour_in_a_smoothed_mask_is_not_passed_over(read):
    image = painted("RGB", (RED, GREEN), BILINEAR)
    ImageDraw.Draw(image).line((0, 195, 199, 195), (0, 0, 255), 2)
    with pytest.raises(SlideError, match="too thin"):
        read(image)


@pytest.mark.parametrize("values", [(1, 2), (100, 255)])
def test_small_classes_of_an_exact_mask_survive(read, values):
    mask = np.array(painted("L", values))
    mask[5, 5], mask[195], mask[120:122, 120:122], mask[125, 187] = 3, 50, 200, 60
    areas = {name: shape.area / 16 for name, shape in read(mask).items()}
    assert areas == {str(value): (mask == value).sum() for value in np.unique(mask)[1:]}


@pytest.mark.parametrize(("margin", "core", "width_px"), [(1, 2, 4), (128, 255, 3), (255, 1, 1)])
def test_a_margin_that_was_painted_survives(read, margin, core, width_px):
    radius = np.hypot(*np.indices((200, 200)) - 100)
    mask = np.select([radius < 60, radius < 60 + width_px], [core, margin]).astype(np.uint8)
    assert read(mask)[str(margin)].area == 16 * (mask == margin).sum()


def test_a_small_class_survives_the_reduction_of_a_large_mask(read, monkeypatch):
    monkeypatch.setattr("nucleiflow.slides.annotations.mask_image.TRACED_PX", 2500)
    mask = np.array(painted("L", (1, 2)))
    mask[4, 180] = 7
    assert read(mask)["7"].contains(shapely.Point(722, 18))


def test_a_palette_must_keep_the_values_apart(read):
    image = painted("P", (1, 2))
    image.putpalette([0, 0, 0, *RED, *GREEN])
    assert_two_discs(read(image), ("#ff0000", "#00ff00"))
    image.putpalette([0, 0, 0, *RED, *RED])
    with pytest.raises(SlideError, match="two of its values one colour"):
        read(image)


def test_a_page_for_each_class_is_refused(read):
    with pytest.raises(SlideError, match="has 2 pages"):
        read(painted("L", (1, 0)), "a.tif", save_all=True, append_images=[painted("L", (0, 1))])


def test_every_hole_is_kept(read):
    (sieve,) = read(np.tile(np.pad(np.zeros((2, 2), np.uint8), 1, constant_values=1), (50, 50)))[""].geoms
    assert sieve.is_valid and len(sieve.interiors) == 2500 and sieve.area == 0.75 * 800**2
