"""Tells tissue from glass, ink and padding on an overview of 8 um squares."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.settings.slide import SlideSettings
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import grow, joined_to, local_mean, shrink, without_gaps, without_specks
from nucleiflow.tissue.outline import fringe_of, with_gaps
from nucleiflow.tissue.squares import FOLD, FRINGE, INK, PADDING, SQUARE_UM, TISSUE

REACH_SQUARES = 80  # the context that a block of the overview needs
PADDING_LIGHT = 3
DARKEST_SHADE = 0.85  # of the glass's brightness


class TissueRule(NamedTuple):
    """How one stain's tissue is told from what else is on a slide. Masks have a value for each square."""

    glass: Callable[[np.ndarray], Glass]
    """The colour of the glass in an RGB picture."""
    stained: Callable[[Colours, float], np.ndarray]
    """What holds stain, given `slide.tissue_threshold`."""
    padding: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Which of the black squares of an overview were not scanned."""
    ink: Callable[[Colours], np.ndarray]
    folds: Callable[[Colours, np.ndarray, np.ndarray], np.ndarray]
    """What is folded, given which squares are stained and which are glass."""


def is_bare_glass(overview: np.ndarray, glass: Glass, settings: SlideSettings) -> bool:
    """A quick test that spares most of a slide from a closer look. Grey shading passes it.

    Args:
        overview: uint8 RGB, one pixel for each square of a block.
        glass: The colour of the slide's glass.
        settings: Its tissue threshold is the most tint that glass may have.
    """
    contrasts = np.array([[0.5, -1, 0.5], [0.5, 0, -0.5], [0, -1, 0]]) * 255 / np.array(glass)
    levels = cv2.transform(overview, np.column_stack([contrasts, [128, 128, 255]]))
    tint = round(255 * (1 - 10**-settings.tissue_threshold))
    bare = cv2.inRange(
        levels, (128 - tint, 128 - tint, 0), (128 + tint, 128 + tint, 255 * (1 - DARKEST_SHADE))
    )
    return cv2.countNonZero(bare) == bare.size


def classify(
    overview: np.ndarray, roughness: np.ndarray, glass: Glass, settings: SlideSettings, rule: TissueRule
) -> tuple[np.ndarray, np.ndarray]:
    """Maps a block of squares. Those within REACH_SQUARES of a cut through the slide may be wrong.

    Args:
        overview: The squares' mean colours, from `summarise`.
        roughness: Their roughness, likewise.
        glass: The colour of the slide's glass.
        settings: What counts as tissue, and whether ink is looked for.
        rule: That of the slide's stain.

    Returns:
        The map: uint8, with the bits TISSUE, INK, PADDING, FRINGE and FOLD. And which squares are textured
        but grey, as tissue is in a greyscale image.
    """
    black = cv2.inRange(overview, (0, 0, 0), (PADDING_LIGHT,) * 3) > 0
    padding = grow(rule.padding(without_specks(black, 1), overview), 1)
    colours = Colours(overview | (padding * np.uint8(255))[..., None], roughness, glass)
    ink = rule.ink(colours) if settings.exclude_ink else np.zeros_like(black)

    grey_texture = shrink((colours.chroma < 0.004) & (colours.mean > 0.02), 1) & ~colours.smooth & ~ink
    stained = rule.stained(colours, settings.tissue_threshold) & ~ink
    # A cast can cancel a pale stain's colour where there is no glass to measure it on, but not its texture.
    textured = (colours.roughness > 2) & (colours.mean > 3 * settings.tissue_threshold) & ~grey_texture
    stained = joined_to(stained, without_specks(local_mean(textured, 2) > 0.7, 3) & textured & ~ink)
    tissue = with_gaps(stained, colours, settings.tissue_gap_um / SQUARE_UM) & ~ink & ~padding
    layers = {
        TISSUE: tissue,
        INK: ink,
        PADDING: padding,
        FRINGE: fringe_of(tissue, ink | padding, colours),
        FOLD: rule.folds(colours, stained, ~(tissue | ink | padding)) & tissue,
    }
    squares = np.bitwise_or.reduce([mask * np.uint8(bit) for bit, mask in layers.items()])
    return squares, shrink(without_gaps(grey_texture, 1), 4)
