import hashlib
import json
import shutil

import pytest
from click.testing import CliRunner

from nucleiflow.cli import main


def verify(out):
    result = CliRunner().invoke(main, ["verify", str(out)])
    return result.exit_code, result.stdout


@pytest.fixture
def out(finished):
    return finished.out


def test_provenance_records_the_run(out, finished):
    provenance = json.loads((out / "slides/a/provenance.json").read_text())
    assert provenance["sha256"] == hashlib.sha256((finished.slides / "a.svs").read_bytes()).hexdigest()
    assert provenance["settings"]["method"] == "classical" and provenance["fitted"]
    assert {"nucleiflow", "numba", "openslide-bin", "cpu"} <= provenance["versions"].keys()
    assert list(provenance["timings"]) == ["inspect", "tile", "segment", "merge", "report"]
    files = {path.name for path in (out / "slides/a").iterdir()}
    assert {*provenance["outputs"], "provenance.json", "report.html"} == files


def test_any_altered_or_missing_output_is_found(out):
    assert verify(out)[0] == 0
    for path in [*(out / "slides/a").iterdir(), out / "cohort.csv", out / "report.html", out / "config.yaml"]:
        original = path.read_bytes()
        path.write_bytes(original.replace(b"1", b"3"))
        status, said = verify(out)
        assert status == 1 and f"{path}: altered" in said
        path.unlink()
        assert f"{path}: missing" in verify(out)[1]
        path.write_bytes(original)
    shutil.rmtree(out / "slides/a")
    assert f"{out / 'slides/a'}: missing" in verify(out)[1]


def test_a_folder_without_results_is_a_wrong_call(tmp_path):
    assert verify(tmp_path)[0] == 2


def test_status_does_not_depend_on_a_table_that_a_spreadsheet_saved_again(out):
    (out / "cohort.csv").write_text((out / "cohort.csv").read_text().replace(",", ";"))
    assert CliRunner().invoke(main, ["status", str(out)]).stdout.startswith("done     a: ")


@pytest.mark.parametrize("lost", ["nuclei.parquet", "provenance.json", ""])
def test_status_does_not_call_a_slide_done_whose_outputs_are_gone(out, lost):
    shutil.move(out / "slides/a" / lost, out.parent / "elsewhere")
    said = CliRunner().invoke(main, ["status", str(out)]).stdout
    assert said.startswith("waiting  a: Its outputs are no longer whole.") and "0 done" in said
