"""The rules of the study and of neighbourhoods."""

import subprocess
import sys

import pandas as pd
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.workflow.admission import intentions

IMPORTING = """
import nucleiflow

module nf:
    snakefile: nucleiflow.SNAKEFILE
    config: {"slides": "sheet.csv", "out": "out", "method": "classical", "neighbourhoods": {"enabled": True}}

use rule * from nf as nf_*

rule mine:
    default_target: True
    input: "out/patients.csv", "out/neighbourhoods/a/nuclei.parquet"
    output: "mine.csv"
    shell: "cp {input[0]} {output}"
"""


def test_a_module_asks_for_patients_with_neighbourhoods(finished):
    def snakemake():
        command = [sys.executable, "-m", "snakemake", "--cores", "1", "--force-use-threads"]
        done = subprocess.run(command, cwd=finished.root, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    (finished.root / "Snakefile").write_text(IMPORTING)
    finished.sheet("path,patient", "in/a.svs,007")
    assert "Slides to analyse: 0 of 1" in snakemake()
    patient, slide = pd.read_csv(finished.root / "mine.csv", dtype=str).iloc[0], finished.rows["a"]
    assert (patient["patient"], patient["nuclei"]) == ("007", slide["nuclei"])
    assert float(patient["ripley_l_20um"]) == float(slide["ripley_l_20um"]) > 0
    assert "Nothing to be done" in snakemake()

    (finished.out / "patients.csv").write_text("edited")
    assert "patients.csv: altered" in CliRunner().invoke(main, ["verify", str(finished.out)]).output
    finished.sheet("path", "in/a.svs")
    assert finished.run() == {}
    assert not {"patients.csv", "comparisons.csv", "figures", "study.json"} & {
        p.name for p in finished.out.iterdir()
    }
    assert "ripley_l_20um" not in finished.rows["a"]


def test_a_wrong_table_is_foretold_and_holds_back_no_slide(finished, put_slide):
    put_slide(finished.slides / "b.svs", seed=1)
    (cores := finished.root / "cores.csv").write_text("slide,core\nb,A-1\n")
    assert "patients.csv cannot be made" in " ".join(intentions(finished.plan(f"study.cores={cores}")))
    assert finished.run(f"study.cores={cores}", status=1).keys() == {"b"}
    assert f"Error: {cores} has no column named 'patient'" in finished.said
    assert finished.cells("status") == {"a": "done", "b": "done"}
    assert not finished.plan(f"study.cores={cores}").table
    cores.write_text("slide,core,patient\nb,A-1,P1\n")
    assert finished.plan(f"study.cores={cores}").table
