"""Which regions are nuclei."""

from typing import NamedTuple

import numpy as np

from nucleiflow.grid import ANALYSIS_MPP
from nucleiflow.kernel import kernel
from nucleiflow.segmentation.clumps import MAX_EXTENT_PX, Regions
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.lookup import LEVELS_PER_OD

RING_PX = 2


class Nuclei(NamedTuple):
    numbers: np.ndarray  # in the regions' image
    boxes: np.ndarray
    anchors: np.ndarray  # (y, x) of each one's highest pixel: the tile that holds it owns the nucleus
    columns: dict[str, np.ndarray]


def select(
    regions: Regions, votes: np.ndarray, relief: np.ndarray, haematoxylin: np.ndarray, recipe: Recipe
) -> Nuclei:
    """Also erases the other regions from the image."""
    count, width, image = len(regions.clump), regions.image.shape[1], regions.image.ravel()
    boxes, summits = np.zeros((count, 4), np.int64), np.zeros(count, np.int64)
    sums = np.zeros((count, 5), np.int64)
    _locate(image, width, regions.pixels, relief.ravel(), boxes, summits)
    _sum_up(image, width, regions.pixels, votes.ravel(), haematoxylin.ravel(), sums)
    area_px, vote_sum, stain_sum, ring_px, ring_sum = np.maximum(sums.T, 1)
    area_um2, agreement = area_px * ANALYSIS_MPP**2, vote_sum / (255 * area_px)
    # Four times area over perimeter: a square's side, and little for anything ragged.
    thickness_um = 4 * RING_PX * ANALYSIS_MPP * area_px / ring_px
    prominence = (stain_sum / area_px - ring_sum / ring_px) / LEVELS_PER_OD * thickness_um
    kept = (
        (sums[:, 0] > 0)
        & (area_um2 >= recipe.min_area_um2)
        & (agreement >= recipe.min_agreement)
        & (relief.ravel()[summits] >= recipe.min_relief)
        & (prominence >= recipe.min_prominence)
        & ((boxes[:, 2:] - boxes[:, :2]).max(1) <= MAX_EXTENT_PX)
    )
    _erase(image, regions.pixels, kept)
    clump = regions.clump[kept]
    columns = {
        "agreement": agreement[kept],
        "clump_nuclei": np.bincount(clump)[clump],
        "clump_area_um2": np.bincount(clump, area_um2[kept])[clump].astype(float),
        "split_by_ellipses": regions.split_by_ellipses[kept],
    }
    anchors = np.column_stack(np.divmod(summits[kept], width))
    return Nuclei(np.flatnonzero(kept), boxes[kept], anchors, columns)


@kernel
def _locate(
    image: np.ndarray,
    width: int,
    pixels: np.ndarray,
    relief: np.ndarray,
    boxes: np.ndarray,
    summits: np.ndarray,
) -> None:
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
    image: np.ndarray, width: int, pixels: np.ndarray, votes: np.ndarray, stain: np.ndarray, sums: np.ndarray
) -> None:
    """For each region: its area, votes and stain; then the area and stain of a ring round it."""
    for at in pixels:
        k, ring_px, ring_stain = np.uint32(image[at]), 0, 0
        for step in (-RING_PX * width, -RING_PX, RING_PX, RING_PX * width):
            other = np.uint32(at + step)
            ring_px += image[other] != k
            ring_stain += (image[other] != k) * stain[other]
        sums[k, 0] += 1
        sums[k, 1] += votes[at]
        sums[k, 2] += stain[at]
        sums[k, 3] += ring_px
        sums[k, 4] += ring_stain


@kernel
def _erase(image: np.ndarray, pixels: np.ndarray, kept: np.ndarray) -> None:
    for at in pixels:
        image[at] *= kept[np.uint32(image[at])]
