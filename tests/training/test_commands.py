import re

import pandas as pd
import pytest
from click.testing import CliRunner

from nucleiflow.cli import main


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def pq(folder, *arguments):
    return float(re.search(r"PQ +(\S+)", run("evaluate", folder, *arguments))[1])


def test_evaluate_prints_the_mean_of_its_table(labelled):
    printed = pq(labelled, "--out", labelled / "scores.csv")
    assert printed > 0.5
    assert pd.read_csv(labelled / "scores.csv").pq.mean() == pytest.approx(printed, abs=0.001)


def test_an_index_from_a_spreadsheet_reads_like_a_clean_one(labelled):
    clean = pq(labelled)
    index = "Fields\r\n\r\nImage;Labels;MPP\r\n0.png;0.labels.png;0,5\r\n;;\r\n1.png;1.labels.png;\r\n"
    (labelled / "index.csv").write_text(index, encoding="utf-8-sig")
    assert "line 6: the pixel size is missing" in run("evaluate", labelled, status=2)
    assert pq(labelled, "--mpp", 0.5) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0.png,gone.png,0.5", "gone.png is not a file"),
        ("0.png,1.png,0.5", "1.png: The labels have shape (160, 160, 3)"),
        ("", "no images"),
    ],
)
def test_a_bad_index_is_named(labelled, row, cause):
    (labelled / "index.csv").write_text(f"image,labels,mpp\n{row}\n")
    assert cause in run("evaluate", labelled, status=2)


def test_a_trained_dictionary_finds_nuclei(labelled):
    run("train", "dictionary", labelled, "--out", labelled / "atoms.npz")
    alone = ["--method", "classical", "--set", "segmentation.classical.members=[{kind: dictionary}]"]
    assert pq(labelled, *alone, "--set", f"segmentation.dictionary_atoms={labelled / 'atoms.npz'}") > 0.45
    wrong = f"segmentation.dictionary_atoms={labelled / '0.png'}"
    assert "0.png is not a dictionary" in run("evaluate", labelled, *alone, "--set", wrong, status=2)


def test_fitting_the_votes_mends_a_bad_threshold(labelled):
    bad = ["--set", "method=classical", "--set", "segmentation.classical.min_area_um2=22"]
    run(
        "train",
        "votes",
        labelled,
        *bad,
        "--only",
        "min_area_um2",
        "--moves",
        6,
        "--out",
        labelled / "fit.yaml",
    )
    assert pq(labelled, "--config", labelled / "fit.yaml") > pq(labelled, *bad)
