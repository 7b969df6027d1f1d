"""One small run serves all these tests. Each module gets a copy of its results, and a server.

corner   10 x 8 mm at 40x, mostly unscanned, so its bounds are offset. It has tissue in its far corner, and a
         label at the corner of its bounds.
flawed   Has ink, blur, a fold and a region. Its name and the region's are markup.
ki67     H-DAB, with its positive nuclei on the right.
"""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import cv2
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from filelock import FileLock
from PIL import Image

from nucleiflow.core.tables import csv_text
from nucleiflow.demo import draw_field, save_slide
from nucleiflow.demo.field import GLASS
from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.layout import Tissue

COMMAND = Path(sys.executable).with_name("nucleiflow")
FLAWED = "<img id=injected src=x onerror=alert(1)> é #?%&="
FRAME_PX, LABEL_AT_PX, CORNER_PX = (32768, 40960), (25600, 33792), 1024
SETTINGS = [
    "types.model=builtin",
    f"tissue_classes.model={Path(__file__).parents[1] / 'steps/golden/tissue-model.json'}",
    "neighbourhoods.enabled=true",
    "dab.hotspot_diameter_um=100",
    "dab.hotspot_min_nuclei=20",
    "roi.keep=none",
]


def write_corner(path):
    layout = np.full((CORNER_PX, CORNER_PX), Tissue.EPITHELIUM)
    layout[:, : CORNER_PX // 2] = Tissue.LYMPHOCYTES
    tissue, labels = draw_field(layout.shape, 0.25, 1, tissue=layout)
    label = np.full((1024, 1024, 3), GLASS, np.uint8)
    cv2.putText(label, "ANN LEE", (40, 560), cv2.FONT_HERSHEY_SIMPLEX, 7, (20, 20, 20), 24)
    scans = {LABEL_AT_PX: label, tuple(np.subtract(FRAME_PX, CORNER_PX)): tissue}
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 4, 32):
            shape, tiles = np.floor_divide(FRAME_PX, step), {}
            for corner, rgb in scans.items():
                small = cv2.resize(rgb, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
                for y, x in np.ndindex(*[-(-len(small) // 256)] * 2):
                    part = small[256 * y :, 256 * x :][:256, :256]
                    (row, column), (top, left) = np.divmod(
                        np.add(np.floor_divide(corner, step), (256 * y, 256 * x)), 256
                    )
                    tile = tiles.setdefault((row, column), np.full((256, 256, 3), GLASS, np.uint8))
                    tile[top : top + len(part), left : left + len(part)] = part
            tiff.write(
                (
                    imagecodecs.zlib_encode(tiles[at]) if at in tiles else b""
                    for at in np.ndindex(*shape // 256)
                ),
                shape=(*shape.tolist(), 3),
                dtype="u1",
                tile=(256, 256),
                compression="zlib",
                photometric="rgb",
                subfiletype=step > 1,
                resolution=(40_000 / step,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    np.savez(path.with_suffix(".npz"), rgb=tissue, labels=labels)


def write_flawed(path):
    rgb = draw_field((1024, 1280), 0.5, 2, tissue=Tissue.STROMA)[0]
    rgb[:, :128] = GLASS
    rgb[:, 400:520] = GLASS * (rgb[:, 400:520] / np.array(GLASS)) ** 2
    rgb[:400, 800:] = cv2.GaussianBlur(rgb, (0, 0), 5)[:400, 800:]
    rgb[800:, 800:] = rgb[800:, 800:] * (0.1, 0.65, 0.45)
    save_slide(path, rgb, 0.5)
    region = {"geometry": shapely.box(0, 0, 1200, 1024).__geo_interface__, "properties": {"name": FLAWED}}
    path.with_suffix(".geojson").write_text(json.dumps({"type": "Feature", **region}))


@pytest.fixture(scope="session")
def command():
    """Runs the installed command, and returns what it printed."""

    def run(*arguments, status=0):
        done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def study(tmp_path_factory, command):
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "viewer"
    options = ["--cores", "1", *(part for setting in SETTINGS for part in ("--set", setting))]
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            root.mkdir()
            write_corner(root / "corner.tif")
            write_flawed(root / "flawed.svs")
            shares = np.where(np.arange(640) > 440, 0.9, 0.1)
            ki67 = draw_immunostain((384, 640), positive_share=shares, tissue=Tissue.EPITHELIUM)[0]
            save_slide(root / "ki67.svs", ki67, 0.5)
            rows = [
                ("corner", "corner.tif", ""),
                (FLAWED, "flawed.svs", "flawed.geojson"),
                ("ki67", "ki67.svs", ""),
            ]
            (root / "sheet.csv").write_text(csv_text([("slide", "path", "annotations"), *rows]), "utf-8")
            command("run", root / "sheet.csv", "--out", root / "results", *options)
    corner_um = np.subtract(FRAME_PX, CORNER_PX)[::-1] * 0.25
    return SimpleNamespace(
        root=root, flawed=FLAWED, options=options, corner_um=corner_um, origin_px=np.array(LABEL_AT_PX[::-1])
    )


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    return shutil.copytree(study.root / "results", tmp_path_factory.mktemp("viewer") / "results")


@pytest.fixture(scope="module")
def table(results):
    """Reads a slide's nuclei.csv, by id, and adds their places in micrometres."""

    def read(slide):
        nuclei, mpp = (
            pd.read_csv(results / "slides" / slide / "nuclei.csv"),
            0.25 if slide == "corner" else 0.5,
        )
        return (
            nuclei.set_index("nucleus_id").copy().assign(x=lambda t: t.x_px * mpp, y=lambda t: t.y_px * mpp)
        )

    return read


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(folder, *options, **environment):
        """Yields the address that `nucleiflow view` prints."""
        arguments = [COMMAND, "view", folder, *(options or ("--no-browser", "--port", "0"))]
        with subprocess.Popen(
            arguments, stdout=subprocess.PIPE, text=True, env=os.environ | environment
        ) as server:
            try:
                yield server.stdout.readline().strip()
            finally:
                server.terminate()
        assert server.returncode == 0

    return serve


@pytest.fixture(scope="module")
def address(serving, results):
    with serving(results) as printed:
        yield printed


class Viewer:
    """A tab, driven as a user would."""

    def __init__(self, page):
        self.page = page

    def settle(self):
        """Waits until all is drawn, and the address is up to date."""
        self.page.wait_for_selector("#map")
        self.page.evaluate("""async () => {
          const isBusy = () => document.getElementById("map").ariaBusy === "true";
          for (let calm = 0; calm < 4; calm = isBusy() ? 0 : calm + 1) {
            await new Promise((done) => setTimeout(done, 45));
          }
        }""")
        return self

    def go(self, **view):
        self.page.evaluate("hash => (location.hash = hash)", urlencode(view))
        return self.settle()

    def press(self, name):
        self.page.get_by_role("button", name=name).click()
        return self.settle()

    @property
    def view(self):
        pairs = parse_qsl(self.page.evaluate("location.hash.slice(1)"), keep_blank_values=True)
        return {key: float(value) if key in ("x", "y", "scale") else value for key, value in pairs}

    def pixel(self, x_um, y_um):
        """The x and y of a place in the window, by the address."""
        box, view = self.page.locator("#map").bounding_box(), self.view
        across, down = (x_um - view["x"]) / view["scale"], (y_um - view["y"]) / view["scale"]
        return box["x"] + box["width"] / 2 + across, box["y"] + box["height"] / 2 + down

    def click(self, x_um, y_um):
        self.page.mouse.click(*map(float, self.pixel(x_um, y_um)))

    def drag(self, *places_um):
        first, *others = (map(float, self.pixel(*place)) for place in places_um)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for pixel in others:
            self.page.mouse.move(*pixel, steps=2)
        self.page.mouse.up()

    def screen(self):
        """The window's RGB, without what floats over the slide."""
        png = self.page.screenshot(style="#top, #corner, #nucleus { visibility: hidden }")
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)

    def colours_at(self, x_um, y_um):
        columns, rows = self.pixel(np.asarray(x_um), np.asarray(y_um))
        return self.screen()[rows.astype(int), columns.astype(int)]


@contextmanager
def tabs(browser, address):
    """Yields a function that opens a tab at a view. No script may fail, nor ask any other server."""
    faults = []
    with ExitStack() as contexts:

        def open_tab(start=address, beside=None, width=1100, scheme="light", **view):
            window = {"viewport": {"width": width, "height": 700}, "color_scheme": scheme}
            context = beside.page.context if beside else contexts.enter_context(browser.new_context(**window))
            page, own = context.new_page(), (f"http://{urlsplit(start).netloc}/", "data:", "blob:")
            page.on("pageerror", faults.append)
            page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
            page.goto(f"{start}#{urlencode(view)}" if view else start)
            return Viewer(page).settle() if page.locator("#map").count() else Viewer(page)

        yield open_tab
    assert not faults


@pytest.fixture
def open_viewer(browser, address):
    with tabs(browser, address) as open_tab:
        yield open_tab


@pytest.fixture(scope="module")
def go(browser, address):
    """Goes to a view in a tab that the module's tests share, which is quicker than opening one."""
    with tabs(browser, address) as open_tab:
        yield open_tab().go
