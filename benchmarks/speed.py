"""Times a whole `nucleiflow run` beside a baseline command, and splits it by stage.

    python benchmarks/speed.py SLIDE [--baseline "python baseline.py {slide} {out}"] [--set K=V]...

Run it once on any slide beforehand, so that the kernels are cached. A stage's floor is the part of it that
is spent in libraries or on disk whatever nucleiflow does, measured here on a sample of the same slide.
"""

import json
import os
import shlex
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

LIBRARIES = (
    "snakemake.cli, numba, zarr, pyarrow.parquet, cv2, dask.threaded, openslide, tifffile, shapely, jinja2"
)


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


@click.command(help=__doc__)
@click.argument("slide", type=Path)
@click.option("--baseline", help="A command, with {slide} and {out}.")
@click.option("--cores", default=1)
@click.option("--set", "overrides", multiple=True)
def main(slide: Path, baseline: str | None, cores: int, overrides: tuple[str, ...]) -> None:
    with TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        options = ["--cores", str(cores), *(f"--set={one}" for one in overrides)]
        ours = cost_of([sys.executable, "-m", "nucleiflow", "run", slide, "--out", out, *options])
        (results,) = out.glob("slides/*")
        record = json.loads((results / "provenance.json").read_bytes())
        summary, area_mm2 = record["summary"], record["summary"]["tissue_mm2"]
        stages = {stage: timing["cpu_s"] for stage, timing in record["timings"].items()}
        stages["start-up and cohort"] = ours.cpu_s - sum(stages.values())
        floors = {
            "tile": decoding_floor_s(slide, area_mm2 * 1e6 / summary["mpp"] ** 2),
            "segment": network_floor_s(area_mm2) if record["settings"]["method"] == "hybrid" else None,
            "merge": writing_floor_s(results),
            "start-up and cohort": cost_of([sys.executable, "-c", f"import {LIBRARIES}"]).cpu_s,
        }
        print(f"{slide.name}: {area_mm2:.1f} mm2, {summary['nuclei']:,} nuclei, cores: {cores}")
        print(f"{'stage':<20}{'CPU s':>8}{'s/mm2':>8}{'floor':>8}")
        for stage, seconds in (stages | {"all": ours.cpu_s}).items():
            floor = f"{floor_s / area_mm2:.3f}" if (floor_s := floors.get(stage)) else ""
            print(f"{stage:<20}{seconds:8.1f}{seconds / area_mm2:8.3f}{floor:>8}")
        print(f"wall time {ours.wall_s:.1f} s, largest process {ours.largest_mb:.0f} MB")
        if baseline:
            theirs = cost_of(
                [word.format(slide=slide, out=out / "theirs.csv") for word in shlex.split(baseline)]
            )
            print(f"baseline {theirs.cpu_s:.1f} CPU s, {theirs.cpu_s / ours.cpu_s:.1f} times ours")


if __name__ == "__main__":
    main()
