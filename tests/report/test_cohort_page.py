import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pytest

from nucleiflow.features.legend import legend_as_json, legend_for
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.settings import Settings


def cohort(count):
    rng = np.random.default_rng(0)
    return [
        {
            "slide": f"s{number}",
            "status": "done",
            "flags": [],
            "pooled": True,
            "new": number >= count - 2,
            "arrived": f"{date(2025, 1, 1) + timedelta(number)}T08:00:00+00:00",
            "nuclei": 1000 + number,
            "tissue_mm2": 2.0,
            "haematoxylin_od": rng.normal(0.3 if number < 20 else 0.5, 0.01),
            "area_um2_median": rng.normal(30, 1),
            "focus": None,
            "class_fat_percent": 40.0,
            "arm": "AB"[number % 2],
            "site": "XYZ"[number % 3],
        }
        for number in range(count)
    ]


def names(page):
    return page.locator("#table tbody .name > a").all_text_contents()


@pytest.fixture
def rows():
    rows = cohort(30)
    rows[5]["flags"] = ["ink"]
    rows[7]["area_um2_median"] = 90.0
    rows[9] |= {"flags": ["not_he"], "pooled": False, "haematoxylin_od": 7.0}
    failed = {"status": "failed", "reason": "The file is cut off.", "log": "logs/bad.log", "pooled": False}
    return [*rows, {"slide": "bad", "new": True, "flags": [], **failed}]


def test_types_are_charted_and_listed_but_not_another_model_s(tmp_path, show, markup):
    rows, legend = cohort(4), legend_for(["T", markup], [(0, 0, 0)] * 2)
    for number, row in enumerate(rows):
        row |= legend_as_json(legend[: 2 if number else 1])
        row |= {"type_t_percent": 50.0 - number, "type_t_nuclei_per_mm2": 900.0}
    rows[0] |= {"flags": ["archived", "old_settings"], "pooled": False}
    write_cohort_report(tmp_path, rows, Settings(types={"model": "builtin"}))
    page = show(tmp_path / "report.html")
    assert page.locator("#table th").all_text_contents()[-3:-1] == ["T, %", f"{markup}, %"]
    page.click("#table th button:text-is('T, %')")
    shares = page.locator("#table td:nth-last-child(3)").all_text_contents()
    assert (names(page), shares) == (["s3", "s2", "s1", "s0"], ["47.0", "48.0", "49.0", "\N{EN DASH}"])
    for title in ("T: share", "T: density"):
        assert page.locator("#groups figure", has_text=title).locator(".dot").count() == 3
    assert "trained mostly on breast" in page.inner_text(".caveat") and not page.locator("#injected").count()


def test_trouble_comes_first_and_drift_names_its_slide(tmp_path, rows, show):
    lines = write_cohort_report(tmp_path, rows, Settings(), ["arm"])
    assert lines == ["Drift: haematoxylin_od rose from 0.29 to 0.50, from slide s20 on."]
    page = show(tmp_path / "report.html")
    assert page.locator("#attention b").all_text_contents() == names(page)[:4] == ["bad", "s5", "s9", "s7"]
    for words in ("The file is cut off.", "Marker ink", "Nuclear area is unusually high (90.0 µm²)"):
        assert words in page.inner_text("#attention")
    assert page.inner_text("#changes a") == "s20"
    assert page.locator("#new a").all_text_contents() == ["bad", "s28", "s29"]
    assert page.locator("#time figure").first.locator(".dot:not(.small)").count() == 29


def test_the_page_says_when_there_is_no_time_order(tmp_path, rows, show):
    rows = [row | {"arrived": "2025-01-31T08:00:00+00:00"} for row in rows]
    (line,) = write_cohort_report(tmp_path, rows, Settings(), ["arm"])
    page = show(tmp_path / "report.html")
    assert line.startswith("No time order") and page.inner_text("#changes") == line
    assert page.locator("#time .change").count() == 0 and "no time order" in page.inner_text("#time")


def test_the_table_sorts_and_searches(tmp_path, rows, show):
    write_cohort_report(tmp_path, rows, Settings(), ["arm"])
    page = show(tmp_path / "report.html")
    nuclei = page.get_by_role("button", name="Nuclei").first
    nuclei.click()
    assert names(page) == [*(f"s{number}" for number in range(30)), "bad"]
    nuclei.click()
    assert (names(page)[0], names(page)[-1]) == ("s29", "bad")
    page.fill("#search", "MARKER ink")
    assert names(page) == ["s5"]


def test_any_column_of_the_sheet_groups_the_features(tmp_path, rows, show):
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": "Site"}), ["arm", "site"])
    page = show(tmp_path / "report.html")
    labels = page.locator(".grouping:visible figure").first.locator(".left text")
    assert sorted(labels.all_text_contents()) == ["X", "Y", "Z"]
    page.select_option("#grouping", "arm")
    assert sorted(labels.all_text_contents()) == ["A", "B"]


def test_markup_stays_text_and_links_lead_to_the_slide(tmp_path, rows, show, markup):
    for row in rows:
        row[markup] = f"</script>{markup}" if row.get("arm") == "A" else "<i>"
        row[f"class_{markup}_percent"] = 60.0
    rows[20]["slide"], rows[-1]["reason"] = markup, markup
    (tmp_path / "slides" / markup).mkdir(parents=True)
    (tmp_path / "slides" / markup / "report.html").write_text("<h1>Arrived</h1>")
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": markup}), [markup])
    for link in ("#changes a", "#table a[href*=injected]"):
        page = show(tmp_path / "report.html")
        assert page.locator("#injected").count() == 0
        assert page.inner_text(link) == markup
        page.click(link)
        page.wait_for_url("**/slides/**")
        assert page.inner_text("h1") == "Arrived"


def test_thousands_of_slides_make_a_light_page(tmp_path, show):
    write_cohort_report(tmp_path, cohort(5000), Settings(), ["arm"])
    page = show(tmp_path / "report.html")
    assert page.locator("*").count() < 4000
    page.fill("#search", "s4321")
    assert names(page) == ["s4321"]


@pytest.mark.parametrize("count", [0, 1])
def test_tiny_cohorts(tmp_path, show, count):
    assert write_cohort_report(tmp_path, cohort(count), Settings(report={"group_by": "arm"}), ["arm"]) == []
    assert show(tmp_path / "report.html").inner_text("#count") == f"{count} of {count} slides"


def test_the_page_loads_no_heavy_library():
    code = (
        "import sys, nucleiflow.report.cohort; print({'numba', 'pandas', 'scipy', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
