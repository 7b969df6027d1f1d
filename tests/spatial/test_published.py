"""The neighbourhoods of results that the first release wrote."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from nucleiflow.cohort.study.neighbourhoods import measure_slide
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import load_settings
from nucleiflow.spatial.sums import measures


@pytest.fixture
def results(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "workflow/study-format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.rmtree(tmp_path / "scans")
    return tmp_path / "results/slides/kept"


def settings(*overrides):
    return load_settings(None, [f"neighbourhoods.{one}" for one in overrides]).neighbourhoods


def test_they_are_measured_with_its_working_files_or_without(results, tmp_path):
    mapped = measures(measure_slide(results, tmp_path / "a", settings()).whole)
    shutil.rmtree(tmp_path / "results/.nucleiflow")
    estimated = measures(measure_slide(results, tmp_path / "b", settings()).whole)
    assert estimated.pop("area_is_estimated") is True and estimated.keys() == mapped.keys()
    assert estimated["ripley_l_20um"] == pytest.approx(mapped["ripley_l_20um"], rel=0.1)
    table, nuclei = pd.read_csv(tmp_path / "b/nuclei.csv"), pd.read_csv(results / "nuclei.csv")
    assert table["neighbours_within_20um"].tolist() == nuclei["near_neighbours"].tolist()


def test_they_are_measured_again_only_for_other_settings_or_a_lost_file(results, tmp_path):
    table = tmp_path / "a/nuclei.csv"
    first, written = measure_slide(results, table.parent, settings()), table.stat().st_mtime_ns
    assert measure_slide(results, table.parent, settings("enabled=true")) == first
    assert table.stat().st_mtime_ns == written
    table.unlink()
    assert measure_slide(results, table.parent, settings()) == first and table.exists()
    row = measures(measure_slide(results, table.parent, settings("radii_um=30, 10")).whole)
    assert [name for name in row if name.startswith("ripley")] == ["ripley_l_10um", "ripley_l_30um"]


def test_damaged_results_are_named(results, tmp_path):
    (results / "nuclei.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"kept/nuclei\.parquet is missing, damaged"):
        measure_slide(results, tmp_path / "a", settings())
