import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
import zarr

import nucleiflow
from nucleiflow.core.grid import Box
from nucleiflow.demo import save_slide
from nucleiflow.features.catalogue import COLUMNS, FLAGS, NUMERIC
from nucleiflow.settings import Settings
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores import bands
from nucleiflow.stores.checkpoints import Checkpoints
from nucleiflow.stores.inspection import Inspection


def features_of(job):
    return json.loads(gzip.decompress((job.folders["merge"] / "nuclei.geojson.gz").read_bytes()))["features"]


def summary_of(job):
    return json.loads((job.folders["merge"] / "summary.json").read_text())


@pytest.fixture(scope="module")
def table(finished):
    return pd.read_csv(finished.folders["merge"] / "nuclei.csv")


@pytest.fixture
def segmented(again, finished):
    shutil.copytree(finished.folders["segment"], again.folders["segment"], dirs_exist_ok=True)
    return replace(again, settings=finished.settings)


def test_the_three_files_hold_the_same_nuclei(finished, table):
    saved, features = pd.read_parquet(finished.folders["merge"] / "nuclei.parquet"), features_of(finished)
    assert list(table) == list(COLUMNS)
    assert len(table) > 100
    np.testing.assert_allclose(table[list(NUMERIC)], saved[list(NUMERIC)].astype(float), rtol=1e-6)
    assert [each["properties"]["measurements"]["area_um2"] for each in features] == table["area_um2"].tolist()
    polygons = shapely.from_wkb(saved["geometry"])
    assert shapely.equals_exact(
        polygons, [shapely.geometry.shape(each["geometry"]) for each in features]
    ).all()
    assert shapely.is_valid(polygons).all()
    assert shapely.STRtree(polygons).query(polygons, "intersects").shape[1] == len(table)
    np.testing.assert_allclose(shapely.area(polygons) * 0.346**2, table["area_um2"], rtol=0.08)
    centroids = shapely.get_coordinates(shapely.centroid(polygons))
    np.testing.assert_allclose(centroids, table[["x_px", "y_px"]], atol=0.5)


def test_measure_gives_the_workflow_s_values(finished, table):
    inspection = Inspection.load(finished)
    shape = inspection.grid.height_px, inspection.grid.width_px
    with inspection.open_slide() as slide:
        rgb = slide.read(Box(0, 0, *shape))
    labels = Checkpoints(finished.folders["segment"]).masks(range(100)).to_labels(shape)
    measured = nucleiflow.measure(rgb, labels, 0.346, inspection.glass).round(3).sort_values(["y_px", "x_px"])
    # The workflow also knows where the tissue ends.
    names = measured.filter(regex="^(?!nucleus_id|ring|on_edge|orientation|local|near_)").columns
    np.testing.assert_allclose(measured[names].astype(float), table[names], atol=2e-3)


def test_summaries_count_every_nucleus_but_describe_only_the_unflagged(finished, table):
    regions, summary = pd.read_csv(finished.folders["merge"] / "regions.csv"), summary_of(finished)
    trusted = table[~table[list(FLAGS)].any(axis=1)]
    assert regions["region"].tolist() == ["'=left", "right", "right"]
    assert (table["region_id"] == 1).tolist() == (table["x_px"] < 450).tolist()
    assert regions["nuclei"].tolist() == table.groupby("region_id").size().tolist()
    assert regions["area_mm2"].sum() == pytest.approx(summary["tissue_mm2"], rel=0.001)
    np.testing.assert_allclose(regions["nuclei_per_mm2"], regions["nuclei"] / regions["area_mm2"], rtol=1e-3)
    np.testing.assert_allclose(regions["solidity_median"], trusted.groupby("region_id")["solidity"].median())
    assert (summary["nuclei"], summary["nuclei_flagged"]) == (len(table), len(table) - len(trusted))
    assert summary["area_um2_mean"] == pytest.approx(trusted["area_um2"].mean(), abs=1e-4)


def test_many_bands_on_many_threads_give_the_same_nuclei(segmented, finished, monkeypatch):
    monkeypatch.setattr(bands, "BAND_NUCLEI", 1)
    merge(replace(segmented, threads=3))
    assert pq.ParquetFile(segmented.folders["merge"] / "nuclei.parquet").num_row_groups > 3
    for name in ("nuclei.csv", "regions.csv"):
        assert (segmented.folders["merge"] / name).read_bytes() == (
            finished.folders["merge"] / name
        ).read_bytes()
    assert features_of(segmented) == features_of(finished)


def test_a_blank_slide_gives_empty_files_that_join_the_dataset(again, finished, table, tmp_path):
    save_slide(tmp_path / "blank.svs", np.full((300, 300, 3), 243, np.uint8), 0.5)
    blank = replace(again, name="blank", path=tmp_path / "blank.svs", annotations=None)
    for step in (inspect, tile, segment, merge):
        step(blank)
    assert (blank.folders["merge"] / "nuclei.csv").read_bytes() == (",".join(COLUMNS) + "\n").encode()
    assert (features_of(blank), summary_of(blank)["nuclei"]) == ([], 0)
    assert summary_of(blank).keys() == summary_of(finished).keys()
    both = pd.read_parquet([job.folders["merge"] / "nuclei.parquet" for job in (blank, finished)])
    assert both["slide"].tolist() == ["a"] * len(table)


def test_the_kept_store_is_labelled_with_the_table_s_ids(segmented, table):
    merge(replace(segmented, settings=Settings(method="classical", slide={"keep_tiles": True})))
    (labels,) = (segmented.folders["merge"] / "tiles.ome.zarr" / "labels").glob("*/0")
    round_ones = table[table["solidity"] > 0.9]
    x, y = (round_ones[["x_px", "y_px"]].to_numpy() * 0.346 / 0.5).astype(int).T
    assert zarr.open_array(labels)[:][y, x].tolist() == round_ones["nucleus_id"].tolist()
