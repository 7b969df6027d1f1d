"""Times each feature at one size and at ten times that, on one core, and prints a table in Markdown.

    python benchmarks/scale.py monuseg-train --out FOLDER [--only PATTERN]

The fields are those of make_slide.py. FOLDER needs 10 GB, and its inputs are used again. Work that segments
has small slides; the large slides and the cohorts repeat a small run. Kernels that are not yet cached count
in the first size, so run it twice on a new install.
"""

import json
import math
import re
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import shapely
from cohort import multiply
from make_slide import MPP, load_fields
from PIL import Image
from study import write_sheet
from viewer import PATCH_PX, make_results, write_slide

from nucleiflow.core.tables import csv_text
from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.layout import Tissue

Command = list[Any]

SMALL_MM2, LARGE_MM2 = 2.5, 16
PYTHON = [sys.executable, "-c"]
TYPED, NEIGHBOURHOODS = "--set=types.model=builtin", "--set=neighbourhoods.enabled=true"
# A process starts with its parent's peak of memory, so a small one stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss / 1024:,.0f}")
"""
VIEW = """
import subprocess, sys, urllib.request
command = [*sys.argv[2:], "--no-browser", "--port=0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    root, token = server.stdout.readline().strip().split("?")
    try:
        for part in ("about", "overview", "legend", "image/6/0/0", "density/6/0/0", "outlines/1/0/0"):
            urllib.request.urlopen(f"{root}api/slides/{sys.argv[1]}/{part}?{token}").read()
    finally:
        server.terminate()
"""


def cost(command: Command) -> str:
    """The CPU seconds of `command` and all under it, and the MB of its largest process, as two cells."""
    done = subprocess.run([*PYTHON, MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return done.stdout.strip()


def nucleiflow(*arguments: Any) -> Command:
    return [sys.executable, "-m", "nucleiflow", *arguments]


def run(source: Path, out: Path, *options: str) -> Command:
    return nucleiflow("run", source, "--out", out, "--cores=1", *options)


def analyse(slide: Path, box: tuple[int, ...] | None = None) -> Command:
    return [*PYTHON, f"import nucleiflow; nucleiflow.analyse({str(slide)!r}, {box}, threads=1)"]


def mosaic(fields: Path, slide: Path, area_mm2: float) -> None:
    slide.parent.mkdir(parents=True, exist_ok=True)
    maker = Path(__file__).with_name("make_slide.py")
    cost([sys.executable, maker, fields, slide, f"--tissue-mm2={area_mm2}", "--glass=0"])


def write_boxes(path: Path, boxes: np.ndarray, classes: list[str], others: list[Any]) -> None:
    """Writes `boxes` of level 0, which take the `classes` in turn, and `others` as QuPath's features."""
    features = [
        {"type": "Feature", "geometry": box.__geo_interface__}
        | {"properties": {"objectType": "annotation", "classification": {"name": classes[i % len(classes)]}}}
        for i, box in enumerate(boxes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features + others}))


def squares(count: int, extent_px: float, side_px: float | None = None) -> np.ndarray:
    """That `count` of squares, spread over `extent_px`. By default they nearly fill it."""
    across = math.ceil(math.sqrt(count))
    top, left = np.array(np.divmod(np.arange(count), across)) * extent_px / across
    side_px = side_px or 0.9 * extent_px / across
    return shapely.box(left, top, left + side_px, top + side_px)


def make_slides(fields: Path, folder: Path, times: int) -> None:
    """Slides of H&E and H-DAB, and regions. Each maker fills `folder` at that many `times` the first size."""
    mosaic(fields, folder / "he.svs", SMALL_MM2 * times)
    side_px = round(math.sqrt(SMALL_MM2 * times) * 1000 / MPP)
    ki67 = draw_immunostain((PATCH_PX, PATCH_PX), MPP, tissue=Tissue.EPITHELIUM)[0]
    write_slide(folder / "ki67.svs", ki67, side_px // 32 * 32, MPP)
    write_boxes(folder / "regions.json", squares(200 * times, side_px), ["Tumor", "Stroma"], [])
    (folder / "regions.csv").write_text("path,annotations\nhe.svs,regions.json\n")


def make_large(small: Path, folder: Path, times: int) -> None:
    """Repeats the results of the `small` slide, and marks and corrects them."""
    make_results(small, folder / "large", LARGE_MM2 * times)
    results, side_px = folder / "large/slides/large", round(math.sqrt(SMALL_MM2 * times) * 1000 / MPP)
    as_marks(results).sample(1000 * times, random_state=0).to_csv(folder / "large.csv")
    cost(nucleiflow("export", results, "--box", 0, 0, side_px, side_px, "--out", folder / "found.geojson"))
    found = json.loads((folder / "found.geojson").read_bytes())["features"]
    write_boxes(folder / "corrected.json", squares(4 * times, side_px, 800), ["Corrected"], found)


def as_marks(results: Path) -> pd.DataFrame:
    nuclei = pd.read_parquet(results / "nuclei.parquet", columns=["x_px", "y_px", "cell_type"])
    return nuclei.rename(columns={"cell_type": "type"})


def make_labelled(fields: Path, folder: Path, times: int) -> None:
    """A labelled folder whose points have arbitrary types."""
    (labelled := folder / "labelled").mkdir()
    names, points = [f"{number}.png" for number in range(10 * times)], []
    for name, field in zip(names, cycle(load_fields(fields, ""))):
        Image.fromarray(field.rgb).save(labelled / name, compress_level=1)
        points += [(name, x, y, ("epithelial", "stromal")[int(x) % 2]) for y, x in field.centroids_px]
    (labelled / "points.csv").write_text(csv_text([("image", "x_px", "y_px", "type"), *points]))
    pd.DataFrame({"image": names, "mpp": MPP}).to_csv(labelled / "index.csv", index=False)


def make_cohort(fields: Path, folder: Path, times: int) -> None:
    """Finished slides of two fields, a sheet of their patients, and marks on every tenth."""
    slides, sheet, out = folder / "slides", folder / "sheet.csv", folder / "cohort"
    field_px = len(load_fields(fields, "")[0].rgb)
    mosaic(fields, slides / "first.svs", 2 * (field_px * MPP / 1000) ** 2)
    (slides / "first.truth.csv").unlink()
    write_boxes(folder / "two.json", squares(2, 2 * field_px), ["Tumor", "Stroma"], [])
    sheet.write_text("path,annotations\nslides/first.svs,two.json\n")
    cost(run(sheet, out, TYPED))
    multiply(slides, out, 100 * times)
    paths = sorted(slides.iterdir())
    pd.DataFrame({"path": paths, "annotations": "two.json"}).to_csv(sheet, index=False)
    cost(run(sheet, out, TYPED))
    write_sheet(patients := folder / "patients.csv", paths, 0, 0)
    pd.read_csv(patients).assign(annotations="two.json").to_csv(patients, index=False)
    (folder / "marks").mkdir()
    for path in paths[::10]:
        as_marks(out / "slides/first")[::10].to_csv(folder / f"marks/{path.stem}.csv")


def work(folder: Path, out: Path) -> dict[str, dict[str, Command]]:
    """By their first size, the commands that read `folder` and write under `out`."""
    he, large, model, cohort = folder / "he.svs", folder / "large", out / "types.json", out / "cohort"
    results, scan, patients = large / "slides/large", large / "large.svs", folder / "patients.csv"

    def exports(source: Path, *endings: str) -> dict[str, Command]:
        return {
            f"`export` to .{one}": nucleiflow("export", source, "--out", out / f"{source.name}.{one}")
            for one in endings
        }

    whole, corrected = ["--box", 0, 0, 10**6, 10**6], f"--annotations={folder / 'corrected.json'}"
    return {
        f"A finished slide of {LARGE_MM2} mm²": {
            "`train types`, on 1,000 marks": nucleiflow(
                "train", "types", large, folder / "large.csv", "--out", model
            ),
            "`view`, to the first tiles": [*PYTHON, VIEW, "large", *nucleiflow("view", large)],
            **exports(results, "geojson.gz", "zip", "h5ad", "zarr", "csv"),
            "`export` to .png": nucleiflow("export", results, *whole, "--out", out / "large.png"),
            "`analyse`, the first box of 0.25 mm²": analyse(scan, (4000, 4000, 2000, 2000)),
            "`evaluate`, on 4 corrected boxes": nucleiflow("evaluate", scan, corrected),
        },
        "10 labelled fields": {
            "`evaluate`, with points and types": nucleiflow("evaluate", folder / "labelled", TYPED)
        },
        f"A new slide of {SMALL_MM2} mm²": {
            "A default run": run(he, out / "plain"),
            "Adding your own model of types": run(he, out / "plain", f"--set=types.model={model}"),
            "A run with `builtin` types": run(he, out / "typed", TYPED),
            "Adding neighbourhoods": run(he, out / "typed", TYPED, NEIGHBOURHOODS),
            "`reproduce`": nucleiflow("reproduce", out / "typed", "--out", out / "again", "--cores=1"),
            "A run with 200 regions": run(folder / "regions.csv", out / "regions"),
            "A run of H-DAB": run(folder / "ki67.svs", out / "ki67"),
            "`analyse`, the whole slide": analyse(he),
        },
        "100 finished slides of 0.125 mm², with two regions each": {
            "A first study": run(patients, cohort, TYPED),
            "Adding neighbourhoods to it": run(patients, cohort, TYPED, NEIGHBOURHOODS),
            "`train types`, on 10 slides": nucleiflow(
                "train", "types", cohort, folder / "marks", "--out", model
            ),
            "`status`": nucleiflow("status", cohort),
            "`verify`": nucleiflow("verify", cohort),
            "`view`, to the first tiles": [*PYTHON, VIEW, "first", *nucleiflow("view", cohort)],
            **exports(cohort, "h5ad", "zarr", "csv"),
        },
    }


@click.command(help=__doc__)
@click.argument("fields", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(resolve_path=True, path_type=Path))
@click.option("--only", default="", help="A pattern for the rows to time. Some build on those before them.")
def main(fields: Path, out: Path, only: str) -> None:
    if not (small := out / "small/slides/small").exists():
        mosaic(fields, out / "small.svs", 1)
        cost(run(out / "small.svs", out / "small", TYPED))
    sizes = []
    for times in (1, 10):
        if not (folder := out / f"{times}x").exists():
            for make in (make_slides, make_labelled, make_cohort):
                make(fields, folder, times)
            make_large(small, folder, times)
        shutil.rmtree(folder / "out", ignore_errors=True)
        shutil.copytree(folder / "cohort", folder / "out/cohort")
        sizes.append(work(folder, folder / "out"))
    click.echo("| Work | CPU s | MB | CPU s at ten times | MB |\n" + "| --- " * 5 + "|")
    for size, commands in sizes[0].items():
        click.echo(f"| **{size}** | | | | |")
        for what in filter(re.compile(only).search, commands):
            click.echo(f"| {what} | {cost(commands[what])} | {cost(sizes[1][size][what])} |")


if __name__ == "__main__":
    main()
