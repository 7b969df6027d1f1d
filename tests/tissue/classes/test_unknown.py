"""version_1/ holds a model that release 49fce14 fitted to drawn stroma and epithelium, and its codes for a
drawn field whose right third is lymphocytes."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box
from nucleiflow.demo import Tissue, draw_field
from nucleiflow.settings.tissue_classes import Cleaning, TissueClassSettings
from nucleiflow.tissue.classes.cleaning import clean
from nucleiflow.tissue.classes.model import load_model
from nucleiflow.tissue.classes.palette import CLASS_COLOURS, UNKNOWN_COLOUR, class_colours
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.training import ClassExample, train

VERSION_1 = Path(__file__).parent / "version_1"


def picture_of(rgb):
    return Picture(lambda box: rgb[box.slices], rgb.shape[:2], (243, 241, 244))


def drawn(tissue, shape=(256, 256), seed=1, **look):
    return picture_of(draw_field(shape, 0.5, seed, tissue=tissue, **look)[0])


def clicks(name, picture):
    places = ((3, 3), (3, 12), (8, 8), (12, 3), (12, 12))
    return [ClassExample(name, picture, Box(y, x, y + 1, x + 1), None) for y, x in places]


def names_in(picture, model):
    return np.array(model.mapped_classes)[picture.classify(Box(0, 0, *picture.shape), model) - 1]


@pytest.fixture(scope="module")
def examples():
    return clicks("stroma", drawn(Tissue.STROMA, seed=0)) + clicks(
        "epithelium", drawn(Tissue.EPITHELIUM, seed=0)
    )


@pytest.fixture(scope="module")
def model(examples):
    return train(examples, "fourier", 5).model


@pytest.fixture(scope="module")
def old_model():
    return load_model(TissueClassSettings(model=VERSION_1 / "model.json", clean={"unknown": {}}))


@pytest.fixture(params=["model", "old_model"])
def either_model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("tissue", [Tissue.LYMPHOCYTES, Tissue.FAT])
def test_tissue_that_was_not_taught_is_unknown(either_model, tissue):
    assert either_model.mapped_classes == ["epithelium", "stroma", "unknown"]
    assert np.mean(names_in(drawn(tissue), either_model) == "unknown") > 0.95


@pytest.mark.parametrize(
    "look", [{}, {"haematoxylin": 1.3, "eosin": 0.8}, {"haematoxylin": 0.7, "eosin": 0.7}]
)
@pytest.mark.parametrize("tissue", [Tissue.STROMA, Tissue.EPITHELIUM])
def test_taught_tissue_is_known_on_another_slide_with_another_stain(model, tissue, look):
    assert np.mean(names_in(drawn(tissue, **look), model) == tissue.name.lower()) > 0.95


def test_a_layer_as_thin_as_the_window_is_mapped_and_its_borders_are_known(model):
    layout = np.repeat([Tissue.STROMA, Tissue.EPITHELIUM, Tissue.STROMA], [160, 80, 160])
    found = names_in(drawn(layout, (256, 400)), model)
    assert "unknown" not in found
    assert np.mean(found[:, 11:14] == "epithelium") > 0.95
    assert np.sum(found == "epithelium", 1).mean() == pytest.approx(5, abs=1.2)


def test_one_more_click_makes_a_new_guise_known(examples):
    fat = drawn(Tissue.FAT)
    model = train([*examples, *clicks("stroma", fat)[:2]], "fourier", 5).model
    assert np.mean(names_in(fat, model) == "stroma") > 0.8


def test_the_map_does_not_depend_on_the_tiles(either_model):
    picture = drawn(None, (400, 500))
    whole = Box(0, 0, *picture.shape)
    wanted = np.random.default_rng(0).random(whole.shape) < 0.9
    codes = picture.classify(whole, either_model, lambda box: wanted[box.slices])
    assert np.array_equal(codes > 0, wanted)
    assert set(codes[wanted]) == {1, 2, 3}
    for part in blocks(whole, 11):
        assert np.array_equal(
            picture.classify(part, either_model, lambda box: wanted[box.slices]), codes[part.slices]
        )
    assert not picture.classify(whole, either_model, lambda box: np.zeros(box.shape, bool)).any()


def test_a_version_1_model_gives_its_old_classes_where_tissue_is_known(old_model):
    picture = picture_of(np.asarray(Image.open(VERSION_1 / "field.jpg")))
    codes, before = (
        picture.classify(Box(0, 0, *picture.shape), old_model),
        np.loadtxt(VERSION_1 / "codes.txt"),
    )
    assert np.array_equal(codes[codes != 3], before[codes != 3])
    assert (codes[:, :20] != 3).all()
    assert (codes[:, 25:] == 3).all()


@pytest.mark.parametrize(
    ("taught", "mapped"),
    [
        (["Unknown", "stroma"], ["unknown", "stroma"]),
        (["stroma", "UNKNOWN"], ["stroma", "unknown"]),
        (["Unknown", "unknown"], ["Unknown", "unknown"]),
    ],
)
def test_a_taught_class_called_unknown_is_the_unknown_class(old_model, taught, mapped):
    model = old_model.model_copy(update={"classes": taught})
    assert model.mapped_classes == mapped
    assert list(map(model.code_of, taught)) == [1, 2]
    assert set(names_in(drawn(Tissue.FAT), model).ravel()) == {"unknown"}


@pytest.mark.parametrize("cleaning", [Cleaning(dilate_um=24), Cleaning(close_um=24)])
def test_cleaning_another_class_takes_nothing_from_unknown(cleaning):
    assert clean(np.array([[1, 3, 2, 1]], np.uint8), 1, cleaning, 3).tolist() == [[1, 3, 1, 1]]


def test_unknown_itself_can_be_cleaned():
    codes = np.array([[1, 3, 1, 3, 3]], np.uint8)
    assert clean(codes, 3, Cleaning(min_area_um2=100), 3).tolist() == [[1, 1, 1, 3, 3]]


def test_unknown_has_one_colour_and_moves_no_other():
    assert class_colours(["a", "unknown", "vessel"]) == [CLASS_COLOURS[0], UNKNOWN_COLOUR, CLASS_COLOURS[1]]
