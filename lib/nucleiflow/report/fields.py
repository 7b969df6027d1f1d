"""The sample fields of a slide's page: the scanner's pixels, their outlines, and what was left out."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow.parquet as pq
import shapely

from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import Box, Grid
from nucleiflow.report import pictures
from nucleiflow.report.field_choice import FIELD_UM, Tissue, choose_fields
from nucleiflow.report.misses import Spots, count_misses, find_spots
from nucleiflow.report.outline_classes import OutlineClass, class_numbers
from nucleiflow.report.scan import TableScan, nuclei_in
from nucleiflow.slides.slide import Slide
from nucleiflow.stain.density import Glass
from nucleiflow.stores.inspection import Inspection, Overview

_MAX_FIELD_PX = 768
_OUTLINE_REACH_UM = 10
_STRIPE_PX, _STRIPE_COLOURS = 4, [(50, 50, 60), (210, 210, 215)]
_STAINED_BRIGHTNESS = 0.94  # of the glass


class SampleField(NamedTuple):
    """A part of the slide at high power. Pictures are data URIs."""

    title: str
    box: Box  # of level 0
    centre_um: tuple[int, int]  # x and y
    picture: str
    outlines: list[tuple[OutlineClass, str]]  # SVG paths, in level-0 pixels
    shade: str | None  # over tissue that was not analysed
    regions: list[str]  # those that its nuclei are in
    scale: pictures.ScaleBar


class _Contents(NamedTuple):
    """What there is in a candidate field."""

    box: Box  # of level 0
    rgb: np.ndarray
    analysed: np.ndarray  # on the analysis grid
    nuclei: dict[str, np.ndarray]

    @property
    def analysis_rgb(self) -> np.ndarray:
        return cv2.resize(self.rgb, self.analysed.shape[::-1], interpolation=cv2.INTER_AREA)


def sample_fields(
    slide: Slide,
    table: pq.ParquetFile,
    found: TableScan,
    inspection: Inspection,
    overview: Overview,
    classes: Sequence[OutlineClass],
) -> list[SampleField]:
    """The fields that `choose_fields` picks.

    Args:
        slide: Gives the pixels.
        table: Its nuclei.parquet, which gives the outlines.
        found: What `scan` gathered from that table.
        inspection, overview: The slide's.
        classes: Those that the outlines are drawn in.
    """
    grid, shape = slide.grid, found.sharp.sums.shape
    columns = ["region", *(name for one in classes for name in one.columns)]

    @cache
    def read(candidate: int) -> _Contents:
        box = _box_of(candidate // shape[1], candidate % shape[1], grid)
        rgb = pictures.shrunk(slide.read(box), _MAX_FIELD_PX / max(box.shape))
        bounds_um = np.multiply(box, (grid.mpp_y, grid.mpp_x) * 2)
        return _Contents(
            box,
            inspection.surroundings.blanked(rgb, bounds_um, inspection.glass),
            inspection.analysed(scaled(box, 1 / grid.step_y, 1 / grid.step_x)),
            nuclei_in(table, box.grown(round(_OUTLINE_REACH_UM / grid.mpp_x)), columns),
        )

    tissue = Tissue.of(overview, inspection.glass, shape)
    chosen = choose_fields(found, tissue, lambda some: count_misses(_spots(read(one)) for one in some))
    return [_field(title, read(candidate), classes, inspection) for title, candidate in chosen]


def _box_of(row: int, column: int, grid: Grid) -> Box:
    """A candidate that the slide's edge cuts is moved inside it."""
    height, width = FIELD_UM / grid.mpp_y, FIELD_UM / grid.mpp_x
    top = int(max(min(row * height, grid.height_px - height), 0))
    left = int(max(min(column * width, grid.width_px - width), 0))
    return Box(top, left, top + round(height), left + round(width)).clipped((grid.height_px, grid.width_px))


def _spots(field: _Contents) -> Spots:
    corner, zoom = (field.box.left, field.box.top), np.divide(field.analysed.shape, field.box.shape)[::-1]
    outlines = shapely.transform(field.nuclei["outline"], lambda points: (points - corner) * zoom)
    return find_spots(field.analysis_rgb, field.analysed, outlines)


def _shade(field: _Contents, glass: Glass) -> str | None:
    is_stained = (cv2.blur(field.analysis_rgb, (9, 9)) < np.multiply(glass, _STAINED_BRIGHTNESS)).any(2)
    left_out = is_stained & ~field.analysed
    stripes = 1 + np.indices(left_out.shape).sum(0) // _STRIPE_PX % 2
    return pictures.overlay(stripes * left_out, _STRIPE_COLOURS, 0.5) if left_out.any() else None


def _field(
    title: str, field: _Contents, classes: Sequence[OutlineClass], inspection: Inspection
) -> SampleField:
    grid = inspection.grid
    box, outlines, numbers = field.box, field.nuclei["outline"], class_numbers(classes, field.nuclei)
    is_shown = shapely.intersects(outlines, shapely.box(box.left, box.top, box.right, box.bottom))
    return SampleField(
        title,
        box,
        (round((box.left + box.right) / 2 * grid.mpp_x), round((box.top + box.bottom) / 2 * grid.mpp_y)),
        pictures.photograph(field.rgb),
        [(one, pictures.svg_path(outlines[numbers == i], 0.75)) for i, one in enumerate(classes)],
        _shade(field, inspection.glass),
        sorted(filter(None, set(field.nuclei["region"][is_shown]))),
        pictures.ScaleBar.across(box.shape[1] * grid.mpp_x),
    )
