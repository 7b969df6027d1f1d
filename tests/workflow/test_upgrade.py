"""A study whose results are in format 1, as the first release wrote them.

It has a finished slide, an archived one, a picture that needs --mpp, a bad file, and superseded results.
"""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def old(study):
    with tarfile.open(Path(__file__).with_name("study-format-1.tar.xz")) as archive:
        archive.extractall(study.root, filter="data")
    study.out, study.inputs = study.root / "results", [study.root / "sheet.csv"]
    study.config = ["--config", shutil.copy(study.out / "config.yaml", study.root)]
    return study


def test_it_passes_verify_status_and_export(old, nucleiflow):
    assert "Slides checked: 3. Altered or missing: 0." in nucleiflow("verify", old.out).stdout
    status = nucleiflow("status", old.out).stdout
    assert "failed   bad: bad.svs: the file is cut off" in status and "3 done" in status
    nucleiflow("export", old.out / "slides/archived", "--out", old.root / "a.geojson.gz")
    features = json.loads(gzip.decompress((old.root / "a.geojson.gz").read_bytes()))["features"]
    assert len(features) == int(old.rows["archived"]["nuclei"]) > 0


@pytest.mark.parametrize("has_hidden_files", [True, False])
def test_a_further_run_measures_it_anew_and_keeps_the_earlier_results(
    old, nucleiflow, put_slide, has_hidden_files
):
    rows, tables = old.rows, {path.read_bytes() for path in old.out.glob("s*/**/nuclei.parquet")}
    if not has_hidden_files:
        shutil.rmtree(old.out / ".nucleiflow")
    put_slide(old.root / "scans/new.svs")
    with old.inputs[0].open("a") as sheet:
        sheet.write("scans/new.svs,control,PATIENT-5\n")
    assert old.run(options=old.config, status=1).keys() == {"bad", "new", "kept", "field"}
    assert "2 finished slides (" in old.said and "The upgrade of nucleiflow from 0.1" in old.said
    assert not list(old.out.rglob("*.sqlite"))
    assert old.cells("flags", "pooled")["archived"] == "archived;old_settings False"
    changed = {column for column, cell in rows["archived"].items() if old.rows["archived"][column] != cell}
    assert changed <= {"path", "settings_hash", "flags", "pooled"}
    assert {old.rows[name]["settings_hash"] for name in ("kept", "field")} == {
        old.rows["new"]["settings_hash"]
    }
    assert tables <= {path.read_bytes() for path in old.out.glob("s*/**/nuclei.parquet")}
    nucleiflow("verify", old.out)


def test_a_column_that_leaves_the_sheet_leaves_its_provenance_too(old, nucleiflow):
    old.sheet("path,group", "scans/kept.svs,treated")
    assert old.run("neighbourhoods.enabled=true", options=old.config).keys() == {"kept"}
    assert (
        float(old.rows["archived"]["ripley_l_20um"]) > 0 and "area_is_estimated" not in old.rows["archived"]
    )
    assert not [path for path in old.dates("*") if b"PATIENT" in path.read_bytes()]
    assert old.cells("group", "pooled") == {
        "archived": "control False",
        "field": "control False",
        "kept": "treated True",
    }
    nucleiflow("verify", old.out)
