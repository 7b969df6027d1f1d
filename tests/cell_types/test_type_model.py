import json

import numpy as np
import pytest
from scipy.special import softmax

from nucleiflow.cell_types import TypeModel, load_model
from nucleiflow.cell_types.model import Feature, Layer
from nucleiflow.cell_types.model_file import write_model
from nucleiflow.cell_types.palette import type_colours
from nucleiflow.errors import InputError
from nucleiflow.segmentation import TypeHead

RNG = np.random.default_rng(0)
HEAD = TypeHead(
    names=("epithelial", "lymphocyte", "stromal"),
    weights=RNG.normal(0, 0.01, (32, 3)),
    biases=RNG.normal(0, 1, 3),
    network="a" * 64,
)
APPEARANCE = RNG.integers(0, 256, (101, 32), np.uint8)
AREAS_UM2 = np.r_[np.nan, 1, 900, RNG.uniform(10, 90, 98)].astype(np.float32)
LAYER = Layer(RNG.normal(0, 0.01, (33, 2)), RNG.normal(0, 1, 2))


@pytest.fixture
def saved(tmp_path):
    features = (Feature("area_um2", 10, 30, 90),)
    model = TypeModel(("=1+1", "Zelle ü"), ((1, 2, 3), (4, 5, 6)), features, HEAD.network, LAYER)
    write_model(model, tmp_path / "types.json")
    return tmp_path / "types.json"


def test_builtin_is_the_softmax_of_the_head():
    types, confidence = load_model("builtin", HEAD).predict({}, APPEARANCE)
    expected = softmax(APPEARANCE @ HEAD.weights + HEAD.biases, 1)
    assert types.tolist() == expected.argmax(1).tolist()
    assert confidence == pytest.approx(expected.max(1))


def test_a_saved_model_fills_and_limits_its_columns(saved):
    model = load_model(saved, HEAD)
    inputs = np.c_[np.r_[30, 10, 90, AREAS_UM2[3:]], APPEARANCE]
    expected = softmax(inputs @ LAYER.weights + LAYER.biases, 1)
    assert model.chances({"area_um2": AREAS_UM2}, APPEARANCE) == pytest.approx(expected)
    assert (model.names, model.colours) == (("=1+1", "Zelle ü"), ((1, 2, 3), (4, 5, 6)))


@pytest.mark.parametrize("rows", [slice(0), slice(7, 8), slice(3, 40), slice(None, None, -3)])
def test_a_result_does_not_depend_on_the_batch(saved, rows):
    model = load_model(saved, HEAD)
    whole = model.predict({"area_um2": AREAS_UM2}, APPEARANCE)
    part = model.predict({"area_um2": AREAS_UM2[rows]}, APPEARANCE[rows])
    assert [values[rows].tolist() for values in whole] == [values.tolist() for values in part]


def test_a_model_needs_its_own_network(saved):
    for model in ("builtin", saved):
        with pytest.raises(InputError, match="method=classical"):
            load_model(model, None)
    with pytest.raises(InputError, match="another network"):
        load_model(saved, HEAD._replace(network="b" * 64))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "more": 1}, "version"),
        ({"names": ["a", "a"]}, "do not fit"),
        ({"network": ""}, "do not fit"),
        ({"biases": [0.0]}, "do not fit"),
        ({"features": [["girth", 0, 1, 2]]}, "unknown column 'girth'"),
    ],
)
def test_a_damaged_file_is_refused(saved, change, cause):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(InputError, match=f"types.json is not a model.*{cause}"):
        load_model(saved, HEAD)


def test_types_have_distinct_colours_and_keep_the_chosen_ones():
    names = ["Stromal", *"abcdefghij", "lymphocyte"]
    blue = type_colours(HEAD.names, {})[1]
    colours = type_colours(names, {"a": blue, "b": (1, 2, 3)})
    assert colours[:3] == (type_colours(HEAD.names, {})[2], blue, (1, 2, 3))
    assert len(set(colours)) == 12
