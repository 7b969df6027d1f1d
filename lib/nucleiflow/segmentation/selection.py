"""Which candidates are nuclei."""

from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel
from nucleiflow.segmentation.clumps import Candidates
from nucleiflow.segmentation.members import Patch
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.lookup import LEVELS_PER_OD

MAX_NUCLEUS_PX = 128  # wider candidates are dropped, so that a tile's halo can hold every nucleus
RING_PX = 2
BLUER_THAN_RING = 0.04
INK_BLUENESS, INK_OVER_NUCLEI = (
    1.0,
    1.45,
)  # blue or green ink is above both: itself, and over the slide's nuclei


class SelectedNuclei(NamedTuple):
    """The candidates that are kept. Places are rows and columns of the patch."""

    numbers: np.ndarray  # in the candidates' image
    boxes: np.ndarray  # (n, 4): top, left, bottom, right
    anchors: np.ndarray  # (y, x) of each one's highest pixel: the tile that holds it owns the nucleus
    columns: dict[str, np.ndarray]  # the table's Segmentation group


class Means(NamedTuple):
    """The means of two images in each candidate, and in a ring round it."""

    area_px: np.ndarray
    ring_px: np.ndarray
    inside: np.ndarray  # (2, candidates)
    ring: np.ndarray


def select(
    candidates: Candidates, votes: np.ndarray, relief: np.ndarray, patch: Patch, recipe: Recipe
) -> SelectedNuclei:
    """Keeps the candidates that pass every test of the recipe.

    Args:
        candidates: The others are erased from its image.
        votes: uint8, the vote after morphological pooling.
        relief: From `relief_of`. Its highest pixel in a nucleus is the nucleus's anchor.
        patch: Gives the haematoxylin and the colours.
        recipe: The least area, agreement, relief, prominence and blueness.
    """
    count, width, image = len(candidates.clump), candidates.image.shape[1], candidates.image.ravel()
    boxes, summits = np.zeros((count, 4), np.int64), np.zeros(count, np.int64)
    _locate(image, width, candidates.pixels, relief.ravel(), boxes, summits)
    means = _means(candidates, votes, patch.haematoxylin)
    area_um2, agreement = means.area_px * ANALYSIS_MPP**2, means.inside[0] / 255
    # Four times area over perimeter is the width of a compact shape, and is small for a ragged one.
    thickness_um = 4 * RING_PX * ANALYSIS_MPP * means.area_px / np.maximum(means.ring_px, 1)
    prominence = (means.inside[1] - means.ring[1]) / LEVELS_PER_OD * thickness_um
    kept = (
        (means.area_px > 0)
        & (area_um2 >= recipe.min_area_um2)
        & (agreement >= recipe.min_agreement)
        & (relief.ravel()[summits] >= recipe.min_relief)
        & (prominence >= recipe.min_prominence)
        & ((boxes[:, 2:] - boxes[:, :2]).max(1) <= MAX_NUCLEUS_PX)
    )
    if recipe.min_blueness:
        kept &= _holds_haematoxylin(candidates, patch, recipe.min_blueness)
    _erase(image, candidates.pixels, kept)
    clump = candidates.clump[kept]
    columns = {
        "agreement": agreement[kept],
        "clump_nuclei": np.bincount(clump)[clump],
        "clump_area_um2": np.bincount(clump, area_um2[kept])[clump].astype(float),
        "split_by_ellipses": candidates.split_by_ellipses[kept],
    }
    anchors = np.column_stack(np.divmod(summits[kept], width))
    return SelectedNuclei(np.flatnonzero(kept), boxes[kept], anchors, columns)


def _holds_haematoxylin(candidates: Candidates, patch: Patch, min_blueness: float) -> np.ndarray:
    """Judged in the slide's own colours, since normalising makes a slide of pure eosin look purple too."""
    means, glass = _means(candidates, *cv2.split(patch.rgb)[:2]), np.array(patch.stain.glass)[:2, None]
    inside, ring = (np.log10(glass / np.maximum(light, 1)) for light in (means.inside, means.ring))
    blueness, ring_blueness = (red / np.maximum(green, 1e-3) for red, green in (inside, ring))
    ring_has_a_colour = ring[1] > inside[1] / 2  # a paler ring is mostly glass
    is_eosin = (blueness < min_blueness) & ~(ring_has_a_colour & (blueness > ring_blueness + BLUER_THAN_RING))
    red_od, green_od, _ = patch.stain.nuclear_od
    is_ink = (blueness > INK_BLUENESS) & (blueness * green_od > INK_OVER_NUCLEI * red_od)
    return ~is_eosin & ~is_ink


def _means(candidates: Candidates, first: np.ndarray, second: np.ndarray) -> Means:
    sums, image = np.zeros((len(candidates.clump), 6), np.int64), candidates.image
    _sum_up(image.ravel(), image.shape[1], candidates.pixels, first.ravel(), second.ravel(), sums)
    inside, ring = (part[1:] / np.maximum(part[0], 1) for part in (sums.T[:3], sums.T[3:]))
    return Means(sums[:, 0], sums[:, 3], inside, ring)


@kernel
def _locate(
    image: np.ndarray,
    width: int,
    pixels: np.ndarray,
    relief: np.ndarray,
    boxes: np.ndarray,
    summits: np.ndarray,
) -> None:
    """Finds each candidate's box and highest pixel.

    Args:
        image: int32 (h * w,), each pixel's candidate.
        width: w.
        pixels: uint32 (n,), the candidates' pixels in raster order.
        relief: float32 (h * w,).
        boxes: int64 (candidates + 1, 4), zeros on entry.
        summits: int64 (candidates + 1,), filled with flat indices.
    """
    y = 0
    for at in pixels:
        while at >= (y + 1) * width:
            y += 1
        k, x = np.uint32(image[at]), at - y * width
        if boxes[k, 2] == 0:
            boxes[k, 0], boxes[k, 1], summits[k] = y, x, at
        boxes[k, 1], boxes[k, 2], boxes[k, 3] = min(boxes[k, 1], x), y + 1, max(boxes[k, 3], x + 1)
        summits[k] = at if relief[at] > relief[np.uint32(summits[k])] else summits[k]


@kernel
def _sum_up(
    image: np.ndarray, width: int, pixels: np.ndarray, first: np.ndarray, second: np.ndarray, sums: np.ndarray
) -> None:
    """Sums two images over each candidate and over its ring.

    The ring is what lies RING_PX above, below or beside a pixel and is not the same candidate. A pixel of it
    counts each time that it is reached.

    Args:
        image: int32 (h * w,), each pixel's candidate.
        width: w.
        pixels: uint32 (n,), the candidates' pixels.
        first: uint8 (h * w,).
        second: uint8 (h * w,).
        sums: int64 (candidates + 1, 6), zeros on entry: the area and both sums, then those of the ring.
    """
    for at in pixels:
        k, ring_px, ring_first, ring_second = np.uint32(image[at]), 0, 0, 0
        for step in (-RING_PX * width, -RING_PX, RING_PX, RING_PX * width):
            other = np.uint32(at + step)
            is_ring = int(image[other] != k)
            ring_px += is_ring
            ring_first += is_ring * first[other]
            ring_second += is_ring * second[other]
        sums[k, 0] += 1
        sums[k, 1] += first[at]
        sums[k, 2] += second[at]
        sums[k, 3] += ring_px
        sums[k, 4] += ring_first
        sums[k, 5] += ring_second


@kernel
def _erase(image: np.ndarray, pixels: np.ndarray, kept: np.ndarray) -> None:
    """Clears the candidates that are not `kept`, bool (candidates + 1,).

    `image` is int32 (h * w,), and `pixels` is uint32 (n,), its numbered pixels.
    """
    for at in pixels:
        image[at] *= kept[np.uint32(image[at])]
