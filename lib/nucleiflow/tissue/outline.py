"""A section's outline: it takes in cracks, fat cells and lumina, but not bays of glass."""

import cv2
import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import grow, local_mean, mean_among, shrink, without_gaps, without_specks

BAY_DEPTH_SQUARES, NOOK_DEPTH_SQUARES = 48, 4
FAT_RADIUS_SQUARES, DENSEST_FAT_OD = 8, 0.2


def with_gaps(stained: np.ndarray, colours: Colours, gap_squares: float) -> np.ndarray:
    """The tissue: the stained squares and the gaps among them.

    Args:
        stained: Which squares are stained.
        colours: Those of all squares.
        gap_squares: The width of the widest hole that is tissue.
    """
    # The walls of fat cells are too thin to be found everywhere, so a mesh is closed before it is filled.
    solid = shrink(stained, 2)
    mesh = stained & ~grow(solid, 4)
    mesh &= local_mean(mesh, 8) > 0.05
    closed = without_gaps(stained, min(2, int(gap_squares / 2))) | without_gaps(mesh, int(gap_squares / 2))
    filled = closed | _holes(closed, gap_squares)
    # Fat is often torn, so glass that can be reached from outside is a bay only elsewhere.
    loose = filled & (local_mean(solid | (colours.mean > DENSEST_FAT_OD), 4) < 0.15)
    fat = grow(without_specks(loose, FAT_RADIUS_SQUARES), 4) & filled
    return filled & ~_bays(~filled, ~stained & ~fat, colours.clear)


def fringe_of(tissue: np.ndarray, left_out: np.ndarray, colours: Colours) -> np.ndarray:
    """The squares on a section's outline that are mostly glass. Counting them would enlarge every section.

    Args:
        tissue: Which squares hold any.
        left_out: Which are neither tissue nor glass.
        colours: Those of all squares.
    """
    outline = tissue & grow(~tissue & ~left_out, 1)
    covered = mean_among(colours.mean, tissue & ~outline, 1)
    densest = cv2.dilate(colours.mean * tissue, np.ones((3, 3), np.uint8))
    return outline & (colours.mean < np.maximum(0.5 * covered, 0.3 * densest))


def _holes(closed: np.ndarray, gap_squares: float) -> np.ndarray:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((~closed).view(np.uint8), connectivity=4)
    is_hole = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) <= 2 * gap_squares
    is_hole &= statistics[:, cv2.CC_STAT_AREA] <= gap_squares**2
    on_border = np.bincount(
        np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=len(is_hole)
    )
    is_hole &= on_border <= gap_squares
    return is_hole[labels]


def _bays(outside: np.ndarray, unstained: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """What a window of 3 x 3 squares can reach from `outside` past no stain or texture, and its nooks."""
    passable = shrink(unstained, 1) & clear
    reached = grow(_flooded(outside & passable, passable, BAY_DEPTH_SQUARES), 1)
    return _flooded(reached | outside, unstained, NOOK_DEPTH_SQUARES)


def _flooded(start: np.ndarray, passable: np.ndarray, steps: int) -> np.ndarray:
    reached, cross = start.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    allowed = (passable | start).view(np.uint8)
    for _ in range(steps):
        reached = cv2.dilate(reached, cross) & allowed
    return reached.view(bool)
