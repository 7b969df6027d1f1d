"""Users' own rules on our files."""

import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import nucleiflow

PAGE = (Path(__file__).parents[2] / "docs/snakemake.md").read_text()
INCLUDING = """
import nucleiflow

configfile: "mine.yaml"

wildcard_constraints:
    slide="[a-z]", run="SRR[0-9]+", batch="[A-Z]", key="[A-Z]",

rule all:
    input: "results/slides/a/regions.csv"
    output: "mine.txt"
    shell: "echo {config[report][title]} > {output}"

rule unrelated:
    output: touch("unrelated.txt")

onsuccess:
    print("my own handler")

include: nucleiflow.SNAKEFILE
"""
CHOOSING = """
import nucleiflow

module nf:
    snakefile: nucleiflow.SNAKEFILE
    config: {"slides": "scans", "method": "classical"}
    prefix: "x"

use rule * from nf as nf_*

use rule batch from nf as nf_batch with:
    resources: mem_mb=1234

FIRST, LAST = nf.slide_names()

checkpoint choose:
    input: f"x/results/slides/{FIRST}/nuclei.csv"
    output: "chosen.txt"
    shell: "printf {LAST} > {output}"

rule all:
    default_target: True
    input: lambda _: f"x/results/slides/{open(checkpoints.choose.get().output[0]).read()}/nuclei.csv"
"""


@pytest.fixture
def snakemake(tmp_path):
    def run(*arguments, status=0):
        command = [sys.executable, "-m", "snakemake", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def dates(folder):
    return {
        path: path.stat().st_mtime_ns
        for path in folder.rglob("*")
        if ".snakemake" not in path.parts and path.is_file()
    }


def test_the_documented_module(snakemake, tmp_path, put_slide, cohort_rows):
    (tmp_path / "Snakefile").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    documented = shlex.split(re.search(r"^snakemake (.*)", PAGE, re.MULTILINE)[1])
    put_slide(tmp_path / "scans/a.svs"), put_slide(tmp_path / "scans/b.svs", seed=1)
    (tmp_path / "scans/bad.svs").write_text("not a slide")
    out = tmp_path / "study/results"

    assert "bad.svs: the file is cut off" in snakemake(*documented, status=1)
    assert [row["status"] for row in cohort_rows(out).values()] == ["done", "done", "failed"]
    nuclei = pd.read_csv(out / "slides/a/nuclei.csv")
    assert 0 < len(pd.read_csv(tmp_path / "large/a.csv")) == (nuclei["area_um2"] > 30).sum() < len(nuclei)

    before = dates(tmp_path)
    assert "Nothing to be done" in snakemake(*documented)
    assert {path.name for path, date in dates(tmp_path).items() if before[path] != date} <= {"lock"}

    put_slide(tmp_path / "scans/b.svs", seed=2)
    snakemake(*documented)
    changed = {
        path.relative_to(tmp_path).as_posix()
        for path, date in before.items()
        if dates(tmp_path).get(path) != date
    }
    assert {"large/b.csv", "study/results/cohort.csv"} <= changed
    assert not {"large/a.csv", "study/results/slides/a/nuclei.csv"} & changed


def test_include_beside_the_users_own_config_and_rules(snakemake, tmp_path, put_slide):
    (tmp_path / "Snakefile").write_text(INCLUDING)
    (tmp_path / "mine.yaml").write_text(
        "report: {title: mine}\nnucleiflow: {slides: sheet.csv, method: classical}\n"
    )
    snakemake("--cores", "1", "unrelated")
    assert not (tmp_path / "results").exists()

    put_slide(tmp_path / "a.svs"), put_slide(tmp_path / "b.svs", seed=1)
    (tmp_path / "a.geojson").write_text(
        '{"type": "Polygon", "coordinates": [[[0, 0], [200, 0], [0, 200], [0, 0]]]}'
    )
    (tmp_path / "sheet.csv").write_text("path,annotations\na.svs,a.geojson\nb.svs,\n")
    assert "my own handler" in snakemake("--cores", "1")
    assert (tmp_path / "mine.txt").read_text() == "mine\n"
    assert [path.name for path in (tmp_path / "results/slides").iterdir()] == ["a"]

    before = dates(tmp_path / "results")
    snakemake(
        "--cores", "1", "--forceall", "unrelated", "--config", "nucleiflow={slides: gone, tile_px: 512}"
    )
    assert dates(tmp_path / "results") == before


def test_a_changed_rule_an_early_list_and_a_checkpoint(snakemake, tmp_path, put_slide):
    put_slide(tmp_path / "scans/a.svs"), put_slide(tmp_path / "scans/b.svs", seed=1)
    (tmp_path / "Snakefile").write_text(CHOOSING)
    assert "mem_mb=1234" in snakemake("--cores", "1")
    assert sorted(path.parent.name for path in tmp_path.glob("x/results/slides/*/nuclei.csv")) == ["a", "b"]


def test_a_slide_file_is_a_target_before_its_folder_exists(snakemake, tmp_path, put_slide):
    put_slide(tmp_path / "scans/a.svs")
    settings = ["slides=scans", "out=new", "method=classical"]
    snakemake(
        "--snakefile", nucleiflow.SNAKEFILE, "--cores", "1", "new/slides/a/nuclei.csv", "--config", *settings
    )
    assert len(pd.read_csv(tmp_path / "new/slides/a/nuclei.csv"))


def test_a_stale_file_is_no_target_and_is_not_lost(snakemake, finished):
    table = (finished.out / "slides/a/nuclei.csv").read_bytes()
    plain = [
        "--snakefile",
        nucleiflow.SNAKEFILE,
        "--cores",
        "1",
        "out/slides/a/nuclei.csv",
        "--config",
        "out=out",
    ]
    assert "Nothing to be done" in snakemake(*plain, "slides=in", "method=classical")
    finished.sheet("path,annotations", "in/a.svs,gone.geojson")
    assert "gone.geojson" in snakemake(*plain, "slides=sheet.csv", "method=classical", status=1)
    assert (finished.out / "slides/a/nuclei.csv").read_bytes() == table


def test_the_dag_shows_the_way_of_a_slide_and_changes_nothing(study, put_slide, nucleiflow):
    put_slide(study.slides / "a.svs")
    graph = nucleiflow(
        "run", study.slides, "--out", study.out, "--set", "run.batch_mb=0", "--", "--dag"
    ).stdout
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    edges = {(rules[start], rules[end]) for start, end in re.findall(r"(\d+) -> (\d+)", graph)}
    way = ["admit", "inspect", "tile", "segment", "merge", "report", "publish", "analysed", "cohort", "all"]
    assert graph.startswith("digraph") and set(pairwise(way)) <= edges
    assert not study.out.exists()
