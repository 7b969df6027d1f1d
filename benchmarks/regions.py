"""How the time to read and use annotations grows with regions and holes: `python benchmarks/regions.py`."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
import shapely
from PIL import Image

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box, Grid
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.slides.annotations import read_drawing
from nucleiflow.tissue.regions import RegionMap

PITCH_PX = 40


def mask(path: Path, side: int, hole_value: int) -> Path:
    cell = np.pad(np.full((2, 2), hole_value, np.uint8), 1, constant_values=1)
    Image.fromarray(np.tile(cell, (side, side))).save(path / "mask.png")
    return path / "mask.png"


def discs(side: int, radius_px: float) -> np.ndarray:
    centres = (np.indices((side, side)).reshape(2, -1).T + 0.5) * PITCH_PX
    return shapely.buffer(shapely.points(centres), radius_px, quad_segs=3)


def imagescope(path: Path, positive: Any, negative: Any) -> Path:
    regions = "".join(
        f'<Region Type="0" NegativeROA="{is_negative}">'
        + "".join(f'<Vertex X="{x:.1f}" Y="{y:.1f}"/>' for x, y in shapely.get_coordinates(shape))
        + "</Region>"
        for is_negative, shapes in enumerate((positive, negative))
        for shape in shapes
    )
    (path / "a.xml").write_text(f"<Annotations><Annotation>{regions}</Annotation></Annotations>")
    return path / "a.xml"


def geojson(path: Path, side: int) -> Path:
    sieve = shapely.Polygon(whole(side).exterior, [disc.exterior for disc in discs(side, 8)])
    (path / "a.json").write_text(json.dumps([one.__geo_interface__ for one in (sieve, *discs(side, 12))]))
    return path / "a.json"


def whole(side: int) -> shapely.Polygon:
    return shapely.box(0, 0, side * PITCH_PX, side * PITCH_PX)


CASES: dict[str, Callable[[Path, int], Path]] = {
    "A mask with holes": lambda path, side: mask(path, side, 0),
    "A mask whose holes are a second class": lambda path, side: mask(path, side, 2),
    "ImageScope: one region with holes": lambda path, side: imagescope(path, [whole(side)], discs(side, 8)),
    "ImageScope: regions with a hole each": lambda path, side: imagescope(
        path, discs(side, 15), discs(side, 8)
    ),
    "GeoJSON: a region over each hole of another": geojson,
}


def cpu_s(path: Path, side_px: int) -> float:
    """To read the file, paint every region, and look up a point in each cell."""
    grid = Grid(side_px, side_px, 0.5, 0.5)
    slide: Any = SimpleNamespace(grid=grid, origin_px=(0, 0), source=SimpleNamespace(bounds=None))
    start = time.process_time()
    region_map = RegionMap(read_drawing(path, slide).annotations, SlideSettings(), grid)
    for window in blocks(Box(0, 0, *grid.shape), 2048):
        region_map.allowed(window)
        for index, part in region_map.near(window):
            region_map.owned_by(index, part)
    region_map.ids_at(*np.random.default_rng(0).uniform(0, side_px, (2, (side_px // PITCH_PX) ** 2)))
    return time.process_time() - start


@click.command(help=__doc__)
@click.option("--side", "sides", multiple=True, default=(50, 100, 200), help="Of the square of shapes.")
def main(sides: tuple[int, ...]) -> None:
    click.echo(f"| CPU s | {' | '.join(f'{side**2:,}' for side in sides)} |")
    with tempfile.TemporaryDirectory() as folder:
        for name, write in CASES.items():
            times = [cpu_s(write(Path(folder), side), side * PITCH_PX) for side in (2, *sides)]
            click.echo(f"| {name} | {' | '.join(f'{seconds:.1f}' for seconds in times[1:])} |")


if __name__ == "__main__":
    main()
