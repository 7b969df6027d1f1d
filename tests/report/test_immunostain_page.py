import json

import numpy as np
import pytest

from nucleiflow.cohort.records.work import SUMMARY
from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.layout import Tissue
from nucleiflow.demo.slide import save_slide
from nucleiflow.features.legend import POSITIVITY
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.report import report
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob

_COLOUR_AT = """([image, x]) => {
    const canvas = new OffscreenCanvas(100, 100).getContext("2d");
    canvas.drawImage(document.querySelector(image), 0, 0, 100, 100);
    return [...canvas.getImageData(x, 50, 1, 1).data];
}"""


def test_the_page_shows_the_index_where_it_is_high_and_its_hotspot(tmp_path, show):
    share = np.where(np.arange(900) > 600, 0.8, 0)
    save_slide(
        tmp_path / "a.svs",
        draw_immunostain((500, 900), tissue=Tissue.EPITHELIUM, positive_share=share)[0],
        0.5,
    )
    settings = Settings(dab={"hotspot_diameter_um": 120, "hotspot_min_nuclei": 70})
    job = SlideJob("a", tmp_path / "a.svs", settings, stage_folders(tmp_path), tmp_path / "scratch")
    for step in (inspect, tile, segment, merge, report):
        step(job)
    summary = json.loads((job.folders["merge"] / SUMMARY).read_text())
    page = show(job.folders["report"] / "report.html")

    shown = map(float, page.locator("#immunostain .figure b").all_inner_texts())
    names = "positive_percent", "h_score", "allred_score", "hotspot_positive_percent"
    assert list(shown) == pytest.approx([summary[name] for name in names], rel=0.01)
    low, high = (page.evaluate(_COLOUR_AT, ["#index-map img", x]) for x in (10, 90))
    assert low[2] > low[0] + 50 and high[0] > high[2] + 50
    frame, window = (page.locator(f"#index-map {name}").first.bounding_box() for name in ("img", "ellipse"))
    centre_um = 450 * (window["x"] + window["width"] / 2 - frame["x"]) / frame["width"]
    assert centre_um == pytest.approx(summary["hotspot_x_um"], abs=8) and centre_um > 330
    for sign in POSITIVITY:
        for part in ("#hotspot", "#fields"):
            paths = page.locator(f'{part} path[stroke="{sign.css}"]').all()
            assert any(path.get_attribute("d") for path in paths)
    assert page.locator("#index-map .level").get_attribute("d").count("M") == 3
