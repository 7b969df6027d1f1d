"""Times inspecting and tiling a slide, beside OpenSlide reading the same level-0 pixels.

python benchmarks/reading.py SLIDE [--mpp X]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openslide

from nucleiflow.core.boxes import scaled
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.tile import tile
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def read_with_openslide(path: Path, inspection: Inspection) -> None:
    with openslide.OpenSlide(path) as slide:
        for core in inspection.tiles(512):
            box = scaled(core, inspection.grid.step_y, inspection.grid.step_x)
            np.asarray(slide.read_region((box.left, box.top), 0, box.shape[::-1]))


def time_steps(path: Path, mpp: float | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        job = SlideJob("slide", path, Settings(mpp=mpp), stage_folders(root), root / "scratch")
        seconds = {
            "inspect": cpu_seconds(lambda: inspect(job)),
            "tile": cpu_seconds(lambda: tile(job)),
            "OpenSlide": cpu_seconds(lambda: read_with_openslide(path, Inspection.load(job))),
        }
        return {step: value / Inspection.load(job).summary["tissue_mm2"] for step, value in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--mpp", type=float)
    arguments = parser.parse_args()
    time_steps(arguments.slide, arguments.mpp)  # loads the kernels
    costs = time_steps(arguments.slide, arguments.mpp)
    for step, cost in costs.items():
        print(f"{step:10} {cost:.3f} CPU s/mm2  {cost / costs['OpenSlide']:.2f} x OpenSlide")


if __name__ == "__main__":
    main()
