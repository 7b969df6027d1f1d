"""Times the workflow's own costs: many small fields, and a night in a large finished cohort.

Each figure stands beside the time of one field run alone, on the same machine.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from PIL import Image

from nucleiflow.cohort.records.provenance import PROVENANCE, seal_of
from nucleiflow.core.checksums import file_sha256
from nucleiflow.demo import draw_field

MPP = 0.25
DISTINCT_FIELDS = 10


def timed_run(label: str, slides: Path, out: Path, cores: int, per: int = 1) -> None:
    command = [
        sys.executable,
        "-m",
        "nucleiflow",
        "run",
        slides,
        "--out",
        out,
        "--mpp",
        MPP,
        "--cores",
        cores,
    ]
    wall_s, cpu_s = time.monotonic(), children_cpu_s()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    wall_s, cpu_s = time.monotonic() - wall_s, children_cpu_s() - cpu_s
    click.echo(f"{label:60}{wall_s / per:8.2f} wall s{cpu_s / per:8.2f} CPU s")


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def put_field(path: Path, seed: int, side_px: int = 1000) -> None:
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(draw_field(shape=(side_px, side_px), mpp=MPP, seed=seed)[0]).save(path, compress_level=1)


def multiply(slides: Path, out: Path, count: int) -> None:
    """Makes a cohort of one finished slide into one of `count`, without analysing the copies."""
    (slide,) = slides.iterdir()
    results = out / "slides" / slide.stem
    provenance = json.loads((results / PROVENANCE).read_text())
    for index in range(1, count):
        copy = shutil.copyfile(slide, slide.with_stem(f"copy{index}"))
        with copy.open("ab") as file:  # Else all but one would be duplicates, which are not pooled.
            file.write(str(index).encode())
        copied = shutil.copytree(results, results.with_name(copy.stem), copy_function=os.link)
        provenance["slide"].update(
            name=copy.stem, identity=copy.name, path=str(copy), size=copy.stat().st_size
        )
        provenance["sha256"] = file_sha256(copy)
        provenance["seal"] = seal_of(provenance)
        (copied / PROVENANCE).unlink()
        (copied / PROVENANCE).write_text(json.dumps(provenance, indent=1))


@click.command(help=__doc__)
@click.option("--fields", default=500, show_default=True, help="Drawn fields of 1000 x 1000 pixels.")
@click.option("--finished", default=5000, show_default=True, help="Finished slides.")
@click.option("--cores", default=1, show_default=True)
def main(fields: int, finished: int, cores: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        put_field(root / "one" / "new.png", seed=0)
        put_field(root / "large" / "first.png", seed=1, side_px=300)
        timed_run("A first run, which compiles if it must", root / "large", root / "large-out", cores)
        timed_run("One field alone", root / "one", root / "one-out", cores)
        for index in range(fields):
            path = root / "fields" / f"{index}.png"
            if index < DISTINCT_FIELDS:
                put_field(path, seed=index)
            else:
                shutil.copyfile(path.with_stem(str(index % DISTINCT_FIELDS)), path)
        if fields:
            timed_run(f"Each of {fields} fields", root / "fields", root / "fields-out", cores, per=fields)
        if finished:
            slides, out = root / "large", root / "large-out"
            multiply(slides, out, finished)
            timed_run(f"{finished} finished slides, each checksummed as after a copy", slides, out, cores)
            timed_run(f"{finished} finished slides, nothing to do", slides, out, cores)
            shutil.copy(root / "one" / "new.png", slides)
            timed_run(f"{finished} finished slides and that one field", slides, out, cores)


if __name__ == "__main__":
    main()
