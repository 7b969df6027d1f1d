"""Looking at slides in Chromium. What is on the screen is checked against the tables and the drawings."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage
from skimage.registration import phase_cross_correlation

from nucleiflow.report.maps import MASKS

CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def is_near(rgb, colour, tolerance=40):
    return np.abs(rgb - colour).max(-1) <= tolerance


def test_outlines_lie_on_their_nuclei_at_the_far_corner_of_a_slide_with_a_bounds_offset(go, study):
    drawn, (x, y) = np.load(study.root / "corner.npz"), study.corner_um + 200
    viewer = go(slide="corner", x=x, y=y, scale=0.25, layers="")
    left, top = np.rint(viewer.pixel(x - 56, y - 56)).astype(int)
    last = np.s_[top : top + 448, left : left + 448]
    plain, truth = viewer.screen()[last], drawn["rgb"][-448:, -448:]
    shift = phase_cross_correlation(plain[..., 1], truth[..., 1], upsample_factor=10)[0]
    assert np.abs(shift).max() <= 0.5 and np.abs(plain - truth).mean() < 4

    viewer.page.select_option("#colour", "")
    outlined = is_near(viewer.settle().screen()[last], (60, 255, 120))
    labels = drawn["labels"][-448:, -448:]
    borders = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
    assert np.mean(ndimage.distance_transform_edt(~borders)[outlined] <= 2) > 0.9
    assert np.mean(ndimage.distance_transform_edt(~outlined)[borders] <= 3) > 0.9
    blurred = (ndimage.gaussian_filter(mask * 1.0, 2) for mask in (outlined, borders))
    assert np.abs(phase_cross_correlation(*blurred, upsample_factor=10, normalization=None)[0]).max() <= 0.7


def test_it_pans_and_zooms_from_density_to_outlines_and_the_address_holds_the_view(go, open_viewer, study):
    viewer, (x, y) = go(slide="corner", colour=""), study.corner_um + 128
    page = viewer.page
    assert "token" not in page.url and abs(viewer.view["x"] - x) < 100
    viewer.press("5×")  # noqa: RUF001
    expect(page.locator("#legend")).to_contain_text("nuclei per mm²")
    crowded, sparser = viewer.colours_at([x - 64, x + 64], [y, y])
    assert crowded[1] > sparser[1] + 20  # Viridis grows greener.

    before = viewer.pixel(x + 40, y + 20)
    page.mouse.move(*map(float, before))
    for _ in range(4):
        page.mouse.wheel(0, -120)
    assert viewer.settle().view["scale"] < 1 and viewer.pixel(x + 40, y + 20) == pytest.approx(before, abs=3)
    assert is_near(viewer.screen(), (60, 255, 120), 70).sum() > 2000
    start = viewer.view
    viewer.drag((x, y), (x + 30, y - 20))
    moved = viewer.settle().view
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((-30, 20), abs=2)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("+")
    assert viewer.settle().view["x"] > moved["x"] and viewer.view["scale"] < moved["scale"]

    page.select_option("#colour", "solidity")
    recipient = open_viewer(viewer.settle().page.url)
    recipient.page.get_by_label("Token").fill(page.context.cookies()[0]["value"])
    recipient.press("Open")
    assert recipient.view == viewer.view
    assert np.abs(recipient.screen() - viewer.screen()).mean() < 0.5


def test_the_scale_bar_and_the_overview_map_follow_the_view(go):
    viewer = go(slide="ki67", x=160, y=96, scale=0.25, layers="")
    page = viewer.page
    label = "[...Bokeh.index.roots[0].views.all_views()].find(view => view.model.type === 'ScaleBar')"
    length_um = float(page.evaluate(f"{label}.label_layout.text.text").removesuffix(" µm"))
    bar = (viewer.screen()[-60:, :400].max(2) < 40).sum(1).max()
    assert bar == pytest.approx(length_um / 0.25, abs=3)

    box = page.locator("#overview img").bounding_box()
    page.mouse.click(box["x"] + 0.25 * box["width"], box["y"] + 0.75 * box["height"])
    assert (viewer.settle().view["x"], viewer.view["y"]) == pytest.approx((80, 144), abs=3)
    frame, seen = page.locator("#overview i").bounding_box(), page.locator("#map").bounding_box()
    assert frame["x"] + frame["width"] / 2 == pytest.approx(box["x"] + 0.25 * box["width"], abs=2)
    assert frame["width"] / box["width"] == pytest.approx(seen["width"] * 0.25 / 320, abs=0.02)


def test_nuclei_are_coloured_and_filtered_by_positivity_type_and_features(go, table):
    viewer, nuclei = go(slide="ki67", layers=""), table("ki67")
    page, inner = viewer.page, table("ki67").query("y < 160 and area_um2 > 20")
    plain = viewer.colours_at(inner.x, inner.y)

    def tints():
        return (viewer.settle().colours_at(inner.x, inner.y) - 0.6 * plain) / 0.4

    page.get_by_label("Nuclei", exact=True).check()
    positive = inner.dab_positive.to_numpy(bool)
    assert is_near(tints(), np.where(positive[:, None], (255, 40, 40), (0, 140, 255))).all()
    expect(page.locator("#legend label").nth(1)).to_contain_text(f"positive{nuclei.dab_positive.sum()}")
    page.get_by_label("negative").uncheck()
    assert is_near(tints(), plain, 8).tolist() == (~positive).tolist()

    page.select_option("#colour", "area_um2")
    redness = tints() @ (1, 0, -1)
    assert redness[inner.area_um2.argmax()] > 100 > -50 > redness[inner.area_um2.argmin()]
    expect(page.locator("#legend")).to_contain_text(f"area_um2 (µm²)≥ {nuclei.area_um2.quantile(0.99):.3g}")
    low, high = nuclei.area_um2.quantile([0.3, 0.7], interpolation="nearest")
    for name, value in (("Least value", low), ("Greatest value", high)):
        page.get_by_label(name).fill(str(value))
        page.keyboard.press("Enter")
    assert (~is_near(tints(), plain, 8)).tolist() == inner.area_um2.between(low, high).tolist()
    expect(page.locator("#shown")).to_contain_text(
        f"{nuclei.area_um2.between(low, high).sum()} of {len(nuclei)}"
    )

    page.select_option("#slide", "corner")
    viewer.press("Clear").page.select_option("#colour", "cell_type")
    for name, count in table("corner").cell_type.value_counts().items():
        expect(page.locator("#legend label", has_text=name)).to_contain_text(f"{name}{count}")


def test_each_layer_is_drawn_where_it_belongs_and_names_stay_text(go, study, results):
    viewer = go(slide=study.flawed, layers="")
    page, plain = viewer.page, viewer.screen()
    places = {"ink": (520, 460), "out_of_focus": (520, 90), "fold": (230, 250), "excluded": (625, 300)}
    pixels = tuple(np.array([viewer.pixel(*place) for place in places.values()], int).T[::-1])

    def switched_on(label):
        page.get_by_label(label, exact=True).check()
        screen = viewer.settle().screen()
        page.get_by_label(label, exact=True).uncheck()
        return screen

    for index, name in enumerate(places):
        tinted = switched_on(MASKS[name][0])[pixels]
        assert is_near(tinted, plain[pixels], 3).tolist() == [other != name for other in places]
        assert is_near(tinted[index], 0.57 * plain[pixels][index] + 0.43 * np.array(MASKS[name][1]), 4)
    for (label, colour), x_um in ((MASKS["tissue"][:2], 64), (("Regions", (0, 40, 130)), 600)):
        column, row = map(int, viewer.pixel(x_um, 300))
        assert is_near(switched_on(label)[row, column - 12 : column + 12], colour).any()
    classes = np.asarray(Image.open(results / "slides" / study.flawed / "tissue_classes.png").convert("RGB"))
    column, row = map(int, viewer.pixel(332, 300))
    expected = 0.57 * plain[row, column] + 0.43 * classes[300 // 8, 332 // 8]
    assert is_near(switched_on("Tissue classes")[row, column], expected, 4)

    page.select_option("#colour", "region")
    expect(page.locator("#legend")).to_contain_text(study.flawed)
    assert page.title().startswith(study.flawed) and not page.locator("#injected").count()


def test_a_click_gives_measurements_and_it_jumps_to_ids_extremes_and_hotspots(go, table, results):
    viewer, nuclei = go(slide="ki67"), table("ki67")
    page, chosen = viewer.page, nuclei.loc[len(nuclei) // 2]

    def assert_is_at(nucleus_id):
        expect(page.locator("#nucleus-title")).to_have_text(f"Nucleus {nucleus_id}")
        view = viewer.settle().view
        assert (view["x"], view["y"]) == pytest.approx(tuple(nuclei.loc[nucleus_id, ["x", "y"]]), abs=0.5)

    viewer.click(chosen.x, chosen.y)
    expect(page.locator("#nucleus-title")).to_have_text(f"Nucleus {chosen.name}")
    card = dict(page.locator("#nucleus-all tr:has(td)").evaluate_all(CELLS))
    later = pd.read_csv(results / "neighbourhoods/ki67/nuclei.csv", index_col="nucleus_id").loc[chosen.name]
    assert card.keys() >= {*nuclei.columns, *later.index} - {"x", "y"}
    assert (card["area_um2"], card["dab_mean_od"]) == (
        f"{chosen.area_um2:g} µm²",
        f"{chosen.dab_mean_od:g} OD",
    )

    for typed in ("999999", "7"):
        page.get_by_label("Nucleus id").fill(typed)
        page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_contain_text(f"no nucleus 999,999. This slide has {len(nuclei)}.")
    assert_is_at(7)
    page.select_option("#ranked", "dab_mean_od")
    viewer.press("Highest")
    assert_is_at(nuclei.dab_mean_od.idxmax())
    viewer.press("Next extreme")
    assert_is_at(nuclei.dab_mean_od.nlargest(2).index[1])
    viewer.press("Lowest")
    assert_is_at(nuclei.dab_mean_od.idxmin())

    row, view = (
        pd.read_csv(results / "cohort.csv", index_col="slide").loc["ki67"],
        viewer.press("Positivity").view,
    )
    assert (view["x"], view["y"]) == pytest.approx((row.hotspot_x_um, row.hotspot_y_um), abs=0.01)
    page.go_back()
    assert_is_at(nuclei.dab_mean_od.idxmin())
    page.get_by_label("negative").uncheck()
    assert viewer.settle().press("Density hotspot").view["x"] > 160


def test_the_view_is_saved_as_a_picture_over_its_legend(go):
    viewer = go(slide="ki67", x=160, y=96, scale=0.2)
    with viewer.page.expect_download() as download:
        viewer.press("Save picture")
    picture, box = cv2.imread(download.value.path())[..., ::-1], viewer.page.locator("#map").bounding_box()
    seen = viewer.screen()[round(box["y"]) :, : round(box["width"])]
    assert download.value.suggested_filename == "ki67-x160-y96.png"
    assert np.abs(picture[: len(seen) - 1] - seen[:-1]).mean() < 2
    assert is_near(picture[len(seen) :], (255, 40, 40), 0).sum() > 100


def test_it_fits_a_narrow_dark_window_and_links_with_the_reports(open_viewer):
    viewer = open_viewer(width=800, scheme="dark", slide="ki67")
    page = viewer.page
    assert viewer.screen()[-5, -5].max() < 60
    for control in page.locator("button:visible, select:visible, a:visible").all():
        assert (box := control.bounding_box())["x"] + box["width"] <= 800
    page.goto(page.locator("#slide-report").evaluate("link => link.href"))
    with page.expect_download() as download:
        page.get_by_role("link", name="nuclei.csv").click()
    assert download.value.path().read_text().startswith("nucleus_id,")
    page.locator("a[data-viewer*='x=']").first.click()
    assert viewer.settle().view["slide"] == "ki67" and viewer.view["scale"] == 0.35
