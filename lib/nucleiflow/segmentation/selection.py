"""Which candidates are nuclei."""

from typing import NamedTuple

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.segmentation.candidates import Candidates
from nucleiflow.segmentation.members import Patch
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.stain.lookup import LEVELS_PER_OD

MAX_NUCLEUS_PX = 128  # wider candidates are dropped, so that a tile's halo can hold every nucleus
RING_PX = 2
FAINT_PROMINENCE = 0.12  # crowded pale nuclei stand out less than this, but so does the mottle of a matrix
BLUER_THAN_RING = 0.04
INK_BLUENESS, INK_OVER_NUCLEI = (
    1.0,
    1.45,
)  # blue or green ink is above both: itself, and over the slide's nuclei

Planes = tuple[np.ndarray, np.ndarray, np.ndarray]  # flat uint8: the votes, the haematoxylin, and RGB
Sums = tuple[int, int, int, int, int]


class SelectedNuclei(NamedTuple):
    """The candidates that are kept. Places are rows and columns of the patch."""

    numbers: np.ndarray  # in the candidates' image
    boxes: np.ndarray  # (n, 4): top, left, bottom, right
    anchors: np.ndarray  # (y, x) of each one's highest pixel: the tile that holds it owns the nucleus
    columns: dict[str, np.ndarray]  # the table's Segmentation group


class Means(NamedTuple):
    """The means in each candidate, or in a ring round each."""

    area_px: np.ndarray
    vote: np.ndarray
    haematoxylin: np.ndarray
    red: np.ndarray
    green: np.ndarray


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
    _locate(image, width, candidates.runs, relief.ravel(), boxes, summits)
    inside, ring = _means(candidates, votes, patch)
    area_um2, agreement = inside.area_px * ANALYSIS_MPP**2, inside.vote / 255
    # Four times area over perimeter is the width of a compact shape, and is small for a ragged one.
    thickness_um = 4 * RING_PX * ANALYSIS_MPP * inside.area_px / np.maximum(ring.area_px, 1)
    prominence = (inside.haematoxylin - ring.haematoxylin) / LEVELS_PER_OD * thickness_um
    kept = (
        (inside.area_px > 0)
        & (area_um2 >= recipe.min_area_um2)
        & (agreement >= recipe.min_agreement)
        & (relief.ravel()[summits] >= recipe.min_relief)
        & (prominence >= recipe.min_prominence)
        & ((prominence >= FAINT_PROMINENCE) | (agreement >= recipe.min_faint_agreement))
        & ((boxes[:, 2:] - boxes[:, :2]).max(1) <= MAX_NUCLEUS_PX)
    )
    if recipe.min_blueness:
        kept &= _holds_haematoxylin((inside, ring), patch, recipe.min_blueness)
    candidates.renumber(np.arange(count) * kept)
    clump = candidates.clump[kept]
    columns = {
        "agreement": agreement[kept],
        "clump_nuclei": np.bincount(clump)[clump],
        "clump_area_um2": np.bincount(clump, area_um2[kept])[clump].astype(float),
        "split_by_ellipses": candidates.split_by_ellipses[kept],
    }
    anchors = np.column_stack(np.divmod(summits[kept], width))
    return SelectedNuclei(np.flatnonzero(kept), boxes[kept], anchors, columns)


def _holds_haematoxylin(means: tuple[Means, Means], patch: Patch, min_blueness: float) -> np.ndarray:
    """Judged in the slide's own colours, since normalising makes a slide of pure eosin look purple too."""
    glass = np.array(patch.stain.glass)[:2, None]
    inside, ring = (np.log10(glass / np.maximum([one.red, one.green], 1)) for one in means)
    blueness, ring_blueness = (red / np.maximum(green, 1e-3) for red, green in (inside, ring))
    ring_has_a_colour = ring[1] > inside[1] / 2  # a paler ring is mostly glass
    is_eosin = (blueness < min_blueness) & ~(ring_has_a_colour & (blueness > ring_blueness + BLUER_THAN_RING))
    red_od, green_od, _ = patch.stain.nuclear_od
    is_ink = (blueness > INK_BLUENESS) & (blueness * green_od > INK_OVER_NUCLEI * red_od)
    return ~is_eosin & ~is_ink


def _means(candidates: Candidates, votes: np.ndarray, patch: Patch) -> tuple[Means, Means]:
    """Those inside, and those of the rings."""
    sums, image = np.zeros((len(candidates.clump), 2, len(Means._fields)), np.int64), candidates.image
    planes = votes.ravel(), patch.haematoxylin.ravel(), patch.rgb.ravel()
    _sum_up(image.ravel(), image.shape[1], candidates.runs, planes, sums)
    inside, ring = (Means(part[0], *part[1:] / np.maximum(part[0], 1)) for part in sums.transpose(1, 2, 0))
    return inside, ring


@kernel
def _locate(
    image: np.ndarray,
    width: int,
    runs: np.ndarray,
    relief: np.ndarray,
    boxes: np.ndarray,
    summits: np.ndarray,
) -> None:
    """Finds each candidate's box and highest pixel.

    Args:
        image: int32 (h * w,), each pixel's candidate.
        width: w.
        runs: uint32 (n, 2), the candidates' runs.
        relief: float32 (h * w,).
        boxes: int64 (candidates + 1, 4), zeros on entry.
        summits: int64 (candidates + 1,), filled with flat indices.
    """
    peaks = np.full(len(boxes), -np.inf, np.float32)
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        k, (y, x) = np.uint32(image[start]), divmod(np.int64(start), width)
        if boxes[k, 2] == 0:
            boxes[k, 0], boxes[k, 1] = y, x
        boxes[k, 1], boxes[k, 2], boxes[k, 3] = min(boxes[k, 1], x), y + 1, max(boxes[k, 3], x + stop - start)
        peak, summit = peaks[k], summits[k]
        for at in range(np.uint64(start), np.uint64(stop)):
            peak, summit = max(peak, relief[at]), np.int64(at) if relief[at] > peak else summit
        peaks[k], summits[k] = peak, summit


@kernel
def _sum_up(image: np.ndarray, width: int, runs: np.ndarray, planes: Planes, sums: np.ndarray) -> None:
    """Sums the `planes` over each candidate and over its ring.

    The ring is what lies RING_PX above, below or beside a pixel and is not the same candidate. A pixel of it
    counts each time that it is reached.

    Args:
        image: int32 (h * w,), each pixel's candidate.
        width: w.
        runs: uint32 (n, 2), the candidates' runs.
        planes: Of the same shape.
        sums: int64 (candidates + 1, 2, 5), zeros on entry: inside and in the ring, in the order of `Means`.
    """
    for run in range(len(runs)):
        start, stop = np.int64(runs[run, 0]), np.int64(runs[run, 1])
        k = image[start]
        inside = ring = (0, 0, 0, 0, 0)
        for at in range(start, stop):
            inside = _added(inside, planes, at, 1)
            for other in (at - RING_PX * width, at + RING_PX * width):
                ring = _added(ring, planes, other, int(image[np.uint32(other)] != k))
        for step in range(min(RING_PX, int(stop - start))):  # Only a run's ends can reach out of it sideways.
            for other in (int(start) + step - RING_PX, int(stop) - 1 - step + RING_PX):
                ring = _added(ring, planes, other, int(image[np.uint32(other)] != k))
        for i in range(len(inside)):
            sums[k, 0, i] += inside[i]
            sums[k, 1, i] += ring[i]


@subkernel
def _added(sums: Sums, planes: Planes, at: int, times: int) -> Sums:
    """`sums` with the pixel `at` of the `planes` added so many `times`."""
    votes, haematoxylin, rgb = planes
    return (
        sums[0] + times,
        sums[1] + times * votes[np.uint64(at)],
        sums[2] + times * haematoxylin[np.uint64(at)],
        sums[3] + times * rgb[np.uint64(3 * at)],
        sums[4] + times * rgb[np.uint64(3 * at + 1)],
    )
