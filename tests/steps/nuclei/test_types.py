"""From `types.model` to the tables and exports of one slide."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import roifile
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.export.appearance import read_appearance
from nucleiflow.settings import Settings
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.stores import bands

LARGE, SMALL = '=CD8+, "é"\\\n腫', "Small"
COLOURS = {LARGE: [0, 100, 200], SMALL: [1, 100, 200]}


@pytest.fixture(scope="module")
def typed(finished, tmp_path_factory, write_type_model):
    """The checkpoints of the untyped slide, merged again."""
    root = tmp_path_factory.mktemp("typed")
    model = write_type_model(root / "model.json", (LARGE, SMALL, "absent"))
    (root / "merge").mkdir()
    settings = Settings(method="classical", types={"model": model})
    job = replace(finished, settings=settings, folders=finished.folders | {"merge": root / "merge"})
    merge(job)
    return job


def table_of(job):
    return pd.read_parquet(job.folders["merge"] / "nuclei.parquet")


def export(job, out, *options):
    arguments = ["export", job.folders["merge"], "--out", out, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_types_add_two_columns_and_change_no_other(finished, typed):
    table, text = table_of(typed), pd.read_csv(typed.folders["merge"] / "nuclei.csv")
    is_large = table["area_um2"] > 25
    assert 20 < is_large.sum() < len(table) - 20
    assert table["cell_type"].tolist() == np.where(is_large, LARGE, SMALL).tolist()
    assert text["cell_type"].tolist() == np.where(is_large, f"'{LARGE}", SMALL).tolist()
    expected = 1 / (1 + np.exp(-np.abs(table["area_um2"].to_numpy() - 25.0005)))
    for written in (table, text):
        assert written["cell_type_confidence"].to_numpy() == pytest.approx(expected, abs=5.1e-4)
    assert table.drop(columns=["cell_type", "cell_type_confidence"]).equals(table_of(finished))
    assert text.iloc[:, :-2].equals(pd.read_csv(finished.folders["merge"] / "nuclei.csv"))


def test_an_untyped_slide_has_no_trace_of_types(finished):
    for name in ("nuclei.csv", "nuclei.parquet", "regions.csv", "summary.json"):
        assert b"cell_type" not in (held := (finished.folders["merge"] / name).read_bytes())
        assert b"type_" not in held
    assert b"classif" not in gzip.decompress((finished.folders["merge"] / "nuclei.geojson.gz").read_bytes())
    network, appearance = read_appearance(finished.folders["merge"])
    assert (network, appearance.shape) == ("", (len(table_of(finished)), 0))


def test_regions_and_the_slide_count_each_type(typed):
    regions, table = pd.read_csv(typed.folders["merge"] / "regions.csv"), table_of(typed)
    summary = json.loads((typed.folders["merge"] / "summary.json").read_text())
    small = table[table["cell_type"] == SMALL]
    assert regions["type_small_nuclei"].tolist() == [(small["region_id"] == i).sum() for i in (1, 2, 3)]
    assert summary["type_small_nuclei"] == len(small)
    assert summary["type_cd8_pos_é_腫_nuclei"] == len(table) - len(small)
    for unit, total in (("percent", 100), ("nuclei_per_mm2", regions["nuclei_per_mm2"].to_numpy())):
        assert regions.filter(regex=f"^type_.*_{unit}$").sum(axis=1).to_numpy() == pytest.approx(
            total, abs=0.11
        )
    assert (regions["type_absent_nuclei"] == 0).all() and regions["type_absent_area_um2_sd"].isna().all()


def test_types_do_not_depend_on_tiles_threads_or_bands(typed, again, monkeypatch):
    job = replace(again, settings=typed.settings.model_copy(update={"tile_px": 200}), threads=2)
    segment(job)
    monkeypatch.setattr(bands, "BAND_NUCLEI", 50)
    merge(job)
    for name in ("nuclei.csv", "regions.csv", "summary.json"):
        assert (job.folders["merge"] / name).read_bytes() == (typed.folders["merge"] / name).read_bytes()


def test_qupath_gets_each_class_and_colour_from_the_run_and_from_export(typed, tmp_path):
    written = gzip.decompress((typed.folders["merge"] / "nuclei.geojson.gz").read_bytes())
    export(typed, tmp_path / "all.geojson")
    assert (tmp_path / "all.geojson").read_bytes() == written
    table, found = table_of(typed), [feature["properties"] for feature in json.loads(written)["features"]]
    assert [one["classification"] for one in found] == [
        {"name": name, "color": COLOURS[name]} for name in table["cell_type"]
    ]
    confidences = [one["measurements"]["cell_type_confidence"] for one in found]
    assert confidences == pytest.approx(table["cell_type_confidence"].tolist())


def test_imagej_gets_a_colour_and_properties(typed, tmp_path):
    export(typed, tmp_path / "rois.zip")
    escaped = {LARGE: r"=CD8+, \"\u00e9\"\\\n\u816b", SMALL: SMALL}
    for roi, row in zip(roifile.roiread(tmp_path / "rois.zip"), table_of(typed).itertuples(), strict=True):
        assert (roi.name, roi.group) == (str(row.nucleus_id), 0)
        assert list(roi.stroke_color) == [255, *COLOURS[row.cell_type]]
        assert roi.props.splitlines() == [
            f"cell_type: {escaped[row.cell_type]}",
            f"cell_type_confidence: {row.cell_type_confidence:.3f}",
        ]


def test_export_selects_by_type(finished, typed, tmp_path):
    out, options = tmp_path / "some.geojson", ["--measurement", "cell_type_confidence"]
    export(typed, out, "--type", "small", "--type", "absent", "--region", "right", *options)
    ids = [feature["properties"]["nucleus_id"] for feature in json.loads(out.read_text())["features"]]
    assert (
        ids
        == table_of(typed).query("cell_type == 'Small' and region == 'right'")["nucleus_id"].tolist()
        != []
    )
    for job, asked, words in (
        (typed, ["--type", "tumour"], "'Small', 'absent'"),
        (finished, ["--type", "small"], "with types.model set"),
        (finished, options, "with types.model set"),
    ):
        refused = export(job, out, *asked)
        assert refused.exit_code == 2 and words in refused.output
