import os
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.cohort.inputs.census import take_census
from nucleiflow.cohort.inputs.discovery import discover
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.core.tables import csv_text
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.settings import Settings

START, NUMBERS = datetime(2025, 3, 1), np.arange(30)
FOCUS = 0.5 + 0.01 * np.random.default_rng(0).standard_normal(30) + 0.2 * (NUMBERS >= 20)


def dates(days, spelling="%Y-%m-%d"):
    return [(START + timedelta(int(day))).strftime(spelling) for day in days]


@pytest.fixture
def said(tmp_path):
    """The run's last lines on 30 slides whose focus steps at s20. The page and the command must agree."""

    def said(hours=NUMBERS / 60, report=None, not_pooled=(), **columns):
        rows = [
            {"slide": f"s{i:02}", "status": "done", "new": False, "nuclei": 1, "tissue_mm2": 1.0}
            | {"focus": float(FOCUS[i]), "pooled": i not in not_pooled}
            | {"arrived": f"{(START + timedelta(hours=float(hours[i]))).isoformat()}+00:00"}
            | {column: cells[i] for column, cells in columns.items()}
            for i in range(30)
        ]
        settings = Settings(report=report or {})
        lines = write_cohort_report(tmp_path, rows, settings, list(columns)).drift
        (tmp_path / "cohort.csv").write_text(csv_text([rows[0], *(row.values() for row in rows)]))
        registry = Registry(records=[], settings=settings.model_dump(), fingerprint=Fingerprint.of(settings))
        registry.write(tmp_path / "registry.json")
        printed = CliRunner().invoke(main, ["drift", str(tmp_path / "cohort.csv"), "focus"]).output
        page = (tmp_path / "report.html").read_text().replace("&#39;", "'")
        for line in lines:
            if line.startswith("Drift: "):
                change, place = line.removeprefix("Drift: ").split(", from ")
                assert change in printed and place.split("slide ")[1][:3] in printed
            else:
                assert line in printed and line in page
        assert ("Drift: " in "".join(lines)) == (" rose " in printed) == ("Focus rose" in page)
        return "\n".join(lines)

    return said


@pytest.mark.parametrize("hours", [0 * NUMBERS, NUMBERS / 3600, NUMBERS * 2])
def test_one_copy_has_no_order_however_long_it_takes(said, hours):
    assert said(hours, not_pooled=[9, 10, 11]).startswith("No time order") and "scan_date" in said(hours)


def test_nightly_slides_have_one_also_after_a_bulk(said):
    assert said(24 * NUMBERS).endswith("from slide s20 on.")
    assert said(24 * (NUMBERS - 16).clip(0)).endswith("from slide s20 on.")
    assert said(24 * (NUMBERS // 5) + NUMBERS / 60).endswith("from the batch of slide s20 and 4 more on.")
    assert said(24 * (NUMBERS >= 28)).startswith("Too little time order")


@pytest.mark.parametrize(
    "heading", ["scan_date", "Date of staining", "ScannedAt", "H&E stain date", "scanned"]
)
def test_a_column_of_scan_or_staining_dates_gives_the_order(said, heading):
    assert said(**{heading: dates(NUMBERS, "%d/%m/%Y")}).endswith("from slide s20 on.")


def test_the_sheets_dates_go_before_arrival(said):
    assert said(24 * NUMBERS, scan_date=dates(NUMBERS % 5)) == ""
    assert said(24 * NUMBERS, {"date_column": "arrived"}, scan_date=dates(NUMBERS % 5)).startswith("Drift")
    one_day = [f"2025-03-01 10:{minute:02}" for minute in NUMBERS]
    assert said(scan_date=one_day).startswith("No time order")


@pytest.mark.parametrize("heading", ["date_of_birth", "Diagnosis date", "death_date", "CT scan date", "date"])
def test_other_dates_give_it_only_if_they_are_named(said, heading):
    columns = {heading: dates(NUMBERS), "stained": ["yes"] * 30}
    assert said(**columns).startswith("No time order")
    assert said(report={"date_column": heading.upper()}, **columns).endswith("from slide s20 on.")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"scan_date": dates(NUMBERS // 3, "%d/%m/%Y")}, "'scan_date' does not show whether the day or"),
        ({"scan_date": [*dates(range(29)), "private"]}, "the 'scan_date' of slide s29 is not a date"),
        ({"scan_date": dates(range(5)) + [""] * 25}, "most slides have none"),
        ({"scan_date": dates(NUMBERS), "stain_date": dates(NUMBERS)}, "could each order the slides"),
        ({"report": {"date_column": "cut"}}, "No sample sheet has the column 'cut'"),
    ],
)
def test_dates_in_doubt_are_explained_and_arrival_still_counts(said, columns, cause):
    note, drift = said(24 * NUMBERS, **columns).splitlines()
    assert cause in note and "private" not in note and drift.endswith("from slide s20 on.")


def test_undated_slides_are_left_out_of_drift_and_are_no_outliers(said, tmp_path):
    note, drift = said(scan_date=["", *dates(range(28)), "NA"]).splitlines()
    assert note.endswith("left out of drift: 2.") and drift.endswith("from slide s20 on.")
    assert "unusually" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("column", "asked", "is_shown"), [("scanned", (), True), ("born", (), False), ("born", ["born"], True)]
)
def test_the_page_shows_a_persons_dates_only_on_request(said, tmp_path, column, asked, is_shown):
    said(report={"date_column": column, "columns": asked}, **{column: dates(NUMBERS // 5 + 365, "%d %b %Y")})
    assert ("2026-03-0" in (tmp_path / "report.html").read_text()) == is_shown


def test_a_slide_with_an_old_date_arrives_when_it_is_copied_in(tmp_path):
    folder, settings = OutputFolder(tmp_path / "out"), Settings()
    folder.state.mkdir(parents=True)
    (slides := tmp_path / "in").mkdir()
    for name, age_days in (("a", 10), ("b", 900)):
        (slides / f"{name}.svs").write_bytes(name.encode())
        os.utime(slides / f"{name}.svs", (time.time() - age_days * 86_400,) * 2)
        records = [one.record for one in take_census(discover([slides], folder), folder, None)]
        Registry(records=records, settings={}, fingerprint=Fingerprint.of(settings)).write(folder.registry)
    first, second = (datetime.fromisoformat(record.arrived) for record in records)
    assert records[1].name == "b" and (second - first).days in (9, 10)
