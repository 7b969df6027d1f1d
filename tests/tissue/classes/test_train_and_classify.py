import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

from nucleiflow.cli import main
from nucleiflow.demo import Tissue, draw_field, save_slide
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.tissue_classes import TissueClassSettings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.classify import classify
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.tile import tile
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import load_classes
from nucleiflow.tissue.classes.model import load_model

MPP = 0.4
BANDS = {"stroma": (0, 700), "epithelium": (700, 1120), "lymphocytes": (1120, 1400)}  # columns of level 0
POINTS = [
    (
        name,
        shapely.MultiPoint([(x, 90 + 70 * i) for i, x in enumerate(np.linspace(left + 70, right - 70, 5))]),
    )
    for name, (left, right) in BANDS.items()
]
BOXES = [(name, shapely.box(left + 10, 20, right - 10, 480)) for name, (left, right) in BANDS.items()]
CMU = Path(__file__).parents[4] / "shared/data/slides/CMU-1-Small-Region.svs"


def write_annotations(path, shapes):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, shape in shapes
    ]
    path.write_text(json.dumps(features))
    return path


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    kinds = np.repeat(
        [Tissue[name.upper()] for name in BANDS], [right - left for left, right in BANDS.values()]
    )
    path = tmp_path_factory.mktemp("bands") / "bands.svs"
    save_slide(path, draw_field((500, 1400), MPP, tissue=kinds)[0], MPP)
    return path


@pytest.fixture
def train(slide, tmp_path):
    def run(shapes, *options, on=slide):
        files = [
            "--annotations",
            write_annotations(tmp_path / "clicks.geojson", shapes),
            "--out",
            tmp_path / "model.json",
        ]
        return CliRunner().invoke(main, ["tissue", "train", *map(str, [on, *files, *options])])

    return run


def classified(slide, folder, name="run", clean=None, **job_options):
    classes = {"model": folder / "model.json", "clean": clean or {}}
    settings = Settings(method="classical", tissue_classes=classes)
    job = SlideJob(
        "a", slide, settings, stage_folders(folder / name), folder / name / "scratch", **job_options
    )
    for step in (inspect, tile, classify):
        step(job)
    return job, load_classes(job)


@pytest.mark.parametrize(("shapes", "texture"), [(POINTS, "fourier"), (POINTS, "glcm"), (BOXES, "fourier")])
def test_known_shares_are_recovered(train, slide, tmp_path, shapes, texture):
    assert "Leave-one-out accuracy: 100%" in train(shapes, "--texture", texture).output
    job, classes = classified(slide, tmp_path)
    total = sum(classes.area_mm2.values())
    assert total == pytest.approx(Inspection.load(job).summary["tissue_mm2"], rel=1e-3)
    assert {name: 100 * area / total for name, area in classes.area_mm2.items()} == pytest.approx(
        {"stroma": 50, "epithelium": 30, "lymphocytes": 20}, abs=2
    )
    assert classes.at(np.array([300.0, 900, 1399.9]), np.array([0.0, 250, 499.9])).tolist() == list(BANDS)
    assert Image.open(tmp_path / "model.preview.png").width > 800


def test_map_polygons_and_region_areas_agree(train, slide, tmp_path):
    train(POINTS)
    regions = [("left", shapely.box(5, 5, 405, 305)), ("across", shapely.box(600, 100, 1000, 400))]
    annotations = write_annotations(tmp_path / "regions.geojson", regions)
    job, classes = classified(slide, tmp_path, annotations=annotations)
    box_mm2 = 400 * 300 * MPP**2 / 1e6
    left, across = classes.region_area_mm2
    assert left == pytest.approx({"stroma": box_mm2, "epithelium": 0, "lymphocytes": 0}, abs=1e-4)
    assert across["stroma"] / box_mm2 == pytest.approx(0.25, abs=0.05)

    codes = np.asarray(Image.open(job.folders["classify"] / "tissue_classes.png"))
    features = json.loads(
        gzip.decompress((job.folders["classify"] / "tissue_classes.geojson.gz").read_bytes())
    )["features"]
    areas_um2 = {
        feature["properties"]["classification"]["name"]: shapely.geometry.shape(feature["geometry"]).area
        * MPP**2
        for feature in features
    }
    assert areas_um2 == pytest.approx(
        {"epithelium": 64 * np.sum(codes == 1), "stroma": 64 * np.sum(codes == 3)}
    )


def test_the_work_can_be_sent_to_a_cluster(train, slide, tmp_path, monkeypatch):
    def run_copies(work, tiles, keep, *_):
        for squares in tiles:
            keep(squares, pickle.loads(pickle.dumps(work))(squares))

    train(POINTS)
    _, local = classified(slide, tmp_path)
    monkeypatch.setattr("nucleiflow.steps.classify.run_tiles", run_copies)
    assert np.array_equal(classified(slide, tmp_path, "sent")[1].codes, local.codes)


def test_threads_change_nothing_and_cleaning_is_applied(train, slide, tmp_path):
    train(POINTS)
    _, plain = classified(slide, tmp_path)
    assert np.array_equal(classified(slide, tmp_path, "two", threads=2)[1].codes, plain.codes)
    _, eroded = classified(slide, tmp_path, "eroded", clean={"stroma": {"erode_um": 40}})
    assert plain.area_mm2["stroma"] - eroded.area_mm2["stroma"] == pytest.approx(0.04 * 0.2, rel=0.1)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (POINTS[:1], "A model takes 2 to 12 classes"),
        ([*POINTS, ("fat", shapely.Point(9, 9))], "'fat' has only one point"),
        ([("", shapely.Point(9, 9))], "no classified point or region"),
        ([*POINTS, ("fat", shapely.Point(9e4, 9))], "falls outside"),
    ],
)
def test_bad_annotations_name_their_cause(train, tmp_path, shapes, message):
    result = train(shapes)
    assert (result.exit_code, message in result.output) == (2, True)
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    "damage", [{"version": 2}, {"targets": [0]}, {"centre": []}, {"classes": ["a", "a", "b"]}]
)
def test_a_damaged_or_newer_model_is_refused(train, tmp_path, damage):
    train(POINTS)
    path = tmp_path / "model.json"
    with pytest.raises(InputError, match="names 'fat'"):
        load_model(TissueClassSettings(model=path, clean={"fat": {}}))
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(InputError, match="is not a tissue model"):
        load_model(TissueClassSettings(model=path))


@pytest.mark.skipif(not CMU.exists(), reason="needs the public slides in ../shared/data")
def test_skin_at_places_that_were_not_clicked(train, tmp_path):
    clicks = {
        "epidermis": [(1200, 870), (1185, 1890), (1230, 2250), (690, 2700), (1650, 2550)],
        "dermis": [(990, 1260), (930, 1620), (960, 2610), (1500, 2280), (1020, 2100)],
        "glass": [(300, 600), (360, 2100), (1950, 450), (2040, 1800), (1290, 510)],
    }
    train([(name, shapely.MultiPoint(points)) for name, points in clicks.items()], on=CMU)
    _, classes = classified(CMU, tmp_path)
    assert set(classes.at(*np.array([(1230, 1150), (1190, 1500), (1350, 1950), (640, 2850)]).T)) == {
        "epidermis"
    }
    assert set(classes.at(*np.array([(900, 2880), (1600, 2150), (1420, 2450), (870, 1900)]).T)) == {"dermis"}
