import base64
import csv
import hashlib
import io
import json
import re
import shlex
import shutil

import cv2
import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from nucleiflow.cohort.records.page_note import PublishedPage
from nucleiflow.core.grid import Grid
from nucleiflow.demo import Tissue, draw_field, save_slide, write_slide
from nucleiflow.demo.field import GLASS
from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.export.areas import read_areas
from nucleiflow.report import maps
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.report.scan import Tally
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.report import report
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob


def analysed(folder, name, shape, settings=None, annotations=None, **look):
    write_slide(folder / "a.svs", shape, mpp=0.4, **look)
    return reported(folder, name, settings, annotations)


def reported(folder, name, settings=None, annotations=None):
    settings = Settings(method="classical", **settings or {})
    places = stage_folders(folder), folder / "scratch"
    job = SlideJob(name, folder / "a.svs", settings, *places, annotations=annotations, timings={"merge": 1.5})
    for step in (inspect, tile, segment, merge, report):
        step(job)
    return job.folders["report"] / "report.html"


@pytest.fixture(scope="module")
def page_path(tmp_path_factory, markup):
    return analysed(tmp_path_factory.mktemp("slide"), markup, (700, 1000), tissue=Tissue.EPITHELIUM)


def test_the_page_has_every_part_and_the_tables_numbers(page_path, show, markup):
    page = show(page_path)
    assert (page.inner_text("h1"), page.locator("#injected").count()) == (markup, 0)
    with (page_path.parents[1] / "merge/nuclei.csv").open() as file:
        assert page.inner_text(".figure b") == f"{len(list(csv.DictReader(file))):,}"
    assert page.locator("#fields figure").count() == page.locator(".mark").count() == 6
    assert page.locator("#gallery img").count() > 30
    assert page.locator("#features .bars").count() == 8
    assert page.locator("#types").count() == 0
    assert "1.50 s" in page.inner_text("#record")
    assert page_path.stat().st_size < 2e6


def test_outlines_lie_on_the_nuclei_and_switch_off(page_path, show):
    assert_outlines_lie_on_nuclei(show(page_path), "#fields", ".picture")


def screenshot(page, selector):
    return np.asarray(Image.open(io.BytesIO(page.locator(selector).first.screenshot())).convert("RGB"), float)


def assert_outlines_lie_on_nuclei(page, section, part):
    page.add_style_tag(content=".picture path { fill: #0f0; stroke: none }")
    covered = screenshot(page, f"{section} {part}")
    page.locator(f"{section} input").first.uncheck()
    bare = screenshot(page, f"{section} {part}")
    inside = (covered != bare).any(2)
    assert 0.1 < inside.mean() < 0.6
    assert bare[inside, 0].mean() < bare[~inside, 0].mean() - 50


def test_each_field_has_its_switch_in_a_narrow_dark_window(page_path, show, assert_legible):
    page = show(page_path, 800, "dark")
    assert_legible(page, is_dark=True)
    page.focus("#field-5 input")
    for key in ("Tab", "Space"):
        page.keyboard.press(key)
    assert [one.is_visible() for one in page.locator("#fields svg").all()] == [True] * 5 + [False]
    switch, field = (page.locator(f"#field-6 {part}").bounding_box() for part in ("input", ".picture"))
    assert 0 < field["y"] - switch["y"] < 40
    page.uncheck("[name=tissue]")
    assert not page.is_visible("[data-layer=tissue]")


def test_a_page_that_is_sent_on_alone_agrees_with_the_cohort(page_path, tmp_path, cohort, show, markup):
    rows, published = cohort(10), page_path.read_bytes()
    rows[3] |= {"haematoxylin_od": 0.1, "arm": markup, "patient": "Ann Lee"}
    notes = write_cohort_report(tmp_path, rows, Settings(), ["arm", "patient"]).notes
    said = show(tmp_path / "report.html").inner_text("#attention li p")
    (alone := tmp_path / "mail").mkdir()
    shutil.copy(page_path, alone)
    record = PublishedPage(size=len(published), sha256=hashlib.sha256(published).hexdigest())

    record.put_note(alone, notes["s3"])
    page = show(alone / "report.html")
    assert page.inner_text("#standing li") == said == "Haematoxylin is unusually low (0.100 OD)."
    assert not page.is_visible("#verdict") and page.locator("#standing").bounding_box()["y"] < 200
    assert page.inner_text("#groups dd") == markup and "Ann" not in page.inner_text("body")

    record.put_note(alone, notes["s4"])
    page.reload()
    assert page.is_visible("#verdict.done") and not page.locator("#standing").count()
    assert page.inner_text("#groups dd") == "A" and record.is_unaltered(alone)


def test_it_links_to_its_tables_and_to_the_viewer(page_path, tmp_path, show, markup):
    out = tmp_path / "Ann's results"
    (folder := out / "slides/a").mkdir(parents=True)
    page = show(shutil.copyfile(page_path, folder / "report.html"))
    tables = page.locator("#tables a").evaluate_all("links => links.map(link => link.href)")
    assert (folder / "nuclei.csv").as_uri() in tables
    assert all((page_path.parents[1] / "merge" / link.rpartition("/")[2]).exists() for link in tables)
    assert shlex.split(page.text_content("#command")) == ["nucleiflow", "view", f"{out}/", "--slide", markup]

    page.route("**/*", lambda route: route.fulfill(path=page_path))  # The browser answers itself.
    page.goto("http://127.0.0.1/slides/a/report.html")
    read = "link => [link.pathname, Object.fromEntries(new URLSearchParams(link.hash.slice(1)))]"
    assert page.locator("#viewer a:visible").evaluate(read) == ["/", {"slide": markup}]
    left, top, width, height = map(float, page.get_attribute("#field-1 svg", "viewBox").split())
    _, view = page.locator("#field-1 a:visible").evaluate(read)
    centre_um = [0.4 * (left + width / 2), 0.4 * (top + height / 2)]
    assert [float(view["x"]), float(view["y"])] == pytest.approx(centre_um, abs=0.5)


def test_regions_are_named_and_the_tissue_outside_them_is_shaded(tmp_path, show, markup):
    shape = {"type": "Polygon", "coordinates": [[[0, 0], [240, 0], [240, 320], [0, 320], [0, 0]]]}
    drawn = tmp_path / "a.geojson"
    drawn.write_text(json.dumps({"type": "Feature", "geometry": shape, "properties": {"name": markup}}))
    page = show(analysed(tmp_path, "cut", (320, 320), annotations=drawn, tissue=Tissue.EPITHELIUM))
    assert page.text_content("#overview .label") == markup and markup in page.inner_text("#field-1 .place")
    page.add_style_tag(content="#fields svg { visibility: hidden }")
    shaded = screenshot(page, "#field-1 .picture")
    page.uncheck("#field-1 input")
    across = (shaded != screenshot(page, "#field-1 .picture")).any(2).mean(0)
    border = round(0.75 * len(across))
    assert across[: border - 4].max() < 0.05 and across[border + 4 : -4].min() > 0.9


def test_each_type_has_its_numbers_map_and_gallery(tmp_path, show, markup, write_type_model):
    model = write_type_model(tmp_path / "types.json", (markup, "small", "absent"))
    page = show(analysed(tmp_path, "typed", (600, 900), {"types": {"model": model}}))
    with (tmp_path / "merge/nuclei.csv").open() as file:
        types = {row["nucleus_id"]: row["cell_type"] for row in csv.DictReader(file)}
    listed = [row.split("\t")[:2] for row in page.locator("#types tr").all_inner_texts()[1:]]
    assert listed == [[name, str(list(types.values()).count(name))] for name in (markup, "small", "absent")]
    assert page.locator("#injected, .caveat").count() == 0 and str(tmp_path) not in page.content()
    assert page.locator("#types h3").all_inner_texts() == [markup, "small"]
    for name, panel in zip((markup, "small"), page.locator("#types figure").all(), strict=True):
        titles = [one.get_attribute("title") for one in panel.locator(".gallery > div").all()]
        ids, confidences = zip(*(re.findall(r"[\d.]+", title) for title in titles), strict=True)
        assert len(set(ids)) == 24 and {types[one] for one in ids} == {name}
        assert list(confidences) == sorted(confidences, reverse=True)
    maps_shown = {one.get_attribute("src") for one in page.locator("#types img[alt^=Map]").all()}
    assert len(maps_shown) == 2
    assert_outlines_lie_on_nuclei(page, "#types", ".gallery")


def test_a_slide_without_nuclei_says_so(tmp_path, show, write_type_model):
    settings = {"types": {"model": write_type_model(tmp_path / "types.json")}}
    page = show(analysed(tmp_path, "empty", (300, 300), settings, tissue=Tissue.GLASS))
    assert "No nuclei were found" in page.inner_text("#verdict")


def test_a_sliver_without_kept_pixels_has_fields_and_no_gallery(tmp_path, show):
    page = show(analysed(tmp_path, "sliver", (30, 700), {"roi": {"keep": "none"}}, tissue=Tissue.LYMPHOCYTES))
    assert (page.locator("#fields figure").count(), page.locator("#gallery").count()) == (2, 0)


@pytest.mark.parametrize("draw", [draw_field, draw_immunostain])
def test_no_picture_shows_a_label_within_the_scan(tmp_path, draw):
    scan = np.full((384, 1152, 3), GLASS, np.uint8)
    scan[:, :256] = draw((384, 256), 0.5, tissue=Tissue.EPITHELIUM)[0]
    settings, pictures = {"dab": {"hotspot_diameter_um": 800, "hotspot_min_nuclei": 20}}, {}
    for name in ("ANN", "BO"):
        (folder := tmp_path / name).mkdir()
        labelled = cv2.putText(scan.copy(), name, (640, 260), cv2.FONT_HERSHEY_SIMPLEX, 7, (20, 20, 20), 40)
        save_slide(folder / "a.svs", labelled, 0.5)
        page = reported(folder, "a", settings).read_text("utf-8")
        files = [folder / "report/thumbnail.webp", folder / "inspect/overview.png"]
        pictures[name] = [*map(base64.b64decode, re.findall('base64,([^"]+)', page))]
        pictures[name] += [path.read_bytes() for path in files]
        assert "--whole-scan" in page and ("Hotspot" in page) == (draw is draw_immunostain)
    assert pictures["ANN"] == pictures["BO"]
    overview = np.asarray(Image.open(files[1]))
    assert np.ptp(overview[:, :16]) > 50 and (overview[:, 36:] == overview[0, -1]).all()


def test_no_map_shows_ink_far_from_the_tissue(tmp_path):
    scan = np.full((384, 1152, 3), GLASS, np.uint8)
    scan[:, :256] = draw_field((384, 256), 0.5, tissue=Tissue.EPITHELIUM)[0]
    save_slide(tmp_path / "a.svs", cv2.putText(scan, "ANN", (640, 260), 0, 7, (20, 120, 60), 40), 0.5)
    assert (
        "Ink"
        not in BeautifulSoup(reported(tmp_path, "a", {}).read_bytes(), "html.parser").find(id="overview").text
    )
    found, published = np.load(tmp_path / "tile/squares.npy"), read_areas(tmp_path / "merge").squares
    assert (
        found[:, 36:].any()
        and not published[:, 36:].any()
        and np.array_equal(published[:, :16], found[:, :16])
    )


def test_density_is_per_area_of_tissue_up_to_its_edge():
    tally, analysed = Tally(Grid(800, 800, 1, 1), 8), np.zeros((100, 100), bool)
    analysed[:, :50] = True
    tally.add(*np.mgrid[4:400:16, 4:800:16].reshape(2, -1))  # 3,906 per mm2
    density = maps.density_map(tally, analysed, 8)
    assert 4000 <= density.top_per_mm2 <= 4500
