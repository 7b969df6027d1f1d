import csv

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from nucleiflow import roi
from nucleiflow.cli import main
from nucleiflow.demo import draw_field


def run(*arguments):
    return CliRunner().invoke(main, ["roi", *map(str, arguments)], catch_exceptions=False)


def rows(result):
    return list(csv.DictReader(result.stdout.splitlines()))


@pytest.fixture
def field(tmp_path):
    rgb, labels = draw_field((96, 128), seed=4)
    (tmp_path / "a.nfroi").write_bytes(roi.encode(rgb, labels))
    return rgb, labels, tmp_path / "a.nfroi"


def test_list_gives_every_box(field):
    _, labels, path = field
    listed = rows(run("list", path))
    assert [int(row["id"]) for row in listed] == np.unique(labels)[1:].tolist()
    for row in listed:
        y, x = np.nonzero(labels == int(row["id"]))
        box = [int(row[name]) for name in ("x_px", "y_px", "width_px", "height_px")]
        assert box == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
    total = rows(run("list", path, "--summary"))[0]
    assert int(total["shapes"]) == len(listed)
    assert int(total["pixel_bytes"]) == sum(int(row["pixel_bytes"]) for row in listed)


def test_extract_saves_pixels_and_mask(field, tmp_path):
    rgb, labels, path = field
    assert run("extract", path, 3, "--out", tmp_path / "out").exit_code == 0
    mask, pixels = (np.array(Image.open(tmp_path / f"out/nucleus_3{end}")) for end in (".mask.png", ".png"))
    np.testing.assert_array_equal(pixels[mask == 255], rgb[labels == 3])


def test_damage_is_named_and_the_rest_is_extracted(field, tmp_path):
    _, labels, path = field
    assert run("verify", path).stdout == f"{path}: intact\n"
    data = bytearray(path.read_bytes())
    block = next(roi.open(data).blocks(roi.Layer.NUCLEI))
    data[block.stream_offsets[1]] ^= 1
    path.write_bytes(data)
    for result in (run("verify", path), run("list", path), run("extract", path, "--out", tmp_path / "out")):
        assert result.exit_code == 1
        assert result.output.count(f"nucleus {block.ids[1]}: pixels are damaged") == 1
    assert len(list((tmp_path / "out").glob("*.mask.png"))) == len(np.unique(labels)) - 2


def test_rank_prefers_the_true_labels_and_saves_them(field, tmp_path):
    rgb, labels, _ = field
    images = {
        "image": rgb,
        "moved": np.roll(labels, 6, 0).astype(np.uint16),
        "true": labels.astype(np.uint16),
    }
    for name, pixels in images.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    ranked = rows(
        run("rank", *(tmp_path / f"{name}.png" for name in images), "--save-best", tmp_path / "best.tif")
    )
    names = [row["candidate"].rpartition("/")[2] for row in ranked]
    assert names == ["true.png", "single region", "moved.png"]
    np.testing.assert_array_equal(Image.open(tmp_path / "best.tif"), labels)


def test_rank_sweeps_mean_shift_when_given_no_labels(field, tmp_path):
    Image.fromarray(field[0]).save(tmp_path / "image.png")
    lengths = [int(row["total_bytes"]) for row in rows(run("rank", tmp_path / "image.png", "--merge", "mdl"))]
    assert len(lengths) == 13
    assert lengths == sorted(lengths)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("list small.png", "small.png is not an ROI archive"),
        ("list empty", "empty is not an ROI archive"),
        ("extract a.nfroi 9999 --out out", "has no nucleus 9999"),
        ("extract a.nfroi --regions --out out", "keeps the pixels of no region"),
        ("rank a.nfroi", "Cannot read a.nfroi"),
        ("rank deep.png", "more than 8 bits"),
        ("rank small.png deep.png", "labels of the image's size"),
    ],
)
def test_wrong_input_is_explained(field, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (4, 4)).save("small.png")
    Image.new("I;16", (5, 5)).save("deep.png")
    (tmp_path / "empty").touch()
    result = run(*arguments.split())
    assert (result.exit_code, message in result.stderr) == (2, True)
