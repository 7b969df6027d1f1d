"""Drawing and marking in Chromium, and what the other commands make of the files."""

import json
import shutil
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
import shapely
from playwright.sync_api import expect


@pytest.fixture(autouse=True)
def no_marks(results):
    shutil.rmtree(results / "marks", ignore_errors=True)


def saved(viewer, path):
    """The properties and shape of each feature in `path`, once the `viewer` has sent everything."""
    expect(viewer.settle().page.locator("#saved")).not_to_contain_text("Saving", timeout=30_000)
    features = json.loads(path.read_bytes())["features"] if path.exists() else []
    return [(one["properties"], shapely.geometry.shape(one["geometry"])) for one in features]


def classes(features):
    return sorted(properties["classification"]["name"] for properties, _ in features)


def test_regions_are_saved_at_once_undone_and_taken_by_a_run_that_the_viewer_follows(
    open_viewer, study, results, table, command, put_slide, tmp_path
):
    viewer, (x, y), before = (
        open_viewer(slide="corner").press("Draw region"),
        study.corner_um,
        table("corner"),
    )
    page, path = viewer.page, results / "marks/regions/corner.geojson"
    page.keyboard.down("Shift")
    viewer.drag((x + 20, y + 40), (x + 120, y + 200))
    page.keyboard.up("Shift")
    [(properties, box)] = saved(viewer, path)
    in_qupath = (np.array([[20, 40], [120, 200]]) + study.corner_um) / 0.25 - study.origin_px
    assert box.bounds == pytest.approx(in_qupath.ravel(), abs=3) and properties["name"] == "Region 1"
    page.keyboard.press("Control+z")
    assert saved(viewer, path) == [] and not path.exists()
    viewer.press("Redo")

    page.get_by_label("New class").fill("<b>Rim</b>")
    page.keyboard.press("Enter")
    viewer.drag(
        (x + 140, y + 40), (x + 275, y + 120), (x + 275, y + 40), (x + 140, y + 120)
    )  # Crossed, and off the edge.
    for across, down in ((140, 140), (220, 140), (140, 200), (140, 140)):
        viewer.click(x + across, y + down)
    assert [shape.is_valid for _, shape in saved(viewer, path)] == [True] * 3
    viewer.press("Erase").click(x + 150, y + 150)
    assert classes(saved(viewer, path)) == ["<b>Rim</b>", "Tumour"]
    page.get_by_label("Region's name").first.fill("Core")
    page.keyboard.press("Enter")
    [(_, core), _] = features = saved(viewer, path)
    inside = shapely.contains_xy(
        core, before.x_px - study.origin_px[0], before.y_px - study.origin_px[1]
    ).sum()
    expect(page.locator("#regions li").first).to_contain_text(f"{inside} nuclei")

    put_slide(tmp_path / "new.svs")
    sheet = pd.read_csv(study.root / "sheet.csv", index_col="slide").map(study.root.joinpath, "ignore")
    sheet.loc["corner", "annotations"], sheet.loc["new", "path"] = path, tmp_path / "new.svs"
    sheet.to_csv(tmp_path / "sheet.csv")
    command(
        "run", tmp_path / "sheet.csv", "--out", results, *study.options, "--set", "slide.regions=restrict"
    )
    regions = pd.read_csv(results / "slides/corner/regions.csv", index_col="region")
    assert regions.region_class.to_dict() == {"Core": "Tumour", "Region 2": "<b>Rim</b>"}
    assert abs(regions.nuclei["Core"] - inside) <= 2
    expect(page.locator("#summary")).to_contain_text(f"{regions.nuclei.sum()} nuclei", timeout=30_000)
    expect(page.locator("#slide option", has_text="new")).to_be_enabled()
    assert saved(viewer, path) == features and page.locator("#regions li").count() == 2
    shutil.rmtree(results / "slides/corner")
    shutil.copytree(study.root / "results/slides/corner", results / "slides/corner")


def test_marked_nuclei_recolour_the_slide_in_one_step(open_viewer, study, results, table):
    viewer, nuclei = open_viewer(slide="corner").press("Mark nuclei"), table("corner")
    page, path, (x, y) = viewer.page, results / "marks/nuclei/corner.geojson", study.corner_um
    nuclei["is_left"] = nuclei.x < x + 128
    clear = nuclei[~nuclei.on_edge.astype(bool) & nuclei.y.between(y + 30, y + 150)]
    viewer.click(*clear[["x", "y"]].iloc[0])
    assert classes(saved(viewer, path)) == ["epithelial"]
    viewer.press("Learn and recolour")
    expect(page.locator("#notices")).to_contain_text("only one type", timeout=60_000)
    for name, is_left in (("Small", True), ("Large", False)):
        page.get_by_label("New class").fill(name)
        page.keyboard.press("Enter")
        for place in clear[clear.is_left == is_left][["x", "y"]].head(8).to_numpy():
            viewer.click(*place)
    expect(page.locator("#classes")).to_contain_text("Large · 8")
    assert classes(saved(viewer, path)) == ["Large"] * 8 + ["Small"] * 8  # The first mark was replaced.

    viewer.press("Learn and recolour")
    expect(page.locator("#colour")).to_have_value("learnt_type", timeout=60_000)
    expect(page.locator("#learnt")).to_contain_text("Small")
    viewer.settle().page.get_by_label("My marks").uncheck()
    tinted = viewer.settle().colours_at(clear.x, clear.y)
    page.get_by_label("Small", exact=True).uncheck()
    is_small = np.abs(viewer.settle().colours_at(clear.x, clear.y) - tinted).max(1) > 10
    assert np.mean(is_small == clear.is_left) > 0.9


def test_marked_tissue_recolours_the_slide_in_one_step(open_viewer, study, results):
    viewer, (x, y) = open_viewer(slide="corner", layers="").press("Mark tissue"), study.corner_um
    for down in (50, 90, 130, 170, 210):
        viewer.click(x + 60, y + down)
    viewer.page.keyboard.press("2")
    viewer.drag((x + 150, y + 40), (x + 230, y + 40), (x + 230, y + 150), (x + 150, y + 150))
    (left, _), *_, (right, area) = saved(viewer, results / "marks/tissue/corner.geojson")
    assert area.area == pytest.approx(320 * 440, rel=0.03)
    places = [x + 30, x + 190], [y + 110, y + 190]
    plain = viewer.colours_at(*places)

    viewer.press("Learn and recolour")
    expect(viewer.page.get_by_label("Learnt classes")).to_be_checked(timeout=120_000)
    tints = (viewer.settle().colours_at(*places) - 0.57 * plain) / 0.43
    assert tints == pytest.approx(np.array([one["classification"]["color"] for one in (left, right)]), abs=8)


def test_no_mark_is_lost_between_two_tabs_or_over_a_restart_and_a_users_file_stays(
    open_viewer, serving, results
):
    theirs, ours = (results / "marks/tissue" / name for name in ("ki67.geojson", "ki67.viewer-1.geojson"))
    theirs.parent.mkdir(parents=True)
    theirs.write_text(text := '{"type": "FeatureCollection", "features": []}')
    with serving(results) as address:
        first = open_viewer(address, slide="ki67").press("Mark tissue")
        second = open_viewer(address, slide="ki67").press("Mark tissue")
        for x in (40, 80):
            first.click(x, 80)
            second.click(x, 120)
        second.press("Undo")
        assert len(saved(first, ours) and saved(second, ours)) == 3
        expect(first.page.locator("#classes")).to_contain_text("· 3", timeout=30_000)
    first.click(120, 80)
    expect(first.page.locator("#notices")).to_contain_text("not saved yet")
    first.page.close()
    with serving(results, "--no-browser", "--port", str(urlsplit(address).port)) as again:
        places = [shape.coords[0] for _, shape in saved(open_viewer(again, beside=first), ours)]
        expect(second.page.locator("#notices")).to_contain_text("was restarted", timeout=30_000)
    assert sorted(np.round(places, -1).tolist()) == [[80, 160], [80, 240], [160, 160], [240, 160]]
    assert theirs.read_text() == text
