"""The same tissue is as dense whatever is drawn on it, and however much of it is blurred."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely

from nucleiflow.demo import Tissue, draw_field, save_slide
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob

DISC = shapely.Point(380, 330).buffer(140)


@pytest.fixture(scope="module")
def rgb():
    return draw_field((768, 768), 0.5, 2, tissue=Tissue.EPITHELIUM)[0]


@pytest.fixture(scope="module")
def analyse(tmp_path_factory):
    def run(rgb, region=None, tile_px=1536, **slide):
        root = tmp_path_factory.mktemp("slide")
        save_slide(root / "a.svs", rgb, 0.5, compression=None)
        if region:
            (root / "a.json").write_text(json.dumps(region.__geo_interface__))
        settings, drawn = Settings(slide=slide, tile_px=tile_px), region and root / "a.json"
        job = SlideJob("a", root / "a.svs", settings, stage_folders(root), root, annotations=drawn)
        for step in (inspect, tile, segment, merge):
            step(job)
        merged = job.folders["merge"]
        return json.loads((merged / "summary.json").read_text()), pd.read_csv(merged / "nuclei.csv"), merged

    return run


@pytest.fixture(scope="module")
def whole(analyse, rgb):
    return analyse(rgb)


@pytest.mark.parametrize("mode", ["restrict", "exclude"])
def test_a_region_s_border_changes_neither_nuclei_nor_their_neighbours(analyse, rgb, whole, mode):
    summary, found, _ = analyse(rgb, DISC, regions=mode)
    table = whole[1]
    expected = table[shapely.contains_xy(DISC, table["x_px"], table["y_px"]) == (mode == "restrict")]
    assert len(found) == pytest.approx(len(expected), rel=0.02)
    assert found["on_edge"].sum() == pytest.approx(expected["on_edge"].sum(), rel=0.05)
    for name in ("area_um2", "local_density_per_mm2", "near_neighbours", "nearest_neighbour_um"):
        assert found[name].mean() == pytest.approx(expected[name].mean(), rel=0.02)
    assert summary["analysed_extent"] == {"restrict": "regions", "exclude": "whole"}[mode]
    assert summary["tissue_mm2"] + summary["excluded_mm2"] == pytest.approx(whole[0]["tissue_mm2"], rel=1e-3)


def test_a_region_s_nuclei_do_not_depend_on_the_tiles(analyse, rgb):
    pd.testing.assert_frame_equal(analyse(rgb, DISC)[1], analyse(rgb, DISC, tile_px=128)[1])


@pytest.mark.parametrize(("blurred_rows", "flags"), [(320, []), (640, ["little_usable"])])
def test_blurred_tissue_is_left_out_of_densities(analyse, rgb, whole, blurred_rows, flags):
    spoilt = np.vstack([cv2.GaussianBlur(rgb, (0, 0), 6)[:blurred_rows], rgb[blurred_rows:]])
    summary, found, merged = analyse(spoilt, shapely.box(0, 0, 768, 768))
    sharp_mm2 = whole[0]["tissue_mm2"] * (1 - blurred_rows / 768)
    assert summary["flags"] == ["out_of_focus", *flags]
    assert (summary["tissue_mm2"], summary["usable_mm2"]) == pytest.approx(
        (whole[0]["tissue_mm2"], sharp_mm2), rel=0.05
    )
    sharp = whole[1][whole[1]["y_px"] > blurred_rows]
    assert summary["nuclei_per_mm2"] == pytest.approx(len(sharp) / sharp_mm2, rel=0.06)
    local = found[found["out_of_focus"] == 0]["local_density_per_mm2"]
    assert local.mean() == pytest.approx(sharp["local_density_per_mm2"].mean(), rel=0.06)
    (region,) = pd.read_csv(merged / "regions.csv").to_dict("records")
    assert [region[name] for name in ("usable_mm2", "nuclei_per_mm2")] == pytest.approx(
        [summary["usable_mm2"], summary["nuclei_per_mm2"]], rel=1e-3
    )
