"""A first look at a slide: its overview, the colour of its glass, and the map of what is on it."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.errors import SlideError
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.slides.slide import Slide
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.colours import DETAIL_PER_SQUARE, DETAIL_UM, summarise
from nucleiflow.tissue.glass import estimate_glass
from nucleiflow.tissue.mask import REACH_SQUARES, classify, is_bare_glass
from nucleiflow.tissue.squares import GREY_TEXTURE, SQUARE_UM, TISSUE, area_by_value, has, squares_under
from nucleiflow.tissue.staining import is_dark_field

FIELD_PX = 2048 * 2048  # an image up to this size shows its glass only in the gaps between cells
CLASSIFIED_SQUARES, CLOSE_SQUARES = 512, 64  # the sides of blocks

_USE_HE = "Use a colour bright-field scan of an H&E slide."


class Survey(NamedTuple):
    overview: np.ndarray  # RGB, one pixel for each square
    glass: Glass
    squares: np.ndarray


def survey(slide: Slide, settings: SlideSettings, threads: int = 1) -> Survey:
    """Also tells the slide the colour of its glass. Refuses fluorescence and greyscale."""
    whole = Box(0, 0, *slide.grid.shape)
    frame = squares_under(whole)
    overview = np.empty((*frame.shape, 3), np.uint8)
    roughness, squares = np.zeros(frame.shape, np.uint8), np.zeros(frame.shape, np.uint8)

    def glance(block: Box) -> None:
        overview[block.slices] = slide.read_reduced(block, SQUARE_UM)

    def look_closely(block: Box) -> None:
        detail = slide.read_reduced(scaled(block, DETAIL_PER_SQUARE), DETAIL_UM)
        overview[block.slices], roughness[block.slices] = summarise(detail)

    def map_block(block: Box) -> None:
        context = block.grown(REACH_SQUARES).clipped(frame.shape)
        found = classify(overview[context.slices], roughness[context.slices], glass, settings)
        squares[block.slices] = found[within(block, context)]

    def not_bare(candidates: list[Box]) -> list[Box]:
        return [block for block in candidates if not is_bare_glass(overview[block.slices], glass, settings)]

    has_small_level = slide.level_for(SQUARE_UM) != slide.level_for(DETAIL_UM)
    with ThreadPoolExecutor(threads) as pool:
        list(
            pool.map(
                glance if has_small_level else look_closely, blocks(frame, *slide.block_shape(SQUARE_UM))
            )
        )
        if is_dark_field(overview):
            raise SlideError(f"{slide.path.name}: the image is dark, as fluorescence is. {_USE_HE}")
        glass = estimate_glass(
            slide.read_analysis(whole) if whole.bottom * whole.right <= FIELD_PX else overview
        )
        slide.set_glass(glass)
        occupied = not_bare(blocks(frame, CLASSIFIED_SQUARES))
        if has_small_level:
            list(
                pool.map(
                    look_closely,
                    [part for block in occupied for part in not_bare(blocks(block, CLOSE_SQUARES))],
                )
            )
        list(pool.map(map_block, occupied))

    areas = area_by_value(squares, slide.grid)
    if areas[has(GREY_TEXTURE)].sum() > areas[has(TISSUE)].sum():
        raise SlideError(f"{slide.path.name}: the image is greyscale, though saved as RGB. {_USE_HE}")
    return Survey(overview, glass, squares)
