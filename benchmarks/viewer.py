"""Times `nucleiflow view` in Chromium, on a slide of 250 mm2 with 1.75 million nuclei.

python benchmarks/viewer.py RESULTS/slides/NAME --out FOLDER

The slide and its results are made by repeating a patch of a small run, which should be a 40x slide with cell
types. FOLDER needs 2.5 GB, and is used again if it exists.
"""

import math
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import cv2
import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
import tifffile
from playwright.sync_api import Page, sync_playwright

from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance
from nucleiflow.core.grid import Box
from nucleiflow.export import geoparquet
from nucleiflow.export.appearance import appearance_writer, read_appearance
from nucleiflow.export.areas import write_areas
from nucleiflow.export.selection import SavedNuclei
from nucleiflow.features.catalogue import ANY_COLUMN
from nucleiflow.slides import open_slide
from nucleiflow.slides.content import Stamp
from nucleiflow.stores.bands import BAND_NUCLEI
from nucleiflow.tissue.squares import SQUARE_UM, TISSUE

AREA_MM2, NUCLEI_PER_MM2 = 250, 7000
PATCH_PX, TILE_PX = 2048, 256
WIDTH_PX, HEIGHT_PX = 1440, 900
TRIES = 8
CHROMIUM_OPTIONS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def choose_patch(table: pa.Table, wanted: float) -> tuple[Box, np.ndarray]:
    """The patch of `table` nearest to the `wanted` nuclei, if possible from above, and their rows."""
    x, y = table["x_px"].to_numpy(), table["y_px"].to_numpy()
    patches = [
        (
            Box(top, left, top + PATCH_PX, left + PATCH_PX),
            np.flatnonzero((y >= top) & (y < top + PATCH_PX) & (x >= left) & (x < left + PATCH_PX)),
        )
        for top in range(0, int(y.max()) - PATCH_PX, TILE_PX)
        for left in range(0, int(x.max()) - PATCH_PX, TILE_PX)
    ]
    return min(patches, key=lambda patch: (len(patch[1]) < wanted, abs(len(patch[1]) - wanted)))


def write_slide(path: Path, patch: np.ndarray, side_px: int, mpp: float) -> None:
    """Repeats the pixels of `patch` over an Aperio pyramid at `path`, of `side_px` at `mpp`."""

    def tiles(step: int) -> Iterator[bytes]:
        small = cv2.resize(patch, (PATCH_PX // step,) * 2, interpolation=cv2.INTER_AREA)
        period = np.tile(small, (*[max(TILE_PX // len(small), 1)] * 2, 1))
        starts, count = range(0, len(period), TILE_PX), math.ceil(side_px / step / TILE_PX)
        encoded = [
            [imagecodecs.jpeg8_encode(period[y : y + TILE_PX, x : x + TILE_PX].copy(), 80) for x in starts]
            for y in starts
        ]
        return (bytes(encoded[y % len(starts)][x % len(starts)]) for y in range(count) for x in range(count))

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16, 32):
            tiff.write(
                tiles(step),
                shape=(side_px // step, side_px // step, 3),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression="jpeg",
                description=f"Aperio Image Library v12.0.0\n{side_px}x{side_px}|MPP = {mpp}",
                metadata=None,
            )


def bands(table: pa.Table, box: Box, repeats: int) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """The nuclei in the `table` of one `box`, in `repeats` copies each way, with the row that each copies."""
    rng, shapes, done = np.random.default_rng(0), shapely.from_wkb(table["geometry"]), 0
    rows, copies = np.divmod(np.arange(len(table) * repeats), repeats)
    for down in range(repeats):
        for part in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / BAND_NUCLEI)):
            band = table.take(rows[part])
            shifts = np.c_[copies[part], np.full(len(part), down)] * PATCH_PX - (box.left, box.top)
            points, owners = shapely.get_coordinates(shapes[rows[part]], return_index=True)
            columns = {name: band[name] for name in band.column_names} | {
                "nucleus_id": done + 1 + np.arange(len(part)),
                "x_px": band["x_px"].to_numpy() + shifts[:, 0],
                "y_px": band["y_px"].to_numpy() + shifts[:, 1],
                "geometry": shapely.to_wkb(
                    shapely.set_coordinates(shapes[rows[part]], points + shifts[owners])
                ),
            }
            # Exact copies would compress, and so be read, faster than a real table.
            for name in (field.name for field in band.schema if field.type == pa.float32()):
                varied = band[name].to_numpy() * rng.uniform(0.98, 1.02, len(part))
                columns[name] = pa.array(ANY_COLUMN[name].rounded(varied), from_pandas=True)
            done += len(part)
            yield rows[part], pa.table(columns, schema=table.schema)


def make_results(small: Path, out: Path, area_mm2: float = AREA_MM2) -> None:
    """Makes `out` an output folder with one slide of `area_mm2`, from the slide's folder `small`."""
    provenance, saved, table = (
        Provenance.of(small),
        SavedNuclei(small),
        pq.read_table(small / "nuclei.parquet"),
    )
    assert provenance
    mpp, large, path = saved.about.mpp_x, out / "slides" / "large", out.absolute() / "large.svs"
    repeats = math.ceil(1000 * math.sqrt(area_mm2) / (PATCH_PX * mpp))
    (box, rows), side_px = choose_patch(table, NUCLEI_PER_MM2 * area_mm2 / repeats**2), repeats * PATCH_PX
    large.mkdir(parents=True)
    with open_slide(provenance.slide.path) as slide:
        write_slide(path, slide.read(box), side_px, mpp)
    network, appearance = read_appearance(small)
    columns = [ANY_COLUMN[name] for name in table.column_names if name in ANY_COLUMN]
    with (
        geoparquet.open_writer(large / "nuclei.parquet", columns, saved.about, saved.legend) as writer,
        appearance_writer(large, network, appearance.shape[1]) as append,
    ):
        for copied, band in bands(table.take(rows), box, repeats):
            writer.write_table(band)
            append(appearance[rows[copied]])
    write_areas(large, np.full([math.ceil(side_px * mpp / SQUARE_UM)] * 2, TISSUE, np.uint8), [])
    provenance.slide.name, provenance.slide.path = large.name, path
    provenance.slide.content_key = Stamp.of(path).signature
    provenance.summary |= {"width_px": side_px, "height_px": side_px, "flags": []}
    provenance.summary |= {"nuclei": len(rows) * repeats**2, "tissue_mm2": (side_px * mpp / 1000) ** 2}
    provenance.write(large / PROVENANCE)


def seconds_until_drawn(page: Page, act: Callable[[], Any]) -> float:
    """From the start of `act` until the `page` has drawn every tile in view."""
    start = time.perf_counter()
    act()
    page.evaluate(
        """async () => {
          do await new Promise(requestAnimationFrame);
          while (document.getElementById("map").ariaBusy === "true");
        }"""
    )
    return time.perf_counter() - start


def report(what: str, seconds: list[float]) -> None:
    click.echo(f"{what:<52}{np.median(seconds):>6.2f} s, at most {max(seconds):.2f}")


def pan(page: Page) -> float:
    """Looks for a second, and then drags the slide by most of the `page`, so that nearly all is new."""
    page.wait_for_timeout(1000)
    page.mouse.move(WIDTH_PX - 600, HEIGHT_PX - 60)
    page.mouse.down()
    seconds = seconds_until_drawn(page, lambda: page.mouse.move(10, 110))
    page.mouse.up()
    return seconds


def browse(page: Page) -> None:
    """Times what users do on the `page`."""
    rng = np.random.default_rng(0)

    def jump(scale: float) -> float:
        x, y = rng.uniform(1000, 7000, 2)
        return seconds_until_drawn(
            page, lambda: page.evaluate(f"location.hash = 'x={x}&y={y}&scale={scale}'")
        )

    for power in (40, 20, 10):
        report(f"Outlines after a jump at {power}x", [jump(10 / power) for _ in range(TRIES)])
        report(f"Outlines after a pan at {power}x", [pan(page) for _ in range(TRIES)])
    seconds_until_drawn(page, page.get_by_role("button", name="Fit").click)
    features = ["area_um2", "circularity", "solidity", "agreement", "eccentricity", "perimeter_um", "extent"]
    report(
        "The whole slide in the colours of a feature",
        [
            seconds_until_drawn(page, lambda: page.select_option("#colour", features.pop()))
            for _ in features[:]
        ],
    )
    page.click("#highest")
    page.wait_for_selector("#nucleus")


def learn(page: Page) -> None:
    """Marks ten large and ten small nuclei on the `page`, and times learning from them."""
    page.get_by_role("button", name="Mark nuclei").click()
    for index, end in enumerate(("#highest", "#lowest")):
        page.locator("#classes button").nth(index).click()
        for number in range(10):
            with page.expect_response(re.compile("nucleus.*id=")):
                page.click("#rank-on" if number else end)
            page.wait_for_timeout(200)
            page.press("#map", "Enter")
    seconds_until_drawn(page, page.get_by_role("button", name="Fit").click)

    def recolour() -> None:
        page.click("#learn")
        page.wait_for_url(re.compile("colour=learnt_type"))

    report("From marks to the whole slide recoloured", [seconds_until_drawn(page, recolour)])


@click.command(help=__doc__)
@click.argument("small", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path))
def main(small: Path, out: Path) -> None:
    if not out.exists():
        make_results(small, out)
    command = [sys.executable, "-m", "nucleiflow", "view", str(out), "--no-browser", "--port", "0"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS)
        page = browser.new_page(viewport={"width": WIDTH_PX, "height": HEIGHT_PX})
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip()
                seconds_until_drawn(page, lambda: page.goto(address))
                report("The first view, from the command", [time.perf_counter() - start])
                click.echo(page.inner_text("#summary"))
                browse(page)
                learn(page)
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.terminate()
    peak_kb = int(status.partition("VmHWM:")[2].split()[0])
    click.echo(f"{'The peak memory of the server':<52}{peak_kb * 1024 / 1e6:>6.0f} MB")


if __name__ == "__main__":
    main()
