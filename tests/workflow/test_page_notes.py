"""What the cohort says of a slide, at the end of its published page."""

import hashlib

import pytest
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.page_note import PublishedPage


def test_a_page_follows_the_sheet_with_no_rerun_and_verifies(finished, put_slide):
    put_slide(finished.slides / "b.svs", seed=1)
    finished.sheet("path,group,patient", "in/a.svs,treated,P1", "in/b.svs,treated,P1")
    assert list(finished.run()) == ["b"]
    page, dates = finished.out / "slides/a/report.html", finished.dates("slides")
    assert "<dd>treated</dd>" in page.read_text()
    cohort_page = (finished.out / "report.html").read_text()
    assert "n = 1<" in cohort_page and "n = 2<" not in cohort_page

    finished.sheet("path,group", "in/a.svs,placebo", "in/b.svs,treated")
    assert finished.run() == {}
    assert "<dd>placebo</dd>" in page.read_text() and "treated" not in page.read_text()
    assert [path for path, date in finished.dates("slides").items() if dates[path] != date] == [page]
    assert CliRunner().invoke(main, ["verify", str(finished.out)]).exit_code == 0

    page.write_text(page.read_text().replace("placebo", "control"))
    assert f"{page}: altered" in CliRunner().invoke(main, ["verify", str(finished.out)]).output
    OutputFolder(finished.out).set_aside("a")
    assert "<aside" not in next(finished.out.glob("superseded/a/*/report.html")).read_text()


@pytest.fixture
def page(tmp_path):
    (tmp_path / "report.html").write_bytes(b"<h1>a</h1>")
    page = PublishedPage(size=10, sha256=hashlib.sha256(b"<h1>a</h1>").hexdigest())
    page.put_note(tmp_path, "<p>µ</p>")
    return page


def test_a_note_that_is_cut_anywhere_is_found_and_mended(page, tmp_path):
    whole = (tmp_path / "report.html").read_bytes()
    for size in range(page.size + 1, len(whole)):
        (tmp_path / "report.html").write_bytes(whole[:size])
        assert page.is_in(tmp_path) and not page.is_unaltered(tmp_path)
        page.put_note(tmp_path, "<p>µ</p>")
        assert (tmp_path / "report.html").read_bytes() == whole


@pytest.mark.parametrize("heading", [b"<h1>", b"<h1>Edited</h1>"])
def test_a_page_of_another_length_is_not_whole_so_no_note_cuts_into_it(page, tmp_path, heading):
    path = tmp_path / "report.html"
    path.write_bytes(path.read_bytes().replace(b"<h1>a</h1>", heading))
    assert not page.is_in(tmp_path)
