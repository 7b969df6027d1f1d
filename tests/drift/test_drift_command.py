import numpy as np
import pytest
from click.testing import CliRunner

from nucleiflow.cli import main

VALUES = 0.5 + 0.01 * np.random.default_rng(0).standard_normal(30) + 0.2 * (np.arange(30) >= 20)
LINES = [f"s{day:02},2025-01-{day:02},{value:.3f}" for day, value in enumerate(VALUES, 1)]


@pytest.fixture
def drift(tmp_path):
    def run(lines, *arguments, header="slide,arrived,Stain OD"):
        (tmp_path / "table.csv").write_text("\n".join([header, *lines]))
        return CliRunner().invoke(main, ["drift", str(tmp_path / "table.csv"), *arguments])

    return run


def test_names_the_row_where_the_change_began(drift):
    assert drift(LINES, "stain_od").output.startswith("Stain OD rose from 0.50 to 0.70 at s21 (line 22)")


def test_semicolons_decimal_commas_and_a_title(drift):
    lines = [line.replace(",", ";").replace(".", ",") for line in LINES]
    result = drift(lines, "Stain OD", header="January\nslide;arrived;Stain OD")
    assert "rose from 0.50 to 0.70 at s21 (line 23)" in result.output


def test_a_cohort_table_is_read_in_order_of_arrival(drift):
    lines = [f"{line},True" for line in LINES[::-1]] + ["ihc,2025-01-05,9,False"] * 9
    (finding,) = drift(lines, "stain_od", header="slide,arrived,Stain OD,pooled").output.splitlines()
    assert "rose from 0.50 to 0.70 at s21" in finding


@pytest.mark.parametrize("spelling", ["{}/01/2025", "Jan {} 25", "2025-01-01 00:{:02}", "457{:02}", "{}"])
def test_order_by_takes_dates_as_they_are_saved(drift, spelling):
    lines = [f"s{day:02},{spelling.format(day)},{value:.3f}" for day, value in enumerate(VALUES, 1)]
    assert "rose from 0.50 to 0.70 at s21" in drift(lines[::-1], "stain_od", "--order-by", "arrived").output


def test_equal_dates_give_no_order(drift):
    lines = [f"s,2025-01-01,{value:.3f}" for value in VALUES]
    assert drift(lines, "stain_od", "--order-by", "arrived").output.startswith("No time order")


def test_no_change(drift):
    result = drift([*LINES[:20], "failed,2025-02-01,", "lost,2025-02-02,NA"], "stain_od")
    assert (result.exit_code, result.output) == (0, "No change in the 20 values of Stain OD.\n")


@pytest.mark.parametrize(
    ("lines", "arguments", "message"),
    [
        (LINES[:5], ["stain_od"], "has 5 values"),
        (LINES, ["focus"], "no column named 'focus'"),
        (LINES, ["stain_od", "--label", "case"], "no column named 'case'"),
        ([*LINES, "x,2025-02-01,dark"], ["stain_od"], "line 32: Stain OD is 'dark'"),
        (
            [*LINES, "x,soon,0.7"],
            ["stain_od", "--order-by", "arrived"],
            "line 32: arrived is 'soon'",
        ),
        (
            [*LINES, "x,01/02/2025,0.7"],
            ["stain_od", "--order-by", "arrived"],
            "arrived does not show whether the day or the month comes first",
        ),
        ([*LINES, 'x,2025-02-01,"1,234"'], ["stain_od"], "line 32: Stain OD is '1,234'"),
    ],
)
def test_bad_input_names_its_cause(drift, lines, arguments, message):
    result = drift(lines, *arguments)
    assert result.exit_code == 2
    assert message in result.output


def test_a_cohort_s_stains_are_separate_series(tmp_path):
    noise = 0.01 * np.random.default_rng(0).standard_normal(30)
    lines = [
        f"s{i},True,2025-01-{i + 1:02},{'' if i < 16 else 'hdab'},{noise[i] + (0.3 if i < 16 else 0.1):.4f}"
        for i in range(30)
    ]
    (tmp_path / "cohort.csv").write_text("\n".join(["slide,pooled,arrived,stain_type,focus", *lines]))
    said = CliRunner().invoke(main, ["drift", str(tmp_path / "cohort.csv"), "focus"]).output
    assert "hdab:\nNo change in the 14 values" in said and "he:\nNo change in the 16 values" in said
