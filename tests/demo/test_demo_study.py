"""The demo, by the commands of docs/study.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from nucleiflow.settings.loading import load_settings
from nucleiflow.tissue.classes.model import load_model

PAGE = (Path(__file__).parents[2] / "docs/study.md").read_text()


def test_the_documented_study(tmp_path):
    steps = re.findall(r"```bash\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)
    assert len(steps) == PAGE.count("```bash") > 0
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for commands, shown in steps:
        done = subprocess.run(
            ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stdout.endswith(shown), done.stdout + done.stderr
    assert "(0 in this run)" in done.stdout and "Drift: haematoxylin_od rose" in done.stdout

    out = tmp_path / "demo/results"
    nuclei = pd.concat(pd.read_csv(out / f"slides/case-{number:02}/nuclei.csv") for number in (1, 3, 13))
    lesions = nuclei.query("region_class == 'Lesion'")
    areas = lesions.loc[~lesions[["on_edge", "out_of_focus", "in_fold"]].any(axis=1), "area_um2"]
    patient = pd.read_csv(out / "patients.csv", index_col="patient").loc["P01"]
    assert patient["nuclei"] == len(lesions)
    assert patient["area_um2_p90"] == pytest.approx(areas.quantile(0.9), abs=1e-4)
    assert pd.read_csv(out / "comparisons.csv", index_col="measure").loc["area_um2_p90", "effect_low"] > 0

    model = load_model(load_settings(tmp_path / "demo/config.yaml").tissue_classes)
    assert model.classes == ["epithelium", "fat", "lymphocytes", "stroma"]
    assert model.leave_one_out_accuracy > 0.9
