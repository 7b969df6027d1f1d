from itertools import pairwise

import numpy as np
import pytest

from nucleiflow.cohort.study.record import Chart, Study
from nucleiflow.core.tables import csv_text
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.report.ordering import in_order
from nucleiflow.settings import Settings

LONG = "Invasive ductal carcinoma of no special type, after neoadjuvant chemotherapy, grade "


def test_groups_have_their_whole_names_medians_and_sizes(tmp_path, cohort, show):
    rows = [row | {"arm": LONG + str(1 + (number < 3))} for number, row in enumerate(cohort(8))]
    write_cohort_report(tmp_path, rows, Settings(), ["arm"])
    chart = show(tmp_path / "report.html", 800).locator("#groups .chart").first
    assert " ".join(chart.locator(".heading").all_text_contents()) == f"{LONG}1 {LONG}2"
    medians = [np.median([row["area_um2_median"] for row in some]) for some in (rows[3:], rows[:3])]
    sizes = [f"median {medians[0]:.1f}, n = 5", f"median {medians[1]:.1f}, n = 3"]
    assert chart.locator(".size").all_text_contents() == sizes
    frame, texts = (
        chart.bounding_box(),
        [one.bounding_box() for one in chart.locator(".heading, .size").all()],
    )
    assert all(0 <= one["x"] - frame["x"] <= frame["width"] - one["width"] for one in texts)
    for one, following in pairwise(texts):
        assert following["y"] > one["y"] + 12 or following["x"] > one["x"] + one["width"]


def test_a_patient_is_one_dot_and_is_not_named(tmp_path, cohort, show):
    patients = [
        ["patient", "stain_type", "slides", "arm", "area_um2_median", "slide_names"],
        ["Ann", "he", 4, "A", 90.0, "s0;s2;s4;s6"],
        ["Bo", "he", 1, "A", 10.0, "s8"],
        ["Cy", "he", 1, "A", 20.0, "s10"],
        ["Di", "he", 2, "B", 30.0, "s1;s3"],
        ["Ed", "he", 2, "A;B", 40.0, "s5;s12"],
        ["Di", "hdab", 1, "+ve", 50.0, "s7"],
        ["Fay", "", 0, "B", None, ""],
    ]
    comparisons = [
        ["column", "stain_type", "measure", "q_value", "confounded_with"],
        ["arm", "he", "area_um2_median", 0.0312, "pixel size"],
    ]
    (tmp_path / "patients.csv").write_text(csv_text(patients))
    (tmp_path / "comparisons.csv").write_text(csv_text(comparisons))
    figures = {"figures/arm/area_um2_median.svg": "Median nuclear area"}
    study = Study(
        has_patients=True,
        files=dict.fromkeys(["patients.csv", "comparisons.csv", *figures], ""),
        charts=[Chart(column="arm", heading="arm", figures=figures)],
    )
    rows = cohort(13)
    rows[7]["arm"] = "+ve"  # CSV guards it with an apostrophe.
    write_cohort_report(tmp_path, rows, Settings(), ["arm"], study)
    page = show(tmp_path / "report.html")
    he, hdab = page.locator("#groups figure").all()
    assert he.locator(".heading").all_text_contents() == ["A", "B", "(differs between slides)"]
    assert he.locator(".size").all_text_contents()[:2] == ["median 20.0, n = 3", "median 30.0, n = 1"]
    assert he.locator("a").count() == 5 and hdab.locator(".size").text_content() == "median 50.0, n = 1"
    assert hdab.locator(".heading").text_content() == "+ve"
    assert he.locator("a", has_text="s0, s2, s4, s6").get_attribute("href") == "slides/s0/report.html"
    assert "q = 0.031" in he.inner_text() and "pixel size" in page.inner_text("#groups .notice")
    assert page.locator("#tables a").all_text_contents() == ["cohort.csv", "patients.csv", "comparisons.csv"]
    assert page.get_attribute(".drawn >> text=PDF", "href") == "figures/arm/area_um2_median.pdf"
    assert "Ann" not in page.content()


def test_slides_never_stand_in_for_patients_that_have_no_numbers(tmp_path, cohort, show):
    write_cohort_report(tmp_path, cohort(4), Settings(), ["arm"], Study(has_patients=True))
    page = show(tmp_path / "report.html")
    assert not page.locator("#groups .chart").count() and "No patient has" in page.inner_text("#groups")


@pytest.mark.parametrize(
    "ordered",
    [
        ["\N{MINUS SIGN}3", "1e-3", "0.25", "0.3", "10", "P2", "p10"],
        ["950", "1,200", "12,000.5"],
        ["0,25", "1,200", "1,5", "950"],
        ["<1%", "1.25%", "1.5 %", "12%"],
        ["31.01.2024", "02.02.2024", "01.01.2025"],
        ["3+3", "3+4", "4+3"],
    ],
)
def test_values_are_ordered_as_a_reader_would(ordered):
    assert in_order(reversed(ordered)) == ordered
