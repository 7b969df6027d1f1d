"""`train types` and `evaluate` on drawn fields, whose three bands each hold one kind of nucleus."""

import gzip
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image
from skimage.measure import regionprops

from nucleiflow.cell_types.model_file import read_model
from nucleiflow.cli import main
from nucleiflow.demo import draw_field
from nucleiflow.demo.layout import Tissue
from nucleiflow.export.appearance import read_appearance

SHAPE = (256, 384)
BANDS = {"Stroma": Tissue.STROMA, "Tumor": Tissue.EPITHELIUM, "Immune cells": Tissue.LYMPHOCYTES}
COLOURS = {"Immune cells": (160, 90, 160), "Stroma": (150, 200, 150), "Tumor": (200, 0, 0)}


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def band_at(x_px):
    return list(BANDS)[int(x_px) // 128]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Labelled with points. Its images are also slides, with results in `out`."""
    root, rows = tmp_path_factory.mktemp("types"), []
    tissue = np.broadcast_to(np.repeat(list(BANDS.values()), 128), SHAPE)
    for seed, name in enumerate("abc"):
        rgb, labels = draw_field(SHAPE, seed=seed, tissue=tissue)
        Image.fromarray(rgb).save(root / f"{name}.png")
        centres = (np.add(region.centroid, 0.5) for region in regionprops(labels))
        rows += [(f"{name}.png", x_px, y_px, band_at(x_px)) for y_px, x_px in centres]
    pd.DataFrame(rows, columns=["image", "x_px", "y_px", "type"]).to_csv(root / "points.csv", index=False)
    index = "image,mpp,Patient,split,organ\na.png,0.5,p,train,x\nb.png,0.5,P,train,y\nc.png,0.5,q,val,y\n"
    (root / "index.csv").write_text(index)
    (root / "sheet.csv").write_text(index.replace("image", "path"))
    command = [Path(sys.executable).with_name("nucleiflow"), "run", root / "sheet.csv", "--out", root / "out"]
    subprocess.run(
        [*command, "--cores", "1", "--set", "types.model=builtin"], check=True, capture_output=True
    )
    return root


@pytest.fixture
def points(folder):
    """Those of slide a."""
    return pd.read_csv(folder / "points.csv").query("image == 'a.png'").drop(columns="image")


@pytest.fixture
def learn(folder, tmp_path):
    def learn(*arguments, results=folder / "out", status=0):
        return run("train", "types", results, *arguments, "--out", tmp_path / "model.json", status=status)

    return learn


def feature(geometry, name, kind="annotation", **more):
    properties = {"objectType": kind, "classification": name and {"name": name, "color": COLOURS.get(name)}}
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties, **more}


def multipoints(points):
    return [
        feature(shapely.MultiPoint(own[["x_px", "y_px"]].values), name)
        for name, own in points.groupby("type")
    ]


def saved(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def exported(folder):
    return json.loads(gzip.decompress((folder / "out/slides/a/nuclei.geojson.gz").read_bytes()))["features"]


def test_a_model_types_a_slide_that_it_has_not_seen(folder, learn, points, tmp_path):
    said = learn(saved(tmp_path / "a.geojson", multipoints(points)))
    assert "With one slide, none can be left out" in said
    assert "Labels of Tumor are scored against builtin's epithelial" in said
    model, unseen = read_model(tmp_path / "model.json"), folder / "out/slides/c"
    assert dict(zip(model.names, model.colours, strict=True)) == COLOURS
    nuclei, (network, appearance) = pd.read_parquet(unseen / "nuclei.parquet"), read_appearance(unseen)
    assert model.network == network != ""
    assert (
        np.mean(np.array(model.names)[model.predict(nuclei, appearance)[0]] == nuclei.x_px.map(band_at)) > 0.9
    )


def test_patients_are_left_out_together_and_misses_are_counted(folder, learn):
    said = learn(folder / "points.csv")
    assert "on 3 slides" in said
    assert "patients left out: 2 patients, in 2 rounds" in said
    counts = re.findall(r"(?<=\()\d+(?=\))|(?<=same nucleus: )\d+|(?<=types from )\d+", said)
    assert sum(map(int, counts)) == len(pd.read_csv(folder / "points.csv"))


def test_every_format_gives_one_model_whatever_the_bounds(folder, learn, points, tmp_path):
    results = shutil.copytree(folder / "out/slides/a", tmp_path / "a")
    table = pq.read_table(results / "nuclei.parquet")
    about = json.loads(table.schema.metadata[b"nucleiflow"]) | {"origin_px": [70, -30]}
    metadata = table.schema.metadata | {b"nucleiflow": json.dumps(about)}
    pq.write_table(table.replace_schema_metadata(metadata), results / "nuclei.parquet")

    points.to_csv(tmp_path / "ours.csv", sep=";", decimal=",", index=False)
    shifted = points.assign(x_px=points.x_px - 70, y_px=points.y_px + 30)
    rows = [f"{x}\t{y}\t{name}\t-3670016\n" for x, y, name in shifted.values]
    (tmp_path / "a.png-points.tsv").write_text("".join(["x\ty\tclass\tcolor\t\n", *rows]))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(saved(tmp_path / "points.geojson", multipoints(shifted)), "a.geojson")
    cells = [
        feature(
            shapely.box(x, y, x + 40, y + 40),
            name,
            "cell",
            nucleusGeometry=shapely.Point(x, y).buffer(3).__geo_interface__,
        )
        for x, y, name in shifted.values
    ]
    (tmp_path / "cells.geojson.gz").write_bytes(gzip.compress(json.dumps(cells).encode()))
    models = []
    for name in ("ours.csv", "a.zip", "cells.geojson.gz", "a.png-points.tsv"):
        learn(tmp_path / name, results=results)
        models.append(read_model(tmp_path / "model.json"))
    assert all(np.array_equal(model.layer.weights, models[0].layer.weights) for model in models)
    assert models[-1].colours[0] == (200, 0, 0)


def test_what_is_no_mark_is_counted(learn, points, tmp_path):
    nucleus = shapely.box(9, 9, 19, 19)
    elsewhere = feature(nucleus, "Fat", "detection")
    elsewhere["geometry"]["plane"] = {"z": 1}
    others = [
        *(feature(nucleus, name, "detection") for name in (None, "Ignore*")),
        elsewhere,
        feature(shapely.box(0, 0, 200, 200), "Tumor"),
        feature(shapely.box(0, 0, 384, 40), "Ignore*"),
        feature(shapely.Point(900, 900), "Tumor"),
    ]
    said = learn(saved(tmp_path / "a.geojson", multipoints(points) + others))
    for kind in ("without a class", "of an ignored class", "on other planes", "regions"):
        assert f"{kind} (1)" in said
    assert f"marks in ignored areas ({sum(points.y_px <= 40)})" in said
    assert re.search(r"hit no nucleus: .*Tumor \(\d+\)", said)


def test_a_typed_export_is_not_taken_for_the_users_work(folder, learn, points, tmp_path):
    path = saved(tmp_path / "a.geojson", exported(folder) + multipoints(points))
    assert "--unchanged keep" in learn(path, status=2)
    learn(path, "--unchanged", "skip")
    assert read_model(tmp_path / "model.json").names == tuple(COLOURS)
    classified = exported(folder)
    for one in classified:
        one["properties"]["classification"] = {
            "name": band_at(shapely.geometry.shape(one["geometry"]).centroid.x)
        }
    assert f"from {len(classified)} nuclei" in learn(saved(path, classified))


def test_old_results_and_odd_names_serve(folder, learn, points, tmp_path):
    results = shutil.copytree(folder / "out/slides/a", tmp_path / "a")
    (results / "appearance.arrow").unlink()
    points.replace({"Tumor": "'=1+1", "Stroma": "immune  CELLS"}).to_csv(tmp_path / "a.csv", index=False)
    assert "columns alone" in learn(tmp_path / "a.csv", results=results)
    model = read_model(tmp_path / "model.json")
    assert (model.network, [name.casefold() for name in model.names]) == ("", ["=1+1", "immune cells"])


def test_bad_marks_are_refused(learn, points, tmp_path):
    points.assign(x_px=points.x_px / 2).to_csv(tmp_path / "first.csv", index=False)
    assert "not named after one of the finished slides (a, b, c)" in learn(tmp_path / "first.csv", status=2)
    assert "little better than chance" in learn(f"a={tmp_path / 'first.csv'}", status=2)
    assert "'d' is not one of the finished slides" in learn(f"d={tmp_path / 'first.csv'}", status=2)
    pd.concat([points, points[:1].assign(type="Fat")]).to_csv(tmp_path / "a.csv", index=False)
    assert re.search("One spot has two types: .*line 2, and Fat", learn(tmp_path / "a.csv", status=2))
    assert "only regions (1)" in learn(
        saved(tmp_path / "a.json", [feature(shapely.box(0, 0, 9, 9), "x")]), status=2
    )
    saved(tmp_path / "model.json", multipoints(points))
    assert "cannot hold the model" in learn(f"a={tmp_path / 'model.json'}", status=2)


def test_a_labelled_folder_trains_on_one_split_and_is_scored_on_the_other(folder, learn, tmp_path):
    assert "1 of 3 fields, whose split is val" in learn(results=folder)
    model = f"types.model={tmp_path / 'model.json'}"
    said = run("evaluate", folder, "--set", model, "--out", tmp_path / "scores.csv")
    assert "2 of 3 fields, whose split is train" in said
    scores = pd.read_csv(tmp_path / "scores.csv").squeeze()
    assert scores["image"] == "c.png"
    assert scores["mean_type_f1"] == pytest.approx(scores[[f"f1_{name}" for name in BANDS]].mean(), abs=1e-3)
    assert float(re.search(r"Mean type F1 +(\S+)", said)[1]) == pytest.approx(
        scores["mean_type_f1"], abs=1e-3
    )
    assert scores["mean_type_f1"] > 0.8


def test_evaluate_chooses_groups_and_renames(folder):
    options = ["--where", "Split=train", "--where", "split=VAL", "--set", "types.model=builtin"]
    said = run("evaluate", folder, *options, "--rename", "stroma=other", "--rename", "immune cells=other")
    assert "Labels of other are scored against the model's lymphocyte and stromal" in said
    assert re.findall(r"^([xy]) +(\d)", said, re.MULTILINE) == [("x", "1"), ("y", "2")]
    assert f"of {len(pd.read_csv(folder / 'points.csv')):,} labelled" in said
    assert "Its values include: x, y" in run("evaluate", folder, "--where", "organ=z", status=2)
    assert "no column named 'site'" in run("evaluate", folder, "--by", "site", status=2)
    assert "needs outlines" in run("train", "votes", folder, "--out", folder / "votes.yaml", status=2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0.png,500,3,stromal", "line 2: (500, 3) is outside 0.png"),
        ("0.png,five,3,stromal", "line 2: x_px is 'five'"),
        ("2.png,5,3,stromal", "no point on an image of index.csv"),
        ("0.png,5,3,positive", "Pair them with --rename"),
    ],
)
def test_bad_points_are_named(labelled, row, cause):
    (labelled / "points.csv").write_text(f"image,x_px,y_px,type\n{row}\n")
    assert cause in run("evaluate", labelled, "--set", "types.model=builtin", status=2)
