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
from nucleiflow.tissue.classes.palette import UNKNOWN_COLOUR
from nucleiflow.training.tissue_model import train_model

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


@pytest.fixture(scope="module")
def model_text(slide):
    clicks = write_annotations(slide.with_suffix(".geojson"), POINTS)
    return train_model([(slide, clicks)], slide.with_suffix(".json")).model.model_dump_json()


@pytest.fixture
def trained(model_text, tmp_path):
    (tmp_path / "model.json").write_text(model_text)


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
        {"stroma": 50, "epithelium": 30, "lymphocytes": 20, "unknown": 0}, abs=2
    )
    assert classes.at(np.array([300.0, 900, 1399.9]), np.array([0.0, 250, 499.9])).tolist() == list(BANDS)
    assert Image.open(tmp_path / "model.preview.png").width > 800


def test_map_polygons_and_region_areas_agree(trained, slide, tmp_path):
    regions = [("left", shapely.box(5, 5, 405, 305)), ("across", shapely.box(600, 100, 1000, 400))]
    annotations = write_annotations(tmp_path / "regions.geojson", regions)
    job, classes = classified(slide, tmp_path, annotations=annotations)
    box_mm2 = 400 * 300 * MPP**2 / 1e6
    left, across = classes.region_area_mm2
    assert left == pytest.approx(
        {"stroma": box_mm2, "epithelium": 0, "lymphocytes": 0, "unknown": 0}, abs=1e-4
    )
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


def test_untaught_tissue_is_unknown_in_every_file_and_survives_cleaning(train, slide, tmp_path):
    train(POINTS[:2])
    job, classes = classified(slide, tmp_path, clean={"epithelium": {"dilate_um": 80}})
    folder = job.folders["classify"]
    code, name, _, percent = (folder / "tissue_classes.csv").read_text().splitlines()[-1].split(",")
    assert (code, name, float(percent)) == ("3", "unknown", pytest.approx(17, abs=4))
    assert classes.at(np.array([1350.0]), np.array([250.0])).tolist() == ["unknown"]
    assert Image.open(folder / "tissue_classes.png").convert("RGB").getpixel((67, 12)) == UNKNOWN_COLOUR
    assert b'"unknown"' in gzip.decompress((folder / "tissue_classes.geojson.gz").read_bytes())


def test_negative_regions_teach_nothing(slide, tmp_path):
    def region(left, right, negative):
        corners = "".join(
            f'<Vertex X="{x}" Y="{y}"/>' for x, y in shapely.box(left, 20, right, 480).exterior.coords
        )
        return f'<Region Type="0" NegativeROA="{negative}"><Vertices>{corners}</Vertices></Region>'

    layers = {
        "stroma": region(10, 400, 0) + region(1130, 1390, 1),
        "epithelium": region(710, 1390, 0),  # strays over the other layer's negative region
        "folds": region(450, 690, 1),
    }
    text = "".join(
        f'<Annotation Name="{name}"><Regions>{xml}</Regions></Annotation>' for name, xml in layers.items()
    )
    (tmp_path / "a.xml").write_text(f"<Annotations>{text}</Annotations>")
    trained = train_model([(slide, tmp_path / "a.xml")], tmp_path / "model.json")
    assert trained.model.classes == ["epithelium", "stroma"]
    assert max(example.square.right for example in trained.examples) * 8 / MPP < 1130


def test_the_work_can_be_sent_to_a_cluster(trained, slide, tmp_path, monkeypatch):
    def run_copies(work, tiles, keep, *_):
        for squares in tiles:
            keep(squares, pickle.loads(pickle.dumps(work))(squares))

    _, local = classified(slide, tmp_path)
    monkeypatch.setattr("nucleiflow.steps.classify.run_tiles", run_copies)
    assert np.array_equal(classified(slide, tmp_path, "sent")[1].codes, local.codes)


def test_threads_change_nothing_and_cleaning_is_applied(trained, slide, tmp_path):
    _, plain = classified(slide, tmp_path)
    assert np.array_equal(classified(slide, tmp_path, "two", threads=2)[1].codes, plain.codes)
    _, eroded = classified(slide, tmp_path, "eroded", clean={"stroma": {"erode_um": 40}})
    lost_squares = np.sum(plain.codes[:15] == 3, 1) - np.sum(eroded.codes[:15] == 3, 1)
    assert lost_squares.mean() == pytest.approx(40 / 8, rel=0.1)
    assert eroded.area_mm2["stroma"] < plain.area_mm2["stroma"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (POINTS[:1], "A model takes 2 to 12 classes"),
        ([*POINTS, ("fat", shapely.Point(9, 9))], "'fat' has only one point"),
        ([("", shapely.Point(9, 9))], "no classified point or region"),
        ([("Ignore*", shapely.box(0, 0, 300, 300))], "marks as negative or ignored"),
        ([*POINTS, ("fat", shapely.Point(9e4, 9))], "falls outside"),
    ],
)
def test_bad_annotations_name_their_cause(train, tmp_path, shapes, message):
    result = train(shapes)
    assert (result.exit_code, message in result.output) == (2, True)
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 3},
        {"version": 1},
        {"anchors": []},
        {"targets": [0]},
        {"centre": []},
        {"classes": ["a", "a", "b"]},
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, damage, trained):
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
    assert set(classes.at(*np.array([(1100, 2800), (1600, 2150), (1420, 2450), (870, 1900)]).T)) == {"dermis"}
    # No click shows the fine collagen here.
    assert classes.at(np.array([900.0]), np.array([2880.0]))[0] in {"dermis", "unknown"}
    assert classes.area_mm2["unknown"] < 0.2 * sum(classes.area_mm2.values())
    _, carcinoma = classified(CMU.with_name("OS-1-detail.ome.tif"), tmp_path, "carcinoma")
    assert carcinoma.area_mm2["unknown"] > 0.9 * sum(carcinoma.area_mm2.values())
