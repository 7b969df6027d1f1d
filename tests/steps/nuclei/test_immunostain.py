"""From an H-DAB slide to its scores, exports and page."""

import gzip
import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
import roifile
import shapely
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

from nucleiflow.cli import main
from nucleiflow.cohort.records.work import SUMMARY
from nucleiflow.core.grid import Box
from nucleiflow.demo.immunostain import DAB, draw_immunostain
from nucleiflow.demo.layout import Tissue
from nucleiflow.demo.slide import save_slide
from nucleiflow.errors import InputError
from nucleiflow.export.selection import SavedNuclei
from nucleiflow.report.overlay import write_overlay
from nucleiflow.settings import Settings
from nucleiflow.slides.annotations.marks import read_marks
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores import bands
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob

SHAPE, WINDOW = (700, 1000), {"hotspot_diameter_um": 150, "hotspot_min_nuclei": 80}
REGIONS = {"Stroma": (0, 0, 500, 700), "Tumor": (500, 0, 1000, 700)}


def analysed(root, rgb, annotations=None, **settings):
    save_slide(root / "a.svs", rgb, 0.5)
    job = SlideJob(
        "a", root / "a.svs", Settings(**settings), stage_folders(root), root / "scratch", None, annotations
    )
    for step in (inspect, tile, segment, merge):
        step(job)
    return job


def merged_again(job, root, **settings):
    root.mkdir(exist_ok=True)
    job = replace(job, settings=Settings(**settings), folders=job.folders | {"merge": root})
    merge(job)
    return job


def results(job):
    folder = job.folders["merge"]
    return json.loads((folder / SUMMARY).read_text()), pd.read_parquet(folder / "nuclei.parquet")


@pytest.fixture(scope="module")
def drawn():
    """A tenth is positive, but for nine tenths within 80 um of x 375, y 200."""
    rows, columns = np.indices(SHAPE)
    share = np.where(np.hypot(rows - 400, columns - 750) < 160, 0.9, 0.1)
    return draw_immunostain(SHAPE, tissue=Tissue.EPITHELIUM, positive_share=share)


@pytest.fixture(scope="module")
def ki67(drawn, tmp_path_factory):
    root = tmp_path_factory.mktemp("ki67")
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": name},
        }
        for name, box in REGIONS.items()
    ]
    (root / "a.geojson").write_text(json.dumps(features))
    return analysed(root, drawn[0], root / "a.geojson", dab=WINDOW)


def test_the_index_and_the_hotspot_are_those_that_were_drawn(ki67, drawn):
    summary, table = results(ki67)
    assert (summary["stain_type"], summary["flags"]) == ("hdab", [])
    assert summary["nuclei"] == pytest.approx(drawn[1].max(), rel=0.03)
    assert summary["positive_percent"] == pytest.approx(100 * np.mean(drawn[2][1:] > 0), abs=1)
    assert summary["h_score"] == pytest.approx(100 * table["dab_grade"].mean(), abs=0.01)
    x_um, y_um = summary["hotspot_x_um"], summary["hotspot_y_um"]
    inside = table[np.hypot(table["x_px"] / 2 - x_um, table["y_px"] / 2 - y_um) <= 75]
    assert np.hypot(x_um - 375, y_um - 200) < 20 and summary["hotspot_nuclei"] == len(inside)
    assert summary["hotspot_positive_percent"] == pytest.approx(100 * inside["dab_positive"].mean(), abs=0.01)
    assert not [name for name in [*summary, *table] if "eosin" in name]


def test_each_region_has_its_own_scores_and_a_class_can_stand_for_the_slide(ki67, tmp_path):
    regions = pd.read_csv(ki67.folders["merge"] / "regions.csv", index_col="region_class")
    expected = 100 * results(ki67)[1].groupby("region_class")["dab_positive"].mean()
    assert regions["positive_percent"].to_dict() == pytest.approx(expected.to_dict(), abs=0.01)
    assert (
        regions.loc["Stroma", "hotspot_positive_percent"]
        < 30
        < regions.loc["Tumor", "hotspot_positive_percent"]
    )
    summary, _ = results(merged_again(ki67, tmp_path, dab=WINDOW | {"region_classes": "tumor"}))
    assert summary["h_score"] == regions.loc["Tumor", "h_score"]
    summary, _ = results(merged_again(ki67, tmp_path, dab={"region_classes": "Tumour"}))
    assert (summary["positive_percent"], summary["flags"]) == (None, ["nothing_to_score"])


def test_thresholds_need_only_a_merge_and_bands_change_nothing(ki67, tmp_path, monkeypatch):
    monkeypatch.setattr(bands, "BAND_NUCLEI", 100)
    assert results(merged_again(ki67, tmp_path, dab=WINDOW))[0] == results(ki67)[0]
    summary, table = results(merged_again(ki67, tmp_path, dab={"thresholds_od": (0.5, 0.8, 1.1)}))
    assert (
        table["dab_grade"].tolist() == np.digitize(table["dab_mean_od"], np.float32([0.5, 0.8, 1.1])).tolist()
    )
    assert 0 < summary["positive_percent"] < results(ki67)[0]["positive_percent"] - 3


def test_scores_can_be_of_one_type_and_a_model_of_h_and_e_gives_none(ki67, tmp_path, write_type_model):
    model = write_type_model(tmp_path / "model.json", area_um2=50.0005)
    summary, table = results(merged_again(ki67, tmp_path, types={"model": model}))
    assert summary["flags"] == ["untyped"] and "cell_type" not in table
    chosen = {"types": {"model": model}, "dab": {"cell_types": ["Large"]}}
    with pytest.raises(InputError, match="gives H-DAB slides no such type"):
        merged_again(ki67, tmp_path, **chosen)

    model.write_text(model.read_text().replace('"he"', '"hdab"'))
    summary, table = results(merged_again(ki67, tmp_path, **chosen))
    large = table[table["area_um2"] > 50]
    assert (
        100 < len(large) == sum(summary[f"dab_grade_{grade}_count"] for grade in range(4)) < len(table) - 100
    )
    classes = [
        one["properties"]["classification"]["name"] for one in detections(tmp_path / "nuclei.geojson.gz")
    ]
    assert (
        classes == (table["cell_type"] + np.where(table["dab_positive"], ": Positive", ": Negative")).tolist()
    )
    assert [mark.type_name for mark in read_marks(tmp_path / "nuclei.geojson.gz").marks] == table[
        "cell_type"
    ].tolist()


def detections(path):
    return json.loads(gzip.decompress(path.read_bytes()))["features"]


def test_exports_carry_the_class(ki67, tmp_path):
    table = results(ki67)[1]
    for name in ("a.geojson.gz", "a.zip"):
        arguments = ["export", str(ki67.folders["merge"]), "--out", str(tmp_path / name)]
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    found = detections(tmp_path / "a.geojson.gz")
    assert [one["properties"] for one in detections(ki67.folders["merge"] / "nuclei.geojson.gz")] == [
        one["properties"] for one in found
    ]
    names = [one["properties"]["classification"]["name"] for one in found]
    assert names == np.where(table["dab_positive"], "Positive", "Negative").tolist()
    assert [one["properties"]["measurements"]["dab_grade"] for one in found] == table["dab_grade"].tolist()
    rois = roifile.roiread(tmp_path / "a.zip")
    assert [roi.stroke_color[1] > roi.stroke_color[3] for roi in rois] == table["dab_positive"].tolist()
    assert [int(roi.properties["dab_grade"]) for roi in rois] == table["dab_grade"].tolist()


def test_a_picture_outlines_positive_nuclei_in_red_and_negative_ones_in_blue(ki67, tmp_path):
    saved, box, pictures = SavedNuclei(ki67.folders["merge"]), Box(0, 0, *SHAPE), []
    with Inspection.load(ki67).open_slide() as slide:
        for is_positive in (False, True):
            write_overlay(tmp_path / "a.png", slide, box, saved, ds.field("dab_positive") == is_positive)
            pictures.append(np.array(Image.open(tmp_path / "a.png"), int)[100:])  # below the key
    blue, red = ([np.count_nonzero(rgb[..., a] > rgb[..., 2 - a] + 120) for rgb in pictures] for a in (2, 0))
    assert blue[0] > 1000 > 100 > blue[1] and red[1] > 1000 > 100 > red[0]


@pytest.mark.parametrize(("from_px", "to_px"), [(0, 2.5), (4, 6)], ids=["collars", "membranes"])
def test_brown_outside_nuclei_gets_no_index(tmp_path, from_px, to_px):
    rgb, labels, _ = draw_immunostain((512, 512), tissue=Tissue.EPITHELIUM, positive_share=0)
    away_px = ndimage.distance_transform_edt(labels % 2 == 0)
    brown = cv2.GaussianBlur(0.8 * ((away_px > from_px) & (away_px <= to_px) & (labels == 0)), (0, 0), 0.6)
    job = analysed(tmp_path, (rgb * 10 ** -np.multiply.outer(brown, DAB)).astype(np.uint8))
    summary, _ = results(job)
    assert summary["flags"] == ["dab_outside_nuclei"] and summary["nuclei"] > 100
    assert {
        summary[name] for name in ("positive_percent", "h_score", "allred_score", "dab_grade_0_count")
    } == {None}
    assert (
        results(merged_again(job, tmp_path / "forced", dab={"min_percent_in_nuclei": 0}))[0]["h_score"] >= 0
    )


def test_a_slide_without_brown_scores_zero_though_it_has_specks(tmp_path):
    rgb, labels, _ = draw_immunostain((600, 600), tissue=Tissue.EPITHELIUM, positive_share=0)
    rgb[(np.random.default_rng(0).random(labels.shape) < 0.002) & (labels == 0)] = 110, 70, 40
    summary, _ = results(analysed(tmp_path, rgb))
    assert [summary[name] for name in ("flags", "positive_percent", "allred_score")] == [[], 0, 0]
