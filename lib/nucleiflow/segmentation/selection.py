"""Which regions are nuclei."""

from typing import NamedTuple

import numpy as np

from nucleiflow.grid import ANALYSIS_MPP
from nucleiflow.kernel import kernel
from nucleiflow.segmentation.clumps import MAX_EXTENT_PX, Regions
from nucleiflow.settings.segmentation import Recipe


class Nuclei(NamedTuple):
    numbers: np.ndarray  # in the regions' image
    boxes: np.ndarray
    anchors: np.ndarray  # (y, x) of each one's highest pixel: the tile that holds it owns the nucleus
    columns: dict[str, np.ndarray]


def select(
    regions: Regions, pixels: np.ndarray, votes: np.ndarray, relief: np.ndarray, recipe: Recipe
) -> Nuclei:
    """Also erases the other regions from the image. `pixels` are the regions' pixels, in raster order."""
    count, width = len(regions.clump), regions.image.shape[1]
    boxes, sums = np.zeros((count, 4), np.int64), np.zeros((count, 3), np.int64)
    _survey(regions.image.ravel(), width, pixels, votes.ravel(), relief.ravel(), boxes, sums)
    area_px, vote_sums, summits = sums.T
    area_um2, agreement = area_px * ANALYSIS_MPP**2, vote_sums / (255 * np.maximum(area_px, 1))
    kept = (
        (area_px > 0)
        & (area_um2 >= recipe.min_area_um2)
        & (agreement >= recipe.min_confidence)
        & (relief.ravel()[summits] >= recipe.min_relief)
        & ((boxes[:, 2:] - boxes[:, :2]).max(1) <= MAX_EXTENT_PX)
    )
    flat = regions.image.ravel()
    flat[pixels[~kept[flat[pixels]]]] = 0
    clump = regions.clump[kept]
    columns = {
        "agreement": agreement[kept],
        "clump_nuclei": np.bincount(clump)[clump],
        "clump_area_um2": np.bincount(clump, area_um2[kept])[clump].astype(float),
        "split_by_ellipses": regions.split_by_ellipses[kept],
    }
    return Nuclei(
        np.flatnonzero(kept), boxes[kept], np.column_stack(np.divmod(summits[kept], width)), columns
    )


@kernel
def _survey(
    image: np.ndarray,
    width: int,
    pixels: np.ndarray,
    votes: np.ndarray,
    relief: np.ndarray,
    boxes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each region's box; and its area, summed votes and highest pixel."""
    y = 0
    for at in pixels:
        while at >= (y + 1) * width:
            y += 1
        k, x = image[at], at - y * width
        if sums[k, 0] == 0:
            boxes[k, 0], boxes[k, 1], sums[k, 2] = y, x, at
        boxes[k, 1], boxes[k, 2], boxes[k, 3] = min(boxes[k, 1], x), y + 1, max(boxes[k, 3], x + 1)
        sums[k, 0] += 1
        sums[k, 1] += votes[at]
        if relief[at] > relief[sums[k, 2]]:
            sums[k, 2] = at
