import json
import re
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from skimage.segmentation import expand_labels

from nucleiflow.cli import main
from nucleiflow.core.polygons import polygons_by_code
from nucleiflow.demo import draw_field
from nucleiflow.evaluation.corrections import CorrectedSlide
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings
from nucleiflow.training.network import held_out

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from nucleiflow.segmentation.members.network_input import NETWORK_INPUT  # noqa: E402
from nucleiflow.training.network import fine_tuning, onnx_file, optimise, train  # noqa: E402
from nucleiflow.training.network.drawn_fields import drawn_field  # noqa: E402
from nucleiflow.training.network.user_fields import as_training_field  # noqa: E402


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(train, "CALIBRATION_CROPS", 8)
    monkeypatch.setattr(fine_tuning, "DRAWN_FIELDS", 6)
    monkeypatch.setattr(optimise, "WARM_UP_STEPS", 3)


@pytest.fixture
def saved(monkeypatch):
    """The networks that would have been written."""
    networks = []
    monkeypatch.setattr(onnx_file, "save", lambda trained, *_: networks.append(trained.eval()))
    return networks


def write_corrected(folder, boxes, mpp_x=0.5):
    """A slide whose user draws outlines 1 um wider than the nuclei."""
    rgb, labels = draw_field((200, 400), 0.5, seed=5)
    rgb, labels = (image.repeat(round(0.5 / mpp_x), 1) for image in (rgb, expand_labels(labels, 2)))
    tifffile.imwrite(folder / "a.tif", rgb, resolution=(1e4 / mpp_x, 2e4), resolutionunit="CENTIMETER")
    nuclei = [(shape, "detection") for _, shape in polygons_by_code(labels)]
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": {"objectType": kind}}
        for shape, kind in [*nuclei, *((box, "annotation") for box in boxes)]
    ]
    (folder / "a.geojson").write_text(json.dumps(features))
    return folder / "a.tif"


def test_corrections_in_one_box_improve_the_box_that_is_held_out(tmp_path):
    slide = write_corrected(tmp_path, [shapely.box(0, 0, 190, 200), shapely.box(210, 0, 400, 200)])
    printed = run("train", "network", slide, "--steps", 20, "--out", tmp_path / "new" / "mine.onnx")
    assert "Fields to train on: 1. Held out: a.tif box 2." in printed
    before, after = map(float, re.search(r"PQ +(\S+) +(\S+)", printed).groups())
    assert after > before + 0.03
    assert "Warning" not in printed
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mine.onnx"]

    use = f"segmentation.network_weights={tmp_path / 'new' / 'mine.onnx'}"
    assert type_head(load_settings(None, [use])).names == type_head(Settings()).names
    write_corrected(tmp_path, [shapely.box(210, 0, 400, 200)])
    assert float(re.search(r"PQ +(\S+)", run("evaluate", slide, "--set", use))[1]) == after


def test_a_worse_network_is_warned_of_and_can_be_the_start_of_another(labelled, request):
    printed = run("train", "network", labelled, "--steps", 1, "--from-scratch", "--out", labelled / "a.onnx")
    assert "PQ fell from" in printed
    assert "no head for types" in printed
    start = ["--set", f"segmentation.network_weights={labelled / 'a.onnx'}"]
    assert "one of the inputs" in run(
        "train", "network", labelled, *start, "--out", labelled / "a.onnx", status=2
    )
    saved = request.getfixturevalue("saved")
    train.train(read_fields(labelled), load_settings(None, start[1:]), labelled / "b.onnx", 1, 1, False)
    first = onnx_file.load(labelled / "a.onnx").top[0][0].weight
    assert 0 < (saved[0].top[0][0].weight - first).abs().max() < 0.01


def test_weights_of_format_1_can_be_tuned_further(labelled):
    start = Path(__file__).parents[1] / "segmentation/format-1.onnx"
    use = ["--set", f"segmentation.network_weights={start}"]
    printed = run("train", "network", labelled, *use, "--steps", 10, "--out", labelled / "a.onnx")
    before, after = map(float, re.search(r"PQ +(\S+) +(\S+)", printed).groups())
    assert after > before - 0.03


def test_the_rehearsal_keeps_the_maps_and_the_appearance_on_other_tissue(labelled, saved):
    for field in (fields := read_fields(labelled)):
        Image.new("L", (160, 160)).save(field.labels)  # The harshest lesson: no nuclei.
    for keep in (1, 0):
        train.train(fields, Settings(), labelled / "a.onnx", 30, keep, False)
    other = np.array([drawn_field(seed).rgb[::2, ::2] for seed in (100, 101, 102)])
    places = torch.rand(3, 200, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1

    @torch.no_grad()
    def outputs(of):
        logits, features = of(torch.from_numpy(NETWORK_INPUT[other]).permute(0, 3, 1, 2))
        return logits.sigmoid(), of.appearance_at(features, places)

    start = onnx_file.load(train.SHIPPED_WEIGHTS).eval()
    for old, kept, free in zip(*map(outputs, [start, *saved]), strict=True):
        assert (kept - old).abs().mean() < 0.7 * (free - old).abs().mean()


def test_an_interrupted_training_resumes_to_the_same_weights(labelled, saved, monkeypatch):
    monkeypatch.setattr(optimise, "CHECKPOINT_STEPS", 2)
    arguments = read_fields(labelled), Settings(), labelled / "a.onnx", 3, 1, False
    steps, loss = [], fine_tuning.FineTuning.loss

    def interrupted_once(self, step):
        steps.append(step)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return loss(self, step)

    monkeypatch.setattr(fine_tuning.FineTuning, "loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train.train(*arguments)
    train.train(*arguments)
    train.train(*arguments)
    assert steps == [0, 1, 2, 2, 0, 1, 2]
    torch.testing.assert_close(saved[0].state_dict(), saved[1].state_dict(), rtol=0, atol=0)


def test_oblong_pixels_are_trained_on_as_square_ones(tmp_path):
    maps = []
    for mpp_x in (0.5, 0.25):
        slide = write_corrected(tmp_path, [shapely.box(50 / mpp_x, 60, 150 / mpp_x, 140)], mpp_x)
        (field,) = CorrectedSlide(slide, tmp_path / "a.geojson", Settings()).fields
        maps.append(as_training_field(field, Settings()).maps)
    assert maps[0].shape == maps[1].shape == (384, 624, 4)
    assert np.mean((maps[0][..., 0] > 127) == (maps[1][..., 0] > 127)) > 0.98
    assert not maps[1][:60, :, 2].any(), "What lies outside the box has no say."


def test_training_keeps_fields_with_and_without_nuclei_whatever_is_held_out(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(held_out, "_has_nuclei", lambda field: field[1])
    for _ in range(200):
        fields, share = (
            list(enumerate(rng.random(rng.integers(1, 12)) < 0.7)),
            rng.choice([0, 0.1, 0.25, 0.9]),
        )
        taught, held = held_out.split(fields, share)
        assert sorted(taught + held) == fields
        assert {kind for _, kind in taught} == {kind for _, kind in fields}
        assert any(kind for _, kind in held) == (share > 0 and sum(kind for _, kind in fields) > 1)
        assert abs(len(held) - share * len(fields)) < 2
