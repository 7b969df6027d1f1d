from datetime import date, timedelta

import numpy as np
import pytest


@pytest.fixture
def show(browser):
    """Opens a file. The test fails on a script error, or if the page asks for anything but itself."""
    faults = []
    context = browser.new_context(offline=True)

    def open_page(path, width_px=1280, scheme="light"):
        page = context.new_page()
        page.set_viewport_size({"width": width_px, "height": 700})
        page.emulate_media(color_scheme=scheme)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture(scope="package")
def markup():
    return "<img id=injected src=x onerror=\"alert('1')\"> & {{ 7*7 }} #?% <!--<script>"


@pytest.fixture(scope="package")
def cohort():
    """Makes rows of cohort.csv. One slide arrives each day, and haematoxylin rises with s20."""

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

    return cohort


@pytest.fixture(scope="package")
def put_pages():
    """Gives slides a page that holds only their name."""

    def put(out, *names):
        for name in names:
            (out / "slides" / name).mkdir(parents=True)
            (out / "slides" / name / "report.html").write_text("<h1>Arrived</h1>")

    return put


@pytest.fixture(scope="package")
def assert_legible():
    """The page fits its window, has the ground of its colour scheme, and its text has WCAG's contrast."""

    def check(page, is_dark):
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        colours = page.evaluate("""() => {
          const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
          const paint = (colour) => ((pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1));
          const seen = () => [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
          const style = getComputedStyle;
          const ground = (one) => one && (ground(one.parentElement), paint(style(one).backgroundColor));
          const hasText = (one) => [...one.childNodes].some((node) => node.data?.trim());
          const texts = [...document.querySelectorAll("body *:not(.mark, title)")].filter(hasText);
          return texts.filter((one) => one.checkVisibility()).map((one) => {
            const behind = (ground(one), seen());
            return [behind, (paint(style(one)[one instanceof SVGElement ? "fill" : "color"]), seen())];
          });
        }""")
        luminance = ((np.array(colours) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05
        assert (np.median(luminance[:, 0]) < 0.1) == is_dark
        assert (luminance.max(1) / luminance.min(1)).min() > 4.5

    return check
