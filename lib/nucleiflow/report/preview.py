"""The picture that `nucleiflow tissue train` draws: each training slide beside its classes."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.tissue.classes.palette import class_colours
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.training import ClassExample, Trained

_MAX_SLIDES = 4
_MAX_SIDE_SQUARES = 256  # about 2 mm
_PANEL_PX, _GAP_PX, _KEY_ROW_PX, _KEYS_PER_ROW = 800, 10, 30, 4


def draw_preview(trained: Trained, tissue: dict[Picture, np.ndarray]) -> Image.Image:
    """A key to the classes, then up to four slides beside their tinted copies.

    Args:
        trained: The model, and the examples that it was fitted to.
        tissue: Each slide's mask of squares. As in a run, only those are classified.
    """
    pictures = list(dict.fromkeys(example.picture for example in trained.examples))[:_MAX_SLIDES]
    pairs = [_panels(trained, picture, tissue[picture]) for picture in pictures]
    names = trained.model.mapped_classes
    top = _GAP_PX + _KEY_ROW_PX * -(-len(names) // _KEYS_PER_ROW)
    width = 2 * max(plain.width for plain, _ in pairs) + _GAP_PX
    sheet = Image.new("RGB", (width, top + sum(plain.height + _GAP_PX for plain, _ in pairs)), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (name, colour) in enumerate(zip(names, class_colours(names), strict=True)):
        row, column = divmod(index, _KEYS_PER_ROW)
        x, y = _GAP_PX + column * width // _KEYS_PER_ROW, _GAP_PX + row * _KEY_ROW_PX
        pen.rectangle((x, y, x + 18, y + 18), colour)
        pen.text((x + 26, y - 2), name, "black", ImageFont.load_default(18))
    for plain, tinted in pairs:
        sheet.paste(plain, (0, top))
        sheet.paste(tinted, (plain.width + _GAP_PX, top))
        top += plain.height + _GAP_PX
    return sheet


def _panels(trained: Trained, picture: Picture, tissue: np.ndarray) -> tuple[Image.Image, Image.Image]:
    """The tissue with its points, and the same tinted by class."""
    examples = [example for example in trained.examples if example.picture is picture]
    view = _view(examples)
    zoom = _PANEL_PX // max(view.shape)
    rgb, codes = np.empty((*scaled(view, zoom).shape, 3), np.uint8), np.empty(view.shape, np.uint8)
    for block in blocks(view, 128):
        codes[within(block, view)] = picture.classify(block, trained.model, lambda box: tissue[box.slices])
        zoomed = scaled(block, zoom)
        small = cv2.resize(picture.pixels(block), zoomed.shape[::-1], interpolation=cv2.INTER_AREA)
        rgb[within(zoomed, scaled(view, zoom))] = small
    plain = Image.fromarray(rgb)
    palette = class_colours(trained.model.mapped_classes)
    colours = Image.fromarray(
        np.array([(0, 0, 0), *palette], np.uint8)[codes].repeat(zoom, 0).repeat(zoom, 1)
    )
    opacity = np.where(codes, 140, 0).astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
    tinted = Image.composite(colours, plain.convert("L").convert("RGB"), Image.fromarray(opacity))
    for example in examples:
        centre = (example.square.left - view.left + 0.5) * zoom, (example.square.top - view.top + 0.5) * zoom
        colour = palette[trained.model.classes.index(example.class_name)]
        ImageDraw.Draw(plain).circle(centre, 7, colour, "black", 2)
    return plain, tinted


def _view(examples: list[ClassExample]) -> Box:
    """The whole of a small slide. Of a large one, the part around the point that has most others near."""
    squares, shape = (
        np.array([example.square[:2] for example in examples]),
        np.array(examples[0].picture.shape),
    )
    near = np.abs(squares[:, None] - squares).max(2) < _MAX_SIDE_SQUARES // 2
    middle = squares[near[near.sum(1).argmax()]].mean(0).astype(int)
    top, left = (middle - _MAX_SIDE_SQUARES // 2).clip(0, np.maximum(shape - _MAX_SIDE_SQUARES, 0)).tolist()
    return Box(top, left, top + _MAX_SIDE_SQUARES, left + _MAX_SIDE_SQUARES).clipped(
        examples[0].picture.shape
    )
