"""Follows strokes of ink from the glass, where they are plain to see, across the tissue.

Purple, grey or faint red ink over tissue has a colour that tissue could have. But it adds the same optical
density everywhere, which a matched filter tells from the way that this slide's tissue varies.
"""

import math

import cv2
import numpy as np

from nucleiflow.stain.density import Glass, density_table
from nucleiflow.tissue.morphology import grow, joined_to, local_mean, shrink, without_gaps, without_specks
from nucleiflow.tissue.squares import INK, SQUARE_MM2, TISSUE, has, occupied_blocks

STEP_SQUARES, MAX_SIDE = 2, 1200  # strokes are followed on a coarser map
SMOOTHING_RADIUS = 1
MAX_INKS, LEAST_SAMPLES = 8, 50
ROUGHEST_INK = 16  # in the steps of `colours.summarise`
# In units of the ink on the glass: the least that counts as a stroke, and the most that tissue may vary.
LEAST_INK, WIDEST_SPREAD = 0.5, 0.3


def mark_strokes(squares: np.ndarray, overview: np.ndarray, roughness: np.ndarray, glass: Glass) -> None:
    """Turns tissue into ink on a slide's map, where a stroke that is on the map carries on over it.

    Args:
        squares: The whole map, which is changed in place.
        overview, roughness: Each square's colour and roughness, from `colours.summarise`.
        glass: The colour of the slide's glass.
    """
    step = max(STEP_SQUARES, math.ceil(max(squares.shape) / MAX_SIDE))
    middles = (slice(step // 2, None, step),) * 2
    ink, tissue = has(INK, squares[middles]), has(TISSUE, squares[middles])
    if not (ink.any() and (grow(ink, 1) & tissue).any()):
        return
    light = cv2.resize(overview, ink.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.uint8, copy=False)
    density = local_mean(density_table(glass).astype(np.float32)[np.arange(3), light], SMOOTHING_RADIUS)
    bare = shrink(ink & (roughness[middles] < ROUGHEST_INK), SMOOTHING_RADIUS)
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    covered = np.zeros_like(ink)
    for number in 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:MAX_INKS]:
        piece = pieces == number
        if np.count_nonzero(piece & bare) >= LEAST_SAMPLES:
            found = _under(_ink_density(density[piece & bare]), density, tissue)
            covered |= joined_to(grow(piece, 2) & found, found)
    covered = grow(without_gaps(covered | ink, 2) & grow(covered, 4), 2)
    for row in np.flatnonzero(covered.any(1)):
        strip = squares[row * step : (row + 1) * step]
        under = covered[row].repeat(step)[: strip.shape[1]]
        strip[:, : len(under)][:, under] = INK


def inked_tissue_mm2(squares: np.ndarray, roughness: np.ndarray) -> float:
    """The ink on the map `squares` that shows tissue, by the `roughness` from `colours.summarise`."""
    textured = (
        has(INK, squares[block.slices]) & (roughness[block.slices] >= ROUGHEST_INK)
        for block in occupied_blocks(squares)
    )
    return SQUARE_MM2 * sum(np.count_nonzero(without_specks(mask, 2)) for mask in textured if mask.any())


def _ink_density(samples: np.ndarray) -> np.ndarray:
    """The colour of a stroke's middle. Its sides fade."""
    total = samples.sum(1)
    return np.median(samples[total >= np.median(total)], 0)


def _under(ink_od: np.ndarray, density: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Which of the `tissue` has had `ink_od` added to it. None has, where that cannot be told."""
    samples = density[shrink(tissue, SMOOTHING_RADIUS)]
    if len(samples) < LEAST_SAMPLES or ink_od.max() < 0.05:
        return np.zeros_like(tissue)
    # Inked samples widen the covariance only along the ink's own colour, which leaves the filter as it is.
    weights = np.linalg.solve(np.cov(samples.T) + 1e-5 * np.eye(3), ink_od)
    weights /= weights @ ink_od
    # The lower half of a normal distribution gives its middle and spread, whatever lies above.
    low, lower_third = np.quantile(samples @ weights, [0.067, 0.31])
    spread = lower_third - low
    if spread > WIDEST_SPREAD:
        return np.zeros_like(tissue)
    amount = density @ weights - (lower_third + spread / 2)
    possible = (density > LEAST_INK * ink_od - 0.02).all(2)
    return without_specks(tissue & possible & (amount > max(LEAST_INK, 2.5 * spread)), 2)
