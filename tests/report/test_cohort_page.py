import subprocess
import sys

import pytest

from nucleiflow.features.legend import legend_as_json, legend_for
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.settings import Settings


def names(page):
    return page.locator("#table tbody .name > a").all_text_contents()


@pytest.fixture
def rows(cohort):
    rows = cohort(30)
    rows[5]["flags"] = ["ink"]
    rows[7]["area_um2_median"] = 90.0
    rows[9] |= {"flags": ["not_he"], "pooled": False, "haematoxylin_od": 7.0}
    failed = {"status": "failed", "reason": "The file is cut off.", "log": "logs/bad.log", "pooled": False}
    return [*rows, {"slide": "bad", "new": True, "flags": [], **failed}]


def test_types_are_charted_and_listed_but_not_another_model_s(tmp_path, cohort, show, markup):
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
    lines = write_cohort_report(tmp_path, rows, Settings(), ["arm"]).drift
    assert lines == ["Drift: haematoxylin_od rose from 0.29 to 0.50, from slide s20 on."]
    page = show(tmp_path / "report.html")
    assert page.locator("#attention b").all_text_contents() == names(page)[:4] == ["bad", "s5", "s9", "s7"]
    for words in ("The file is cut off.", "Marker ink", "Nuclear area is unusually high (90.0 µm²)"):
        assert words in page.inner_text("#attention")
    assert page.locator("#new a").all_text_contents() == ["bad", "s28", "s29"]
    assert page.locator("#time figure").first.locator(".dot:not(.small)").count() == 29


def test_every_slide_that_needs_attention_is_listed_with_its_amounts(tmp_path, cohort, show):
    rows = [row | {"flags": ["out_of_focus"], "out_of_focus_mm2": 1.1} for row in cohort(130)]
    write_cohort_report(tmp_path, rows, Settings())
    listed = show(tmp_path / "report.html").locator("#attention li").all_inner_texts()
    assert len(listed) == 130 and all("55% of the tissue is out of focus" in one for one in listed)


def test_a_drift_lists_its_slides_over_an_axis_of_dates(tmp_path, rows, show, put_pages):
    put_pages(tmp_path, "s7")
    write_cohort_report(tmp_path, rows, Settings())
    page, after = show(tmp_path / "report.html"), [f"s{number}" for number in range(20, 30)]
    assert page.locator("#changes a").all_text_contents() == after
    assert "10 slides, 2025-01-21 to 2025-01-30" in page.inner_text("#changes")
    page.click("#changes button")
    assert sorted(names(page)) == after
    chart = page.locator("#time figure").first
    for tick in (ticks := chart.locator(".bottom text").all()):
        dot = chart.locator(".dot", has_text=tick.text_content())
        assert dot.get_attribute("d").split()[1] == f"{float(tick.get_attribute('x')):g}"
    assert len(ticks) == 3
    page.locator("#time .outlier").dispatch_event("click")
    page.wait_for_url("**/slides/s7/report.html")


def test_stains_are_judged_apart_and_immunostains_show_their_index(tmp_path, cohort, show):
    rows = [row | {"haematoxylin_od": 0.3} for row in cohort(40)]
    for number in (3, *range(25, 40)):
        rows[number] |= {"stain_type": "hdab", "haematoxylin_od": 0.1, "positive_percent": float(number)}
    rows[30]["haematoxylin_od"] = 0.3  # It would be ordinary in H&E.
    assert write_cohort_report(tmp_path, rows, Settings()).drift == []
    page = show(tmp_path / "report.html")
    assert page.locator("#attention b").all_text_contents() == ["s30"]
    dots = [page.locator(f"[data-stain={one}] figure").first.locator(".dot[d]") for one in ("he", "hdab")]
    assert [one.count() for one in dots] == [24, 16]
    assert page.locator("#groups h3").all_text_contents() == ["H&E", "H-DAB"]
    assert "median 31.5, n = 16" in page.locator("#groups figure", has_text="Positive nuclei").text_content()
    assert page.locator("#table tr", has_text="s30").locator("td").all_text_contents()[3:5] == [
        "H-DAB",
        "30.0",
    ]


def test_the_page_says_when_there_is_no_time_order(tmp_path, rows, show):
    rows = [row | {"arrived": "2025-01-31T08:00:00+00:00"} for row in rows]
    (line,) = write_cohort_report(tmp_path, rows, Settings(), ["arm"]).drift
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


def test_a_sheet_s_numbers_sort_as_numbers(tmp_path, cohort, show):
    doses = ["0.3", "", "-1.5", "10", "0.25", "-12", "n/a", "2"]
    rows = [row | {"dose": dose} for row, dose in zip(cohort(8), doses, strict=True)]
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": "dose"}), ["dose"])
    page, ordered = show(tmp_path / "report.html"), ["-12", "-1.5", "0.25", "0.3", "2", "10", "n/a"]
    page.click("#table button:text-is('dose')")
    assert page.locator("#table td:nth-child(4)").all_text_contents() == [*ordered, ""]
    assert page.locator("#groups .chart").first.locator(".heading").all_text_contents()[:-1] == ordered


def test_the_controls_and_what_they_govern_survive_back(tmp_path, rows, show, put_pages):
    put_pages(tmp_path, "s29")
    write_cohort_report(tmp_path, rows, Settings(), ["arm", "site"])
    page = show(tmp_path / "report.html")
    page.select_option("#grouping", "site")
    page.click("nav >> text=Slides")
    page.fill("#search", "s2")
    page.check("#only-new")
    page.get_by_role("button", name="Nuclei").first.dblclick()
    page.click("#table >> text=s29")
    page.wait_for_url("**/slides/**")
    for step in (page.go_back, page.go_back, page.reload):
        step()
        assert (page.input_value("#search"), page.is_checked("#only-new")) == ("s2", True)
        assert (page.inner_text("[aria-sort=descending]"), names(page)) == ("Nuclei", ["s29", "s28"])
        shown = page.locator(".grouping:visible .chart").first.locator(".heading").all_text_contents()
        assert (page.input_value("#grouping"), shown) == ("site", ["X", "Y", "Z"])


def test_it_works_in_a_narrow_dark_window_by_keyboard(tmp_path, rows, show, put_pages, assert_legible):
    put_pages(tmp_path, "s2")
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": "arm"}), ["arm"])
    page = show(tmp_path / "report.html", 800)
    assert_legible(page, is_dark=False)
    page.emulate_media(color_scheme="dark")
    assert_legible(page, is_dark=True)
    page.focus("#only-new")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert names(page)[:3] == ["bad", "s0", "s1"]
    page.locator("#new a").last.focus()
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight", "Enter"):  # Past one chart, and along the next.
        page.keyboard.press(key)
    page.wait_for_url("**/slides/s2/report.html")


def test_any_column_of_the_sheet_groups_the_features(tmp_path, rows, show):
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": "Site"}), ["arm", "site"])
    page = show(tmp_path / "report.html")
    labels = page.locator(".grouping:visible figure").first.locator(".heading")
    assert sorted(labels.all_text_contents()) == ["X", "Y", "Z"]
    page.select_option("#grouping", "arm")
    assert sorted(labels.all_text_contents()) == ["A", "B"]


def test_markup_stays_text_and_links_lead_to_the_slide(tmp_path, rows, show, markup, put_pages):
    for row in rows:
        row[markup] = f"</script>{markup}" if row.get("arm") == "A" else "<i>"
        row[f"class_{markup}_percent"] = 60.0
    rows[20]["slide"], rows[-1]["reason"] = markup, markup
    put_pages(tmp_path, markup)
    write_cohort_report(tmp_path, rows, Settings(report={"group_by": markup}), [markup])
    for link in ("#changes a", "#table a[href*=injected]"):
        page = show(tmp_path / "report.html")
        assert page.locator("#injected").count() == 0
        assert page.inner_text(link) == markup
        page.click(link)
        page.wait_for_url("**/slides/**")
        assert page.inner_text("h1") == "Arrived"


def test_thousands_of_slides_make_a_light_page_whose_dots_are_links(tmp_path, cohort, show, put_pages):
    rows = cohort(5000)
    rows[3210]["haematoxylin_od"] = 0.45  # Apart from its neighbours, but not outlying.
    put_pages(tmp_path, "s3210")
    write_cohort_report(tmp_path, rows, Settings(), ["arm"])
    page = show(tmp_path / "report.html")
    assert page.locator("*").count() < 4000
    page.fill("#search", "s4321")
    assert names(page) == ["s4321"]
    dots = page.locator("#time .small").first
    dots.scroll_into_view_if_needed()
    x, y = dots.get_attribute("d").split("M")[3211].split()[:2]
    place = dots.evaluate(f"path => new DOMPoint({x}, {y}).matrixTransform(path.getScreenCTM()).toJSON()")
    page.mouse.click(place["x"], place["y"])
    page.wait_for_url("**/slides/s3210/report.html")


@pytest.mark.parametrize("count", [0, 1])
def test_tiny_cohorts(tmp_path, cohort, show, count):
    told = write_cohort_report(tmp_path, cohort(count), Settings(report={"group_by": "arm"}), ["arm"])
    assert told.drift == []
    assert show(tmp_path / "report.html").inner_text("#count") == f"{count} of {count} slides"


def test_the_page_loads_no_heavy_library():
    code = (
        "import sys, nucleiflow.report.cohort; print({'numba', 'pandas', 'scipy', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
