"""The files, and `nucleiflow export`, for awkward nuclei in regions with awkward names."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import roifile
import shapely
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.core.masks import Masks
from nucleiflow.export import csv_file, geoparquet
from nucleiflow.features.catalogue import COLUMNS, GROUPS, NUMERIC, Column
from nucleiflow.features.outlines import trace_outlines

ALL = list(COLUMNS.values())
FAR, ORIGIN = (150_000, 90_000), (149_000, 80_000)
NAMES = ['=1+1, "é"\r\x1b\n', "left", "left"]
REGIONS = [
    {"region_id": 1, "region": NAMES[0], "region_class": "Tumour"},
    {"region_id": 2, "region": "left", "region_class": ""},
    {"region_id": 3, "region": "bare", "region_class": "Tumour"},
]


@pytest.fixture(scope="module")
def outlines():
    """A square; one with a hole; and two pieces, the first with a hole."""
    labels = np.zeros((12, 40), int)
    labels[1:8, 1:8], labels[1:8, 11:18], labels[1:8, 21:28], labels[2:5, 31:34] = 1, 2, 3, 3
    labels[3:6, 13:16] = labels[3:6, 23:26] = 0
    masks = Masks.from_labels(labels)[1]
    return trace_outlines(
        Masks(masks.boxes + np.tile(FAR[::-1], 2), masks.pixels), np.arange(3), (10**6, 10**6)
    )


@pytest.fixture(scope="module")
def polygons(outlines):
    starts = outlines.ring_starts, outlines.part_starts, outlines.starts
    many = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, outlines.points, starts)
    return [each if len(each.geoms) > 1 else each.geoms[0] for each in many]


@pytest.fixture(scope="module")
def table(outlines):
    columns = {name: COLUMNS[name].rounded(np.array([1.23456, 0, -77.7])) for name in NUMERIC}
    columns |= {
        "nucleus_id": np.array([1, 2, 3]),
        "x_px": FAR[0] + np.array([4.5, 14.5, 26.125]),
        "y_px": FAR[1] + np.full(3, 4.5),
        "nearest_neighbour_um": np.float32([np.nan, 2.5, 2.5]),
        "region_id": np.array([1, 2, 2]),
        "region": np.array(NAMES, object),
        "region_class": np.array(["Tumour", "", ""], object),
        "tissue_class": np.array([""] * 3, object),
    }
    return geoparquet.nucleus_table(ALL, columns, "a slide", outlines)


@pytest.fixture
def export(table, tmp_path):
    with geoparquet.open_writer(
        tmp_path / "nuclei.parquet", ALL, geoparquet.About(0.25, 0.25, ORIGIN, REGIONS)
    ) as file:
        file.write_table(table[:2])
        file.write_table(table[2:])

    def run(name, *options, slide=tmp_path):
        arguments = ["export", slide, "--out", tmp_path / name, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


def moved(polygon, origin):
    return shapely.transform(polygon, lambda points: points - origin)


def test_csv_has_the_rows_of_the_table_and_keeps_text_as_text(table):
    text = (csv_file.csv_header(ALL) + csv_file.csv_rows(ALL, table).to_pybytes()).decode()
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    for name in NUMERIC:
        assert [float(row[name] or "nan") for row in rows] == pytest.approx(
            table[name].to_numpy() + 0, nan_ok=True
        )
    assert [row["region"] for row in rows] == ["'" + NAMES[0], "left", "left"]
    assert [row["region_class"] for row in rows] == ["Tumour", "", ""]


def test_a_run_chooses_its_columns_and_text_may_stand_anywhere(outlines, tmp_path):
    columns = [Column("kind", "text", "", 0, "string"), *GROUPS["Edge"], Column("score", "", "", 2)]
    values = {"kind": np.array(["a\rb", "", "c"], object), "on_edge": np.array([True, False, False])}
    table = geoparquet.nucleus_table(columns, values | {"score": np.array([0.5, np.nan, 2])}, "s", outlines)
    text = csv_file.csv_header(columns) + csv_file.csv_rows(columns, table).to_pybytes()
    assert text == b'kind,on_edge,score\n"a\rb",1,0.50\n,0,\n"c",0,2.00\n'
    with geoparquet.open_writer(tmp_path / "t", columns, geoparquet.About(1, 1, (0, 0), [])) as file:
        file.write_table(table)
    saved = pq.read_table(tmp_path / "t")
    assert saved.column_names == ["kind", "on_edge", "score", "slide", "geometry"]
    assert saved["kind"].to_pylist() == ["a\rb", None, "c"]


def test_parquet_holds_shapely_s_wkb_and_says_so(export, polygons, tmp_path):
    saved = pq.read_table(tmp_path / "nuclei.parquet")
    assert saved["geometry"].to_pylist() == [shapely.to_wkb(polygon, byte_order=1) for polygon in polygons]
    assert json.loads(saved.schema.metadata[b"geo"])["columns"]["geometry"]["encoding"] == "WKB"
    assert saved["region_class"].to_pylist() == ["Tumour", None, None]


def test_qupath_gets_detections_in_its_own_frame(export, polygons, tmp_path):
    options = ["--measurement", "area_um2", "--measurement", "nearest_neighbour_um"]
    assert "Wrote 3 nuclei" in export("all.geojson.gz", *options).output
    collection = json.loads(gzip.decompress((tmp_path / "all.geojson.gz").read_bytes()))
    assert collection["type"] == "FeatureCollection"
    for feature, polygon in zip(collection["features"], polygons, strict=True):
        assert shapely.geometry.shape(feature["geometry"]).equals_exact(moved(polygon, ORIGIN), 1e-6)
    assert collection["features"][0] | {"geometry": None} == {
        "type": "Feature",
        "geometry": None,
        "properties": {
            "objectType": "detection",
            "nucleus_id": 1,
            "measurements": {"nucleus_id": 1, "area_um2": 1.235},
        },
    }


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        (["--region", "left"], [2, 3]),
        (["--region", "Tumour"], [1]),
        (["--region", "1", "--region", "left"], [1, 2, 3]),
        (["--region", "bare"], []),
        (["--box", FAR[0] + 20, FAR[1], 10, 10], [3]),
        (["--box", *FAR, 20, 10, "--region", "left", "--measurement", "all"], [2]),
    ],
)
def test_choosing_nuclei(export, tmp_path, options, ids):
    assert export("some.geojson", *options).exit_code == 0
    features = json.loads((tmp_path / "some.geojson").read_text())["features"]
    assert [feature["properties"]["nucleus_id"] for feature in features] == ids


@pytest.mark.parametrize(("options", "origin"), [([], (0, 0)), (["--box", *FAR, 50, 50, "--cropped"], FAR)])
def test_imagej_gets_every_ring_under_the_nucleus_s_id(export, polygons, tmp_path, options, origin):
    assert export("RoiSet.zip", *options).exit_code == 0
    rois = roifile.roiread(tmp_path / "RoiSet.zip")
    assert [roi.name for roi in rois] == ["1", "2", "3"]
    for roi, polygon in zip(rois, polygons, strict=True):
        rings = [shapely.LinearRing(ring.astype(float)) for ring in roi.coordinates(multi=True)]
        assert (
            shapely.build_area(shapely.MultiLineString(rings)).hausdorff_distance(moved(polygon, origin))
            < 0.02
        )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.geojson", ["--region", "right"], "no region named 'right'. Choose from"),
        ("a.geojson", ["--measurement", "size"], "'size' is not a numeric column"),
        ("a.geojson", ["--cropped"], "needs --box"),
        ("nuclei.parquet", [], "must end in"),
        ("nuclei.geojson.gz", [], "one of the slide's results"),
        ("nuclei.parquet/a.zip", [], "cannot be written"),
    ],
)
def test_a_wrong_call_names_the_cause_and_writes_nothing(export, tmp_path, name, options, message):
    result = export(name, *options)
    assert (result.exit_code, message in result.output) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["nuclei.parquet"]


def test_a_table_from_before_the_normalised_columns_exports_what_it_has(export, tmp_path):
    path, later = tmp_path / "nuclei.parquet", [column.name for column in GROUPS["Normalised"]]
    pq.write_table(pq.read_table(path).drop_columns(later), path)
    assert export("all.geojson", "--measurement", "all").exit_code == 0
    last = json.loads((tmp_path / "all.geojson").read_text())["features"][-1]
    assert set(last["properties"]["measurements"]) == set(NUMERIC) - set(later)
    assert (
        f"has no column {later[0]}. Run the slide again" in export("a.json", "--measurement", later[0]).output
    )


def test_a_cut_off_or_missing_table_is_named(export, tmp_path):
    path = tmp_path / "nuclei.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path} is missing, damaged" in export("a.zip").output
    path.unlink()
    assert f"{path} is missing, damaged" in export("a.zip").output
