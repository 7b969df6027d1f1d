"""Tells tissue from glass, ink and padding on an overview of 8 um cells."""

import cv2
import numpy as np

from nucleiflow.settings.slide import SlideSettings
from nucleiflow.stain.density import Glass
from nucleiflow.tissue import cells
from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.folds import find_folds
from nucleiflow.tissue.ink import find_ink
from nucleiflow.tissue.morphology import grow, local_mean, shrink, without_gaps, without_specks

REACH_CELLS = 48  # the context that a block of the overview needs
PADDING_LIGHT = 3


def is_bare_glass(overview: np.ndarray, glass: Glass, settings: SlideSettings) -> bool:
    """A quick test that spares most of a slide from `classify`."""
    floor = tuple(value * 10**-settings.tissue_threshold for value in glass)
    return cv2.countNonZero(cv2.inRange(overview, floor, (255, 255, 255))) == overview.size // 3


def classify(overview: np.ndarray, glass: Glass, settings: SlideSettings) -> np.ndarray:
    """The bits of `cells` that the overview decides."""
    black = cv2.inRange(overview, (0, 0, 0), (PADDING_LIGHT,) * 3) > 0
    padding = grow(without_specks(black, 1), 1)
    colours = Colours(
        np.where(padding[..., None], np.uint8(255), overview) if padding.any() else overview, glass
    )
    ink = find_ink(colours) if settings.exclude_ink else np.zeros_like(black)

    stained = _stained(colours, settings.tissue_threshold) & ~ink
    tissue = without_gaps(stained, round(settings.tissue_gap_um / cells.CELL_UM / 2)) & ~ink & ~padding
    grey_texture = shrink((colours.chroma < 0.004) & (colours.mean > 0.02), 1) & ~colours.smooth & ~ink
    layers = {
        cells.TISSUE: tissue,
        cells.INK: ink,
        cells.PADDING: padding,
        cells.GREY_TEXTURE: shrink(without_gaps(grey_texture, 1), 4),
        cells.FOLD: find_folds(colours, stained) & tissue,
    }
    return np.bitwise_or.reduce([mask * np.uint8(bit) for bit, mask in layers.items()])


def _stained(colours: Colours, threshold: float) -> np.ndarray:
    """Faint H&E counts where it forms a patch or a mesh; other colours only in broad, textured patches."""
    excess = colours.purple - 0.1 * colours.mean
    faint = excess > threshold * 0.8
    coloured = (colours.chroma > 2 * threshold + 0.15 * colours.mean) & ~colours.smooth
    broad = grow(local_mean(faint | coloured, 4) > 0.6, 4)
    return (excess > 4 * threshold) | (faint & (local_mean(faint, 4) > 0.08)) | (coloured & broad)
