"""Writes a 40x pyramidal slide of any size from labelled H&E fields, with its true nuclei.

    python benchmarks/make_slide.py monuseg-train OUT.svs --tissue-mm2 16

The folder is one that `nucleiflow evaluate` takes, with outlines or points. Its 40x fields are cut to one
size and laid out in a disc, so the staining changes from each to the next. OpenSlide reads OUT.svs as an
Aperio slide, and OUT.truth.csv holds the centre of each labelled nucleus in level-0 pixels.
"""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from skimage.measure import regionprops_table

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.evaluation.labelled_set import read_set

TILE_PX, MPP, GLASS, QUALITY = 256, 0.25, 243, 80
LEVEL_STEPS = 1, 4, 20
NO_FIELD = -1


class Field(NamedTuple):
    rgb: np.ndarray
    centroids_px: np.ndarray  # (nuclei, 2): y and x


def load_fields(folder: Path, name_start: str) -> list[Field]:
    """The 40x fields in the index of `folder` whose names begin with `name_start`."""
    labelled, fields = read_set(folder, other_splits=()), []
    for field in labelled.fields:
        if field.mpp < 0.3 and field.image.name.startswith(name_start):
            rgb, scale = field.read_image(), field.mpp / MPP
            if field.labels:
                table = regionprops_table(field.read()[1], properties=["centroid"])
                centroids = np.column_stack(list(table.values())) + 0.5
            else:
                centroids = labelled.points[field.image].places_px(rgb.shape)[:, ::-1]
            resized = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            fields.append(Field(resized, scale * centroids))
    if not fields:
        raise click.ClickException(f"{folder / 'index.csv'} lists no such field at 40x.")
    side_px = min(min(one.rgb.shape[:2]) for one in fields) // LEVEL_STEPS[-1] * LEVEL_STEPS[-1]
    return [
        Field(rgb[:side_px, :side_px], centroids[(centroids < side_px).all(1)]) for rgb, centroids in fields
    ]


def lay_out(fields: list[Field], tissue_mm2: float, glass_share: float, seed: int) -> np.ndarray:
    """Which field lies at each place of a square slide, or NO_FIELD."""
    places = round(tissue_mm2 / (len(fields[0].rgb) * MPP / 1000) ** 2)
    across = math.ceil(math.sqrt(places / (1 - glass_share)))
    from_centre = np.hypot(*(np.indices((across, across)) - (across - 1) / 2))
    layout = np.full((across, across), NO_FIELD)
    disc = np.argsort(from_centre, axis=None, kind="stable")[:places]
    layout.flat[disc] = np.random.default_rng(seed).permutation(places) % len(fields)
    return layout


def jpeg_tiles(fields: list[Field], layout: np.ndarray, step: int) -> Iterator[bytes]:
    """The tiles of the level that is reduced by `step`. Fields are mirrored, so that equal ones join."""
    size = len(fields[0].rgb) // step
    reduced = [one.rgb.reshape(size, step, size, step, 3).mean((1, 3)).round() for one in fields]
    glass = np.full((TILE_PX, TILE_PX, 3), GLASS, np.uint8)
    bare, side = imagecodecs.jpeg8_encode(glass, level=QUALITY), len(layout) * size
    for top, left in product(range(0, side, TILE_PX), repeat=2):
        tile, rgb = Box(top, left, top + TILE_PX, left + TILE_PX), glass
        for part in blocks(tile.clipped((side, side)), size):
            y, x = part.top // size, part.left // size
            if layout[y, x] != NO_FIELD:
                mirrored, rgb = reduced[layout[y, x]][:: (-1) ** y, :: (-1) ** x], rgb.copy()
                rgb[within(part, tile)] = mirrored[within(part, scaled(Box(y, x, y + 1, x + 1), size))]
        yield bytes(bare if rgb is glass else imagecodecs.jpeg8_encode(rgb, level=QUALITY))


def true_nuclei(fields: list[Field], layout: np.ndarray) -> pd.DataFrame:
    """The centroids of the labelled nuclei on level 0."""
    nuclei, side_px = [], len(fields[0].rgb)
    for place in np.argwhere(layout != NO_FIELD):
        centroids = fields[layout[tuple(place)]].centroids_px
        nuclei.append(np.where(place % 2, side_px - centroids, centroids) + place * side_px)
    return pd.DataFrame(np.concatenate(nuclei)[:, ::-1], columns=["x_px", "y_px"])


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=Path)
@click.option("--tissue-mm2", type=click.FloatRange(0.1), required=True)
@click.option("--glass", type=click.FloatRange(0, 1, max_open=True), default=0.5, help="Its share.")
@click.option("--only", default="", help="The start of one field's name, for a slide of one stain.")
@click.option("--seed", default=0)
def main(folder: Path, out: Path, tissue_mm2: float, glass: float, only: str, seed: int) -> None:
    fields = load_fields(folder, only)
    layout = lay_out(fields, tissue_mm2, glass, seed)
    side = len(layout) * len(fields[0].rgb)
    with tifffile.TiffWriter(out, bigtiff=True) as tiff:
        for step in LEVEL_STEPS:
            tiff.write(
                jpeg_tiles(fields, layout, step),
                shape=(side // step, side // step, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression="jpeg",
                description=f"Aperio Image Library\n{side}x{side} JPEG|AppMag = 40|MPP = {MPP}",
                metadata=None,
            )
    truth = true_nuclei(fields, layout)
    truth.to_csv(out.with_suffix(".truth.csv"), index=False, float_format="%.1f")
    print(f"{out}: {side} x {side} px, {len(truth)} nuclei")


if __name__ == "__main__":
    main()
