"""The installed command and plain Snakemake, end to end."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.workflow.locks import lock_folder

ROOT = Path(__file__).parents[2]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]


def test_a_run_finishes_the_good_slides_and_says_what_failed(local_run, cohort_rows):
    out, said = local_run
    rows = cohort_rows(out)
    assert {name: row["status"] for name, row in rows.items()} == {
        "a, {b}": "done",
        "cut": "failed",
        "large": "done",
    }
    assert f"large: done, {int(rows['large']['nuclei']):,} nuclei" in said
    assert said.splitlines()[-4:-2] == [
        f"Failed: cut: {rows['cut']['reason']}",
        "Slides: 2 done (2 in this run), 1 failed, 0 waiting.",
    ]
    assert (out / "logs/cut.log").read_text().count("inspect started") == 1
    outputs = {
        "nuclei.csv",
        "nuclei.parquet",
        "nuclei.geojson.gz",
        "rois.nfroi",
        "report.html",
        "provenance.json",
    }
    assert outputs <= {path.name for path in (out / "slides/large").iterdir()}
    assert yaml.safe_load((out / "config.yaml").read_bytes())["tile_px"] == 256
    status = CliRunner().invoke(main, ["status", str(out)]).stdout
    assert f"log: {out}/logs/cut.log" in status and status.endswith(
        "2 done, 0 running, 0 waiting, 1 failed.\n"
    )


def test_plain_snakemake_on_two_cores_gives_the_same_bytes(local_run, slides, tmp_path, data_files):
    (tmp_path / "scans").symlink_to(slides)
    config = ["--config", "slides=scans", "out=2027", "tile_px=256"]
    done = subprocess.run([*SNAKEMAKE, "--cores", "2", *config], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "2 done" in done.stdout, done.stderr
    assert data_files(tmp_path / "2027") == data_files(local_run[0])

    subprocess.run([*SNAKEMAKE, "--report", "run.zip", *config], cwd=tmp_path, check=True)
    packed = zipfile.ZipFile(tmp_path / "run.zip")
    (table,) = (name for name in packed.namelist() if name.endswith("cohort.csv"))
    assert packed.read(table) == (tmp_path / "2027/cohort.csv").read_bytes()


def test_the_demo_ends_on_a_report(nucleiflow, tmp_path, cohort_rows):
    said = nucleiflow("demo", cwd=tmp_path).stdout
    assert f"Open {tmp_path / 'demo/results/report.html'}" in said and "Drift: " in said
    rows = cohort_rows(tmp_path / "demo/results").values()
    assert len(rows) > 10 and all(int(row["nuclei"]) > 100 for row in rows)
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


def test_a_bad_setting_is_refused_before_any_work(slides, tmp_path):
    result = CliRunner().invoke(main, ["run", str(slides), "--out", str(tmp_path / "out"), "--set", "tile=1"])
    assert result.exit_code == 2 and "Unknown setting tile." in result.stderr
    plain = [*SNAKEMAKE, "--cores", "1", "--config", "slides=.", "out=out", "tile_px=1"]
    done = subprocess.run(plain, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "Setting tile_px" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_second_run_says_so_and_exits(nucleiflow, slides, tmp_path):
    with lock_folder(OutputFolder(tmp_path)):
        assert "still going" in nucleiflow("run", slides, "--out", tmp_path, status=2).stderr
    assert not (tmp_path / "cohort.csv").exists()


def test_the_documented_crontab_line_works_in_an_empty_environment(tmp_path, put_slide, cohort_rows):
    (line,) = re.findall(r"^\d+ \d+ \* \* \* (.*)$", (ROOT / "docs/nightly.md").read_text(), re.MULTILINE)
    line = line.replace("/opt/nucleiflow/bin", shlex.quote(str(Path(sys.executable).parent)))
    put_slide(tmp_path / "slides/a.svs")
    subprocess.run(["/bin/sh", "-c", line.replace("/data", shlex.quote(str(tmp_path)))], env={}, check=True)
    assert cohort_rows(tmp_path / "results")["a"]["status"] == "waiting"
    assert "1 waiting" in (tmp_path / "nucleiflow.log").read_text()


def test_reproduce_reruns_from_provenance_alone_and_reports_differences(local_run, nucleiflow, tmp_path):
    shutil.copytree(local_run[0] / "slides", tmp_path / "old/slides")
    path = tmp_path / "old/slides/large/provenance.json"
    provenance = json.loads(path.read_text())
    provenance["outputs"]["nuclei.csv"]["sha256"] = "0"
    provenance["versions"]["numpy"] = "1.0"
    path.write_text(json.dumps(provenance))
    said = nucleiflow("reproduce", tmp_path / "old", "--out", tmp_path / "new", "--cores", 1, status=1).stdout
    assert "Differs: large\n  files that differ: nuclei.csv\n  numpy: was 1.0, is 2" in said
    assert said.endswith("byte for byte: 1 of 2.\n")


def test_the_wheel_holds_the_workflow(slides, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    run = [sys.executable, "-m", "nucleiflow", "run", slides, "--out", "../out", "--set", "run.batch_mb=0"]
    done = subprocess.run(
        [*run, "--dry-run"], cwd=tmp_path / "site", capture_output=True, text=True, check=True
    )
    assert str(tmp_path / "site/nucleiflow/snakemake_files") in done.stderr
    assert "large: inspect, tile, segment, merge, report" in done.stdout
    assert re.search(r"Group job \S+ .*\n(.*\n)*?.*rule segment", done.stdout + done.stderr)
    assert not (tmp_path / "out").exists()


def test_lint_passes(tmp_path):
    assert subprocess.run([*SNAKEMAKE, "--lint"], cwd=tmp_path).returncode == 0


def test_the_conda_environment_has_the_projects_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = yaml.safe_load((ROOT / "envs/nucleiflow.yaml").read_bytes())["dependencies"][-1]["pip"]
    extras = project["optional-dependencies"]
    assert listed == project["dependencies"] + extras["distributed"] + extras["czi"]


@pytest.mark.parametrize(
    "module", ["nucleiflow.cli", "nucleiflow.workflow.launch", "nucleiflow.workflow.wiring"]
)
def test_starting_up_loads_no_numerical_library(module):
    check = f"import sys, {module}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
