"""The one pipeline that every method runs: fit once for a slide, then find nuclei tile by tile."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.segmentation import morphology
from nucleiflow.segmentation.clumps import split_clumps
from nucleiflow.segmentation.drawing import level0_masks
from nucleiflow.segmentation.ensemble import pooled_vote
from nucleiflow.segmentation.filters import smoothed
from nucleiflow.segmentation.joining import join_pieces
from nucleiflow.segmentation.members import Patch, Sight, State, Vote, voter
from nucleiflow.segmentation.members.network_file import TypeHead, open_network
from nucleiflow.segmentation.preparation import Preparation, evened_colour
from nucleiflow.segmentation.selection import select
from nucleiflow.segmentation.watershed import relief_of, watersheds
from nucleiflow.settings import Settings
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.density import Glass
from nucleiflow.stain.reinhard import StainStatistics

NUCLEUS_ROOM_PX = 44  # the halo is this much wider than the members' reach, for clumps on a tile's edge
SOUGHT_PX = 96  # the rest of a wider halo only gives the network its context
EASED_QUALITIES = (30, 90)  # of compression: from the recipe's full easing to none
STATISTICS_PIXELS = 60_000


class Fitted(BaseModel, frozen=True):
    """Everything that is learnt from a slide as a whole."""

    stain: StainStatistics
    members: list[State]  # in the order of the recipe's members
    compression: float = 0.0  # from 0, where the slide's is harmless, to 1

    def eased(self, recipe: Recipe) -> Recipe:
        """`recipe` as it suits the slide's compression."""
        share = recipe.compression_easing * self.compression
        dip, depth = recipe.marker_dip * (1 - share), recipe.joining_depth * (1 + share)
        return recipe.model_copy(update={"marker_dip": dip, "joining_depth": depth})


class Found(NamedTuple):
    """The nuclei in one tile's window."""

    masks: Masks  # on level 0: the core's nuclei, and their neighbours in the halo
    owned: np.ndarray  # the indices of the core's nuclei
    columns: dict[str, np.ndarray]  # a value for each mask
    appearance: np.ndarray  # uint8 (masks, bytes); there are no bytes unless a network describes nuclei


def check(settings: Settings) -> None:
    """Raises InputError, before any work, if `settings` name a file or device that a member cannot use."""
    for spec in settings.recipe.members:
        voter(spec, settings.segmentation).check()


def type_head(settings: Settings) -> TypeHead | None:
    """What turns appearances into the built-in types, if `settings` run a network that has it."""
    return open_network(settings.segmentation).type_head if settings.recipe.has_network else None


def fit(
    samples: Sequence[tuple[np.ndarray, np.ndarray]],
    glass: Glass,
    grid: Grid,
    settings: Settings,
    quality: int | None,
) -> Fitted:
    """Learns a slide's stain statistics, and fits each member.

    Args:
        samples: Patches of the analysis grid, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
        grid: The slide's grid, whose pixel size decides whether colour is smoothed.
        settings: The method and its recipe.
        quality: The slide's `compression_quality`, if it has one.
    """
    samples = [(evened_colour(rgb, grid), analysed) for rgb, analysed in samples]
    # `compress` picks whole pixels several times faster than a boolean index does.
    picked = (rgb[::2, ::2].reshape(-1, 3).compress(on[::2, ::2].ravel(), 0) for rgb, on in samples)
    pixels = np.concatenate([np.empty((0, 3), np.uint8), *picked])
    statistics = (
        StainStatistics.of if settings.recipe.signal == "haematoxylin" else StainStatistics.of_any_colour
    )
    stain = statistics(pixels[:: len(pixels) // STATISTICS_PIXELS + 1], glass)
    preparation = Preparation(stain, settings.recipe)
    patches = [preparation.patch(rgb, analysed) for rgb, analysed in samples]
    members = [voter(spec, settings.segmentation).fit(patches) for spec in settings.recipe.members]
    return Fitted(
        stain=stain, members=members, compression=np.interp(quality or 100, EASED_QUALITIES, (1, 0))
    )


class Segmenter:
    """Finds the nuclei of one slide. It can be pickled, and shared between threads.

    Args:
        fitted: What `fit` learnt from the slide.
        settings: Those that it was fitted with.
        grid: The slide's grid.
    """

    def __init__(self, fitted: Fitted, settings: Settings, grid: Grid) -> None:
        self._states, self._recipe, self._grid = fitted.members, fitted.eased(settings.recipe), grid
        self._voters = [voter(spec, settings.segmentation) for spec in self._recipe.members]
        reaches_px, strides_px = zip(Sight(), *(member.sight() for member in self._voters), strict=True)
        self._halo_px, self._stride_px = max(reaches_px) + NUCLEUS_ROOM_PX, math.lcm(*strides_px)
        self.preparation = Preparation(fitted.stain, self._recipe, self._stride_px)

    def window_around(self, core: Box) -> Box:
        """The tile `core` with its halo, widened to multiples of the members' stride and cut to the grid."""
        (top, left, bottom, right), stride = core.grown(self._halo_px), self._stride_px
        aligned = Box(
            top - top % stride, left - left % stride, bottom + -bottom % stride, right + -right % stride
        )
        return aligned.clipped(self._grid.shape)

    def find(self, rgb: np.ndarray, analysed: np.ndarray, window: Box, core: Box) -> Found:
        """Finds the nuclei of one tile.

        Args:
            rgb: The uint8 pixels of `window`.
            analysed: Which of them are analysed.
            window: `window_around(core)`.
            core: The tile, in analysis pixels. It owns the nuclei whose summits it holds.
        """
        patch = self.preparation.patch(evened_colour(rgb, self._grid), analysed, (window.top, window.left))
        votes = [member.vote(state, patch) for member, state in zip(self._voters, self._states, strict=True)]
        vote = pooled_vote(self._recipe.members, votes, patch.analysed)
        return nuclei_from(vote, patch, self._recipe, self._grid, core)


def nuclei_from(vote: Vote, patch: Patch, recipe: Recipe, grid: Grid, core: Box) -> Found:
    """Runs every stage after the members' vote.

    Args:
        vote: The members' weighted vote on `patch`.
        patch: The tile's window, as the members saw it.
        recipe: The stages' thresholds.
        grid: The slide's grid, on whose level 0 the masks are drawn.
        core: The tile, in analysis pixels. It owns the nuclei whose summits it holds.
    """
    pooled = morphology.pool(vote.foreground, recipe)
    mask = np.zeros_like(patch.analysed)
    top, left, bottom, right = np.subtract(core.grown(SOUGHT_PX), patch.origin * 2).clip(0)
    sought = slice(top, bottom), slice(left, right)
    mask[sought] = (pooled[sought] > int(255 * recipe.mask_level)) & patch.analysed[sought]
    relief = relief_of(mask, patch.contrast, vote.depth, recipe)
    sheds = watersheds(relief, mask, recipe)
    candidates = split_clumps(sheds, relief, patch.contrast, recipe)
    if vote.depth is not None:
        join_pieces(candidates, vote.depth, recipe.joining_depth)
    nuclei = select(candidates, pooled, relief, patch, recipe)
    masks, drawn = level0_masks(
        candidates.image,
        nuclei.numbers,
        nuclei.boxes,
        smoothed(pooled, recipe.outline_smoothing_um),
        255 * recipe.outline_level,
        patch.origin,
        grid,
    )
    anchors = nuclei.anchors[drawn] + patch.origin
    owned = np.flatnonzero(((anchors >= core[:2]) & (anchors < core[2:])).all(1))
    appearance = (
        vote.describe(nuclei.boxes[drawn]) if vote.describe else np.empty((len(anchors), 0), np.uint8)
    )
    return Found(masks, owned, {name: values[drawn] for name, values in nuclei.columns.items()}, appearance)
