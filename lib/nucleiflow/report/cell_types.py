"""The cell types on a slide's page: a map and a gallery for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import shapely

from nucleiflow.core.grid import Box
from nucleiflow.features.catalogue import FLAGS
from nucleiflow.features.legend import CellType
from nucleiflow.report import maps, pictures
from nucleiflow.report.gallery import Portrait, portrait
from nucleiflow.report.scan import Tally, outlines_at, read_group
from nucleiflow.slides.slide import Slide
from nucleiflow.tissue.squares import block_counts

GALLERY_NUCLEI = 24
_MAP_PX = 400
_PORTRAIT_UM, _MARGIN_UM = 18, 2

_DRAW = np.dtype([("lot", float), ("confidence", float), ("id", int), ("group", int), ("row", int)])


class TypePanel(NamedTuple):
    """What the page shows of one type. The gallery has each nucleus's confidence, the highest first."""

    cell_type: CellType
    density: maps.DensityMap
    gallery: list[Portrait]
    confidences: list[float]


def type_panels(
    slide: Slide, table: pq.ParquetFile, legend: Sequence[CellType], analysed: np.ndarray, um_per_px: float
) -> list[TypePanel]:
    """Reads the nuclei once, in memory that does not grow with them.

    Args:
        slide: Gives the pixels.
        table: Its nuclei.parquet.
        legend: The types in that table.
        analysed: The overview's mask.
        um_per_px: The size of its pixels.
    """
    if not (legend and table.metadata.num_rows and analysed.any()):
        return []
    step = -(-max(analysed.shape) // _MAP_PX)
    coverage = block_counts(analysed, step) / step**2
    tallies = [Tally(slide.grid, step * um_per_px) for _ in legend]
    draws = _count_and_draw(table, legend, tallies)
    drawn = np.concatenate(draws)
    outlines: dict[int, shapely.Geometry] = {}
    for group in np.unique(drawn["group"]).tolist():
        own = drawn[drawn["group"] == group]
        outlines.update(zip(own["id"].tolist(), outlines_at(table, group, own["row"]), strict=True))
    return [
        TypePanel(
            cell_type,
            maps.density_map(tally, coverage, tally.side_um),
            [_portrait(slide, nucleus_id, outlines[nucleus_id]) for nucleus_id in own["id"].tolist()],
            own["confidence"].tolist(),
        )
        for cell_type, tally, own in zip(legend, tallies, draws, strict=True)
    ]


def _count_and_draw(
    table: pq.ParquetFile, legend: Sequence[CellType], tallies: list[Tally]
) -> list[np.ndarray]:
    """Fills each type's tally, and draws its unflagged nuclei by lot, since the surest would flatter it."""
    random, draws = np.random.default_rng(0), [np.empty(0, _DRAW) for _ in legend]
    for group in range(table.num_row_groups):
        columns = read_group(
            table, group, ["nucleus_id", "x_px", "y_px", "cell_type", "cell_type_confidence", *FLAGS]
        )
        lots = np.empty(len(columns["x_px"]), _DRAW)
        lots["lot"], lots["group"], lots["row"] = random.random(len(lots)), group, np.arange(len(lots))
        lots["id"], lots["confidence"] = columns["nucleus_id"], columns["cell_type_confidence"]
        is_unflagged = ~np.any([columns[flag] for flag in FLAGS], 0)
        for index, cell_type in enumerate(legend):
            is_own = columns["cell_type"] == cell_type.name
            tallies[index].add(columns["x_px"][is_own], columns["y_px"][is_own])
            rivals = np.concatenate([draws[index], lots[is_own & is_unflagged]])
            draws[index] = rivals[rivals["lot"].argsort()[:GALLERY_NUCLEI]]
    return [own[np.argsort(-own["confidence"], kind="stable")] for own in draws]


def _portrait(slide: Slide, nucleus_id: int, outline: shapely.Geometry) -> Portrait:
    """Most nuclei get a square of one size, so that their sizes can be compared at a glance."""
    grid, (left, top, right, bottom) = slide.grid, outline.bounds
    half = max(_PORTRAIT_UM / 2 / grid.mpp_x, max(right - left, bottom - top) / 2 + _MARGIN_UM / grid.mpp_x)
    y, x = round((top + bottom) / 2), round((left + right) / 2)
    box = Box(y, x, y, x).grown(round(half)).clipped((grid.height_px, grid.width_px))
    path = pictures.svg_path([shapely.transform(outline, lambda points: points - (box.left, box.top))], 0.25)
    return portrait(nucleus_id, slide.read(box), path, grid.mpp_x)
