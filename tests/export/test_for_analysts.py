"""A small study through the installed command, and then into the tools of analysts."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

from nucleiflow.cli import main
from nucleiflow.core.grid import Box, Grid
from nucleiflow.demo import write_slide
from nucleiflow.export import anndata_file, joined
from nucleiflow.settings import Settings
from nucleiflow.slides.slide import open_slide
from nucleiflow.spatial.analysis import describe
from nucleiflow.spatial.site import mapped_site
from nucleiflow.spatial.sums import measures
from nucleiflow.tissue.squares import TISSUE

ANALYSTS = Path(__file__).parents[2] / ".tools/analysts/bin/python"
MPP = {"a 1": 0.5, "b": 0.4}
SHEET = """path,slide,annotations,patient,Age,dose/mg,region
../scans/a.svs,a 1,a.geojson,007,61,1.5,=north
../scans/b.svs,b,,007,62,,süd
../scans/a.svs,copy,,8,70,2,
"""


def command(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "nucleiflow", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def export(*arguments, status=0):
    result = CliRunner().invoke(main, ["export", *map(str, arguments)])
    assert result.exit_code == status, (result.output, result.exception)
    return result.output


@pytest.fixture(scope="module")
def out(tmp_path_factory, write_type_model):
    """Its sheet, annotations and model are gone, and its slides have moved, as for a colleague."""
    root = tmp_path_factory.mktemp("study")
    for folder in ("scans", "mine"):
        (root / folder).mkdir()
    for seed, (name, mpp) in enumerate(MPP.items()):
        write_slide(root / f"scans/{name[0]}.svs", (384, 512), mpp, seed)
    region = {"type": "Feature", "geometry": shapely.box(50, 50, 300, 330).__geo_interface__}
    (root / "mine/a.geojson").write_text(json.dumps(region | {"properties": {"classification": "Tumor"}}))
    (root / "mine/sheet.csv").write_text(SHEET, encoding="utf-8")
    model = write_type_model(root / "mine/types.json")
    settings = [
        f"types.model={model}",
        "method=classical",
        "slide.regions=label",
        "neighbourhoods.enabled=true",
    ]
    settings += ["neighbourhoods.lymphocytes=Small", "neighbourhoods.epithelial=large"]
    command(
        "run",
        root / "mine/sheet.csv",
        "--out",
        root / "out",
        "--cores=1",
        *(f"--set={one}" for one in settings),
    )
    shutil.rmtree(root / "mine")
    (root / "scans").rename(root / "moved")
    return root / "out"


@pytest.fixture(scope="module")
def nuclei(out):
    """Of the pooled slides, joined by pandas."""
    tables = [
        pd.read_parquet(out / "slides" / name / "nuclei.parquet")
        .merge(pd.read_parquet(out / "neighbourhoods" / name / "nuclei.parquet"), on="nucleus_id")
        .eval(f"x_um = x_px * {mpp}\ny_um = y_px * {mpp}")
        for name, mpp in MPP.items()
    ]
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def clusters():
    random = np.random.default_rng(0)
    points = random.uniform(0, 1200, (150, 1, 2)) + random.normal(0, 25, (150, 8, 2))
    return points[((points > 0) & (points < (800, 1200))).all(axis=2)]


@pytest.fixture(scope="module")
def loaded(out, clusters, tmp_path_factory):
    if not ANALYSTS.exists():
        pytest.skip("It needs anndata, squidpy and spatialdata, which `make analysts` installs.")
    folder = tmp_path_factory.mktemp("exports")
    with pytest.MonkeyPatch.context() as patch:
        for module in (joined, anndata_file):
            patch.setattr(module, "BATCH_NUCLEI", 64)
        for name in ("cohort.h5ad", "cohort.zarr"):
            export(out, "--out", folder / name)
    np.save(folder / "points.npy", clusters)
    script = Path(__file__).with_name("load_as_analyst.py")
    subprocess.run([ANALYSTS, script, folder], check=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    return json.loads((folder / "found.json").read_bytes())


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_anndata_holds_the_pooled_nuclei(loaded, nuclei, kind):
    found = loaded[kind]
    obs, is_first = pd.DataFrame(found["obs"]).reset_index(drop=True), nuclei["slide"] == "a 1"
    assert found["names"] == (nuclei["slide"] + ":" + nuclei["nucleus_id"].astype(str)).tolist()
    assert len(nuclei) > 2 * 64 and len(found["features"]) > 90 and "x_px" not in found["features"]
    np.testing.assert_array_equal(pd.DataFrame(found["features"]), nuclei[list(found["features"])])
    np.testing.assert_allclose(found["places"], nuclei[["x_um", "y_um"]])
    for name in ("cell_type", "region_class", "on_edge", "region_id", "nearest_small_um"):
        pd.testing.assert_series_equal(obs[name], nuclei[name], check_dtype=False)
    assert obs.loc[is_first, ["patient", "Age", "dose_mg", "sheet_region"]].values[0].tolist() == [
        "007",
        61,
        1.5,
        "=north",
    ]
    assert obs.loc[~is_first, "dose_mg"].isna().all() and set(obs.loc[~is_first, "sheet_region"]) == {"süd"}
    assert [found["kinds"][name] for name in ("on_edge", "cell_type", "Age")] == ["bool", "category", "int64"]
    assert found["colours"] == ["#0064c8", "#0164c8"]


def test_spatialdata_places_each_outline_on_its_row(loaded, nuclei):
    assert loaded["systems"] == ["a_1", "b"]
    np.testing.assert_allclose(loaded["centroids"], nuclei[["x_um", "y_um"]], atol=0.3)


def test_squidpy_finds_the_same_neighbours(loaded, nuclei):
    assert loaded["neighbours"] == nuclei["neighbours_within_20um"].tolist()


def test_astropy_finds_the_same_ripleys_l(loaded, clusters):
    settings, zeros = Settings(), np.zeros(len(clusters), int)
    site = mapped_site(
        clusters, np.full((150, 100), TISSUE, np.uint8), Grid(1200, 800, 1, 1), [], settings.slide, 0
    )
    row = measures(describe(clusters, zeros, zeros, site, [], [], settings.neighbourhoods).whole)
    assert [row[f"ripley_l_{radius}um"] for radius in (20, 50, 100)] == pytest.approx(
        loaded["ripley_l"], rel=1e-3
    )


def test_a_patients_neighbourhoods_are_pooled_from_the_slides(out):
    slides = pd.read_csv(out / "cohort.csv").query("pooled")
    patient, region = pd.read_csv(out / "patients.csv").iloc[0], pd.read_csv(out / "regions.csv").iloc[0]
    for name in ("ripley_l_20um", "delaunay_edge_um_mean", "lymphocytes_per_mm2_in_stroma"):
        assert slides[name].min() < patient[name] < slides[name].max()
        assert region[name] == pd.read_csv(out / "neighbourhoods/a 1/regions.csv").at[0, name]
    assert "area_is_estimated" not in slides


def test_the_csv_has_flags_that_r_reads_as_logical(out, nuclei, tmp_path):
    assert "of 2 slides" in export(out, "--out", tmp_path / "a.csv", "--type", "small", "--region", "Tumor")
    table, wanted = pd.read_csv(tmp_path / "a.csv"), nuclei.query("cell_type == 'small' and region_id")
    names = ["nucleus_id", "area_um2", "in_fold", "region_edge_um", "x_um"]
    pd.testing.assert_frame_equal(
        table[names], wanted[names].reset_index(drop=True), check_dtype=False, atol=1e-3
    )
    assert set(pd.read_csv(tmp_path / "a.csv", dtype=str)["in_fold"]) == {"FALSE"}
    assert set(table["sheet_region"]) == {"'=north"}


def test_slides_and_measurements_can_be_chosen(out, tmp_path):
    export(
        out, "--slide=copy", "--measurement=solidity", "--box", 0, 0, 200, 384, "--out", tmp_path / "a.h5ad"
    )
    wanted = pd.read_parquet(out / "slides/copy/nuclei.parquet").query("x_px < 200")
    with h5py.File(tmp_path / "a.h5ad") as file:
        np.testing.assert_array_equal(file["X"], wanted[["solidity"]])


def test_the_picture_is_the_slide_with_outlines_and_a_true_scale_bar(out, nuclei, tmp_path):
    slide = out.with_name("moved") / "b.svs"
    export(out / "slides/b", "--box", 40, 30, 450, 9999, "--image", slide, "--out", tmp_path / "a.png")
    picture = np.asarray(Image.open(tmp_path / "a.png")).astype(int)
    with open_slide(slide) as opened:
        is_changed = (picture != opened.read(Box(30, 40, 384, 490))).any(axis=2)
    outlines = shapely.union_all(shapely.boundary(shapely.from_wkb(nuclei.query("slide == 'b'")["geometry"])))
    rows, columns = np.nonzero(is_changed[60:-50])
    assert (
        len(rows) > 2000 and shapely.dwithin(outlines, shapely.points(columns + 40.5, rows + 90.5), 2.5).all()
    )
    assert (picture[-13, :150] == 0).all(axis=1).sum() * MPP["b"] == 50


@pytest.mark.parametrize(
    ("source", "name", "options", "message"),
    [
        ("", "a.geojson", [], "is for one slide"),
        ("", "a.h5ad", ["--box", 0, 0, 9, 9], "is for one slide"),
        ("", "a.h5ad", ["--slide", "../b"], "has no results for"),
        ("", "a.h5ad", ["--stain-type", "hdab"], "no such pooled slide"),
        ("", "a.h5ad", ["--region", "Stroma"], "no region named 'Stroma'"),
        ("", "a.zarr", ["--type", "absent"], "No nucleus was chosen"),
        ("slides/b", "a.png", [], "needs --box"),
        ("slides/b", "a.png", ["--box", 0, 0, 9, 9], "with --image"),
        ("slides/b", "a.png", ["--box", 600, 0, 9, 9], "lies outside the slide"),
    ],
)
def test_a_wrong_call_is_explained_and_leaves_nothing(out, tmp_path, source, name, options, message):
    assert message in export(out / source, "--out", tmp_path / name, *options, status=2)
    assert not list(tmp_path.iterdir())


def test_two_stains_are_not_joined_unasked(out, tmp_path):
    mixed = shutil.copytree(out, tmp_path / "mixed", ignore=shutil.ignore_patterns(".nucleiflow"))
    cohort = pd.read_csv(mixed / "cohort.csv")
    cohort.assign(pool=cohort["pool"].mask(cohort["slide"] == "b", "hdab")).to_csv(mixed / "cohort.csv")
    assert "--stain-type" in export(mixed, "--out", tmp_path / "a.csv", status=2)
    export(mixed, "--stain-type=hdab", "--out", tmp_path / "a.csv")
    assert set(pd.read_csv(tmp_path / "a.csv")["slide"]) == {"b"}


def test_neither_results_nor_a_store_are_overwritten(out, tmp_path):
    (tmp_path / "a.zarr").mkdir()
    assert "may hold other work" in export(out, "--out", tmp_path / "a.zarr", status=2)
    for name in ("cohort.csv", "patients.csv", "slides/b/nuclei.csv", "neighbourhoods/b/nuclei.csv"):
        assert "Choose another name" in export(out, "--out", out / name, status=2)


def test_a_colleague_reproduces_it_from_the_folder_and_the_slides(out, tmp_path):
    theirs = shutil.copytree(out, tmp_path / "theirs", ignore=shutil.ignore_patterns(".nucleiflow"))
    said = command(
        "reproduce", theirs, "--slides", out.with_name("moved"), "--out", tmp_path / "again", "--cores=1"
    )
    assert said.endswith("byte for byte: 3 of 3.\n")
    for name in ("patients.csv", "neighbourhoods/a 1/nuclei.csv"):
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes()
    (copy,) = theirs.glob("made_with/*/types.json")
    copy.write_text("{}")
    assert CliRunner().invoke(main, ["verify", str(theirs)]).stdout.count(f"{copy}: altered") == 1
