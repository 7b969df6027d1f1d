import csv
import io
import re

import numpy as np
import pytest
from PIL import Image

from nucleiflow.core.grid import Grid
from nucleiflow.demo import Tissue, write_slide
from nucleiflow.report import maps
from nucleiflow.report.scan import Tally
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.report import report
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob


def analysed(folder, name, shape, settings=None, **look):
    write_slide(folder / "a.svs", shape, mpp=0.4, **look)
    settings = Settings(method="classical", **settings or {})
    job = SlideJob(
        name, folder / "a.svs", settings, stage_folders(folder), folder / "scratch", timings={"merge": 1.5}
    )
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


def assert_outlines_lie_on_nuclei(page, section, part):
    def screenshot():
        picture = page.locator(f"{section} {part}").first.screenshot()
        return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), float)

    page.add_style_tag(content=".picture path { fill: #0f0; stroke: none }")
    covered = screenshot()
    page.locator(f"{section} input").first.uncheck()
    bare = screenshot()
    inside = (covered != bare).any(2)
    assert 0.1 < inside.mean() < 0.6
    assert bare[inside, 0].mean() < bare[~inside, 0].mean() - 50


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


def test_density_is_per_area_of_tissue_up_to_its_edge():
    tally, analysed = Tally(Grid(800, 800, 1, 1), 8), np.zeros((100, 100), bool)
    analysed[:, :50] = True
    tally.add(*np.mgrid[4:400:16, 4:800:16].reshape(2, -1))  # 3,906 per mm2
    density = maps.density_map(tally, analysed, 8)
    assert 4000 <= density.top_per_mm2 <= 4500
