"""A box of a slide as a picture, with the outlines of its nuclei, a key to their classes and a scale bar."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pyarrow.dataset as ds
from PIL import Image, ImageDraw, ImageFont

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.export.classes import classes_of
from nucleiflow.export.selection import SavedNuclei, in_box
from nucleiflow.features.legend import CellType
from nucleiflow.report.pictures import ScaleBar
from nucleiflow.slides.slide import Slide

MIN_SIDE_PX, MAX_SIDE_PX = 400, 4096  # of the longer side
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # Pillow's own has no µ.
_UNTYPED = (0, 230, 90)
_REACH_UM = 100  # A nucleus whose centroid is outside the box may reach into it.
_SHIFT = 4  # OpenCV takes this many bits of each coordinate as a fraction.


def write_overlay(path: Path, slide: Slide, box: Box, saved: SavedNuclei, where: ds.Expression) -> None:
    """Writes to `path` a PNG of a level-0 `box` of the `slide`, with the `saved` nuclei that pass `where`."""
    mpp, side_px = np.array([saved.about.mpp_x, saved.about.mpp_y]), max(box.shape)
    if side_px <= MAX_SIDE_PX:
        zoom = math.ceil(MIN_SIDE_PX / side_px)
        rgb = cv2.resize(slide.read(box), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        scale, corner = np.full(2, zoom), np.array([box.left, box.top]) * zoom
    else:
        pixel_um = (mpp * box.shape[::-1]).max() / MAX_SIDE_PX
        scale = mpp / pixel_um
        window = scaled(box, *scale[::-1])
        rgb, corner = np.empty((*window.shape, 3), np.uint8), np.array([window.left, window.top])
        for block in blocks(window, *slide.block_shape(pixel_um)):
            rgb[within(block, window)] = slide.read_reduced(block, pixel_um)

    around = box.grown(math.ceil(_REACH_UM / mpp.min()))
    pixel_um, drawn = mpp[0] / scale[0], dict[int, CellType]()
    for table, outlines in saved.read([], where & in_box(around.left, around.top, *around.shape[::-1])):
        points = np.rint((outlines.points * scale - corner - 0.5) * 2**_SHIFT).astype(np.int32)
        rings = np.split(points, outlines.ring_starts[1:-1])
        classes, numbers = classes_of(table, saved.legend)
        ring_numbers = numbers.repeat(np.diff(outlines.part_starts[outlines.starts]))
        for number in np.unique(numbers).tolist():
            own = [rings[index] for index in np.flatnonzero(ring_numbers == number)]
            colour = drawn.setdefault(number, classes[number]).colour if classes else _UNTYPED
            cv2.polylines(rgb, own, True, colour, 2 if pixel_um < 0.3 else 1, cv2.LINE_AA, _SHIFT)
    image = Image.fromarray(rgb)
    _annotate(image, pixel_um, [drawn[number] for number in sorted(drawn)])
    image.save(path, "png", dpi=tuple(25_400 * scale / mpp), compress_level=3)


def _annotate(image: Image.Image, pixel_um: float, legend: Sequence[CellType]) -> None:
    """Draws the scale bar at the bottom left, and the `legend` at the top left."""
    unit = max(max(image.size) // 45, 12)
    pen, font = ImageDraw.Draw(image), ImageFont.truetype(_FONT, unit)
    gap, bar = unit // 2, ScaleBar.across(image.width * pixel_um)
    length, bottom = round(bar.percent / 100 * image.width), image.height - unit
    width = max(length, pen.textlength(bar.label, font))
    pen.rectangle((gap, bottom - 2 * unit, unit + width + gap, bottom + gap), "white")
    pen.rectangle((unit, bottom - unit // 4, unit + length - 1, bottom), "black")
    pen.text((unit, bottom - gap), bar.label, "black", font, anchor="ls")
    if legend:
        width, step = max(pen.textlength(one.name, font) for one in legend), unit + gap // 2
        pen.rectangle((gap, gap, 3 * unit + width, unit + gap // 2 + len(legend) * step), "white")
        for row, one in enumerate(legend):
            top = unit + row * step
            pen.ellipse((unit, top, 2 * unit, top + unit), one.colour)
            pen.text((2 * unit + gap, top + gap), one.name, "black", font, anchor="lm")
