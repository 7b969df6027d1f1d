"""A first look at a slide: the colour of its glass, the map of what is on it, and a sample of its tissue."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.errors import SlideError
from nucleiflow.settings import Settings
from nucleiflow.slides.slide import Slide
from nucleiflow.stain.density import Glass
from nucleiflow.stain_types import HE, STAIN_TYPES, Samples, StainType, recognise_stain
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.colours import DETAIL_PER_SQUARE, DETAIL_UM, summarise
from nucleiflow.tissue.false_colours import false_colours
from nucleiflow.tissue.mask import REACH_SQUARES, classify, is_bare_glass
from nucleiflow.tissue.squares import (
    SQUARE_PX,
    SQUARE_UM,
    TISSUE,
    block_counts,
    has,
    is_analysed,
    squares_under,
)
from nucleiflow.tissue.staining import is_dark_field
from nucleiflow.tissue.strokes import inked_tissue_mm2, mark_strokes

Result = TypeVar("Result")

# An image of up to this many analysis pixels may show glass only between cells, which an overview blurs.
FIELD_PX = 2048 * 2048
CLASSIFIED_SQUARES, CLOSE_SQUARES = 512, 64  # the sides of the blocks that are mapped, and read in detail
SAMPLE_PATCHES, SAMPLE_PATCH_PX, SAMPLE_SEED = 24, 256, 0
STAIN_PATCHES, LEAST_TEXTURE = 12, 8  # the latter in the steps of `colours.summarise`

_USE_COLOUR = "Use a colour bright-field scan of an H&E or H-DAB slide."


class Survey(NamedTuple):
    """What is on a slide, square by square."""

    overview: np.ndarray  # uint8 RGB, one pixel for each square
    glass: Glass
    squares: np.ndarray  # uint8: the bits of `tissue.squares`
    inked_tissue_mm2: float
    stain_type: StainType


def survey(slide: Slide, settings: Settings, threads: int = 1, *, refuse_unsuitable: bool = True) -> Survey:
    """Finds a slide's stain, and maps its tissue, ink, padding and folds.

    Args:
        slide: It is told the colour of its glass, which its unscanned parts take from then on.
        settings: What counts as tissue, and the stain if that is given.
        threads: How many blocks are worked on at once.
        refuse_unsuitable: Whether impossible colours, fluorescence and greyscale raise SlideError.
    """
    overview = _Overview(slide, threads)
    if refuse_unsuitable and (cause := false_colours(overview.rgb)):
        raise SlideError(f"{slide.path.name}: {cause}")
    if refuse_unsuitable and is_dark_field(overview.rgb):
        raise SlideError(f"{slide.path.name}: the image is dark, as fluorescence is. {_USE_COLOUR}")
    glass = find_glass(slide, overview.rgb)
    slide.set_glass(glass)
    squares = np.zeros(overview.frame.shape, np.uint8)

    def map_block(block: Box) -> tuple[int, int]:
        context = block.grown(REACH_SQUARES).clipped(squares.shape)
        rgb, roughness = overview.rgb[context.slices], overview.roughness[context.slices]
        layers = classify(rgb, roughness, glass, settings.slide, stain_type.tissue)
        squares[block.slices], is_grey = (layer[within(block, context)] for layer in layers)
        return int(np.count_nonzero(is_grey)), int(np.count_nonzero(has(TISSUE, squares[block.slices])))

    def not_bare(box: Box, side: int) -> list[Box]:
        return [
            b for b in blocks(box, side) if not is_bare_glass(overview.rgb[b.slices], glass, settings.slide)
        ]

    occupied = not_bare(overview.frame, CLASSIFIED_SQUARES)
    if not overview.is_detailed:
        parts = [part for block in occupied for part in not_bare(block, CLOSE_SQUARES)]
        _for_each(overview.look_closely, parts, threads)
    if settings.stain_type == "auto":
        stain_type = recognise_stain(_sample_anything(slide, overview, threads), glass)
    else:
        stain_type = STAIN_TYPES[settings.stain_type]
    if stain_type is not HE:
        slide.set_glass(glass := find_glass(slide, overview.rgb, stain_type))
    grey_squares, tissue_squares = np.sum([(0, 0), *_for_each(map_block, occupied, threads)], axis=0)
    if refuse_unsuitable and grey_squares > tissue_squares:
        raise SlideError(f"{slide.path.name}: the image is greyscale, though saved as RGB. {_USE_COLOUR}")
    mark_strokes(squares, overview.rgb, overview.roughness, glass)
    return Survey(overview.rgb, glass, squares, inked_tissue_mm2(squares, overview.roughness), stain_type)


def find_glass(slide: Slide, overview: np.ndarray | None = None, stain_type: StainType = HE) -> Glass:
    """The glass of a `slide` of this `stain_type`. A large one needs its `overview`, or else that is read."""
    height, width = slide.grid.shape
    if height * width <= FIELD_PX:
        return stain_type.tissue.glass(slide.read_analysis(Box(0, 0, height, width)))
    return stain_type.tissue.glass(_Overview(slide, 1).rgb if overview is None else overview)


def sample_tissue(slide: Slide, area: AnalysedArea, threads: int = 1) -> list[tuple[np.ndarray, np.ndarray]]:
    """The seeded sample that a slide's stain statistics and members are fitted to.

    Args:
        slide: The slide that `area` belongs to.
        area: The patches are spread evenly over it. Damage that reading them reveals is marked on it.
        threads: How many patches are read at once.

    Returns:
        Up to SAMPLE_PATCHES patches of the analysis grid, each as RGB and a mask of its analysed pixels.
    """
    patches = sample_boxes(area)
    pictures = _for_each(slide.read_analysis, patches, threads)
    area.mark_damaged(slide.damaged)
    samples = zip(pictures, map(area.mask, patches), strict=True)
    return [(rgb, mask) for rgb, mask in samples if mask.any()]


def sample_boxes(area: AnalysedArea) -> list[Box]:
    """Where the patches of `sample_tissue` lie in `area`, in analysis pixels."""
    patches = area.tiles(SAMPLE_PATCH_PX)
    if len(patches) <= SAMPLE_PATCHES:
        return patches
    sizes = [np.count_nonzero(is_analysed(area.squares[squares_under(p).slices])) for p in patches]
    return [patches[i] for i in _spread_over(np.array(sizes), SAMPLE_PATCHES)]


def _sample_anything(slide: Slide, overview: "_Overview", threads: int) -> Samples:
    """Patches of whatever has texture. They tell the stain, on which the map of tissue depends."""
    sizes = block_counts(overview.roughness >= LEAST_TEXTURE, SAMPLE_PATCH_PX // SQUARE_PX)
    chosen = np.flatnonzero(sizes)
    if len(chosen) > STAIN_PATCHES:
        chosen = chosen[_spread_over(sizes.ravel()[chosen], STAIN_PATCHES)]
    corners = (divmod(index, sizes.shape[1]) for index in chosen.tolist())
    patches = [scaled(Box(y, x, y + 1, x + 1), SAMPLE_PATCH_PX).clipped(slide.grid.shape) for y, x in corners]
    return [(rgb, np.ones(rgb.shape[:2], bool)) for rgb in _for_each(slide.read_analysis, patches, threads)]


def _spread_over(sizes: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` indices into `sizes`, evenly spread, and each as likely as its size."""
    ends = np.cumsum(sizes)
    strata = np.arange(count) + np.random.default_rng(SAMPLE_SEED).random(count)
    return np.unique(np.searchsorted(ends, strata * ends[-1] / count))


class _Overview:
    """Each square's colour and roughness. A small level gives colour cheaply; roughness then waits."""

    def __init__(self, slide: Slide, threads: int) -> None:
        self._slide, self.frame = slide, squares_under(Box(0, 0, *slide.grid.shape))
        self.rgb = np.empty((*self.frame.shape, 3), np.uint8)
        self.roughness = np.zeros(self.frame.shape, np.uint8)
        self.is_detailed = slide.level_for(SQUARE_UM) == slide.level_for(DETAIL_UM)
        read = self.look_closely if self.is_detailed else self._glance
        _for_each(read, blocks(self.frame, *slide.block_shape(SQUARE_UM)), threads)

    def _glance(self, block: Box) -> None:
        self.rgb[block.slices] = self._slide.read_reduced(block, SQUARE_UM)

    def look_closely(self, block: Box) -> None:
        detail = self._slide.read_reduced(scaled(block, DETAIL_PER_SQUARE), DETAIL_UM)
        self.rgb[block.slices], self.roughness[block.slices] = summarise(detail)


def _for_each(work: Callable[[Box], Result], boxes: Iterable[Box], threads: int) -> list[Result]:
    if threads == 1:
        return list(map(work, boxes))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, boxes))
