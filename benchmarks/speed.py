"""Times a whole `nucleiflow run`, splits it by stage, and compares it with other runs.

    python benchmarks/speed.py SLIDE [--baseline] [--release OLD/bin/nucleiflow] [--cores 2] [--set K=V]...

Run each release once on any slide beforehand, so that its kernels are cached. The runs take turns, and the
one with the least CPU time of each kind is reported. A stage's floor is the part of it that is spent in
libraries or on disk whatever nucleiflow does, measured here on a sample of the same slide.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np
import simplejpeg
import tifffile
from isal import isal_zlib

from nucleiflow.segmentation.members.network_file import open_network
from nucleiflow.settings import Settings

LIBRARIES = "snakemake.cli, numba, pyarrow.parquet, cv2, dask.threaded, openslide, tifffile, shapely, jinja2"
BASELINE = Path(__file__).with_name("baseline.py")
OURS = "this release"


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    largest_mb: float


def cost_of(command: list[Any]) -> Cost:
    """Of a command and every process under it."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"This failed: {shlex.join(map(str, command))}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024)


def cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def decoding_floor_s(slide: Path, pixels: float) -> float | None:
    """Decoding that many level-0 pixels, at the rate of the slide's middle JPEG tiles."""
    with tifffile.TiffFile(slide) as tiff:
        page = tiff.pages.first
        if page.compression != tifffile.COMPRESSION.JPEG or page.jpegtables:
            return None
        sizes = np.array(page.databytecounts)
        busy = np.flatnonzero(sizes > sizes.mean())
        chosen = busy[:: len(busy) // 300 + 1]
        tiles = [
            data
            for data, _ in tiff.filehandle.read_segments(
                np.array(page.dataoffsets)[chosen].tolist(), sizes[chosen].tolist()
            )
        ]
    seconds = cpu_s(lambda: [simplejpeg.decode_jpeg(tile).size for tile in tiles])
    return seconds * pixels / (len(tiles) * page.tilewidth * page.tilelength)


def network_floor_s(tissue_mm2: float) -> float:
    """The network on the tissue alone, with no halo."""
    session = open_network(Settings().segmentation).session
    square_mm = {session.get_inputs()[0].name: np.zeros((1, 2000, 2000, 3), np.uint8)}
    return tissue_mm2 * min(cpu_s(lambda: session.run(None, square_mm)) for _ in range(3))


def writing_floor_s(results: Path) -> float:
    """Compressing the GeoJSON's text, and copying every output once."""
    with (results / "nuclei.geojson.gz").open("rb") as file:
        packed = file.read(10**7)
    text = zlib.decompressobj(31).decompress(packed)
    share = len(packed) / (results / "nuclei.geojson.gz").stat().st_size
    copying = cost_of(["cp", "-r", results, results.with_name("copy")]).cpu_s
    return cpu_s(lambda: isal_zlib.compress(text, 1)) / share + copying


def print_stages(slide: Path, out: Path, cost: Cost) -> None:
    """Those of the run that wrote `out`, at that `cost`."""
    (results,) = out.glob("slides/*")
    record = json.loads((results / "provenance.json").read_bytes())
    summary, area_mm2 = record["summary"], record["summary"]["tissue_mm2"]
    stages = {stage: timing["cpu_s"] for stage, timing in record["timings"].items()}
    stages["start-up and cohort"] = cost.cpu_s - sum(stages.values())
    floors = {
        "tile": decoding_floor_s(slide, area_mm2 * 1e6 / summary["mpp"] ** 2),
        "segment": network_floor_s(area_mm2) if record["settings"]["method"] == "hybrid" else None,
        "merge": writing_floor_s(results),
        "start-up and cohort": cost_of([sys.executable, "-c", f"import {LIBRARIES}"]).cpu_s,
    }
    print(f"{slide.name}: {area_mm2:.1f} mm2, {summary['nuclei']:,} nuclei")
    print(f"{'stage':<20}{'CPU s':>8}{'s/mm2':>8}{'floor':>8}")
    for stage, seconds in (stages | {"all": cost.cpu_s}).items():
        floor = f"{floor_s / area_mm2:.3f}" if (floor_s := floors.get(stage)) else ""
        print(f"{stage:<20}{seconds:8.1f}{seconds / area_mm2:8.3f}{floor:>8}")


def print_comparison(costs: dict[str, Cost]) -> None:
    """Each run's cost, also as a multiple of that of this release on one core."""
    print(f"\n{'run':<20}{'CPU s':>8}{'ratio':>8}{'wall s':>8}{'ratio':>8}{'MB':>8}")
    for name, (cpu, wall, largest_mb) in costs.items():
        cpu_ratio, wall_ratio = cpu / costs[OURS].cpu_s, wall / costs[OURS].wall_s
        print(f"{name:<20}{cpu:8.1f}{cpu_ratio:8.3f}{wall:8.1f}{wall_ratio:8.3f}{largest_mb:8.0f}")


@click.command(help=__doc__)
@click.argument("slide", type=click.Path(exists=True, path_type=Path))
@click.option("--baseline", is_flag=True, help="Also run baseline.py.")
@click.option("--release", type=click.Path(exists=True), help="Also run this `nucleiflow` command.")
@click.option("--cores", type=click.IntRange(2), help="Also run on this many cores. The others have one.")
@click.option("--repeats", type=click.IntRange(1), default=1)
@click.option("--set", "overrides", multiple=True)
def main(
    slide: Path,
    baseline: bool,
    release: str | None,
    cores: int | None,
    repeats: int,
    overrides: tuple[str, ...],
) -> None:
    with TemporaryDirectory() as scratch:
        out, kept = Path(scratch) / "out", Path(scratch) / "kept"
        ours = [sys.executable, "-m", "nucleiflow"]
        run = ["run", slide, "--out", out, *(f"--set={one}" for one in overrides), "--cores"]
        commands = {OURS: [*ours, *run, "1"]}
        if cores:
            commands[f"on {cores} cores"] = [*ours, *run, str(cores)]
        if release:
            commands["the other release"] = [release, *run, "1"]
        if baseline:
            commands["the baseline"] = [sys.executable, BASELINE, slide, out / "nuclei.csv"]
        costs: dict[str, Cost] = {}
        for name, command in [*commands.items()] * repeats:
            out.mkdir()
            cost = cost_of(command)
            costs[name] = min(cost, costs.get(name, cost))
            if name == OURS and cost is costs[name]:
                shutil.rmtree(kept, ignore_errors=True)
                out.rename(kept)
            shutil.rmtree(out, ignore_errors=True)
        print_stages(slide, kept, costs[OURS])
        print_comparison(costs)


if __name__ == "__main__":
    main()
