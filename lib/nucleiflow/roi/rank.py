"""Ranks segmentations of an image by the length of their two-phase code."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from nucleiflow.roi.codec.two_phase import compress
from nucleiflow.segmentation.mean_shift import mean_shift
from nucleiflow.segmentation.region_merging import merge_fisher, merge_mdl

SPATIAL_PX = (4, 8, 16)
RANGE_LEVELS = (4, 8, 16, 32)
_MERGERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "fisher": merge_fisher,
    "mdl": merge_mdl,
}

Candidate = tuple[str, np.ndarray]


class CodeLength(NamedTuple):
    """What one candidate costs, as `roi rank` prints it."""

    candidate: str
    regions: int
    segmentation_bytes: int
    pixel_bytes: int
    total_bytes: int


def mean_shift_sweep(grey: np.ndarray, merge: str | None = None) -> Iterator[Candidate]:
    """Named segmentations of `grey` at several bandwidths. `merge` is "fisher", "mdl" or None."""
    for spatial_px, range_levels in product(SPATIAL_PX, RANGE_LEVELS):
        name, regions = (
            f"mean shift hs={spatial_px} hr={range_levels}",
            mean_shift(grey, spatial_px, range_levels),
        )
        yield (f"{name} {merge}", _MERGERS[merge](regions, grey)) if merge else (name, regions)


def rank(
    grey: np.ndarray, candidates: Iterable[Candidate], predictor: str = "mean"
) -> tuple[list[CodeLength], np.ndarray]:
    """Codes an image with each segmentation. A single region always competes.

    Args:
        grey: uint8 (height, width).
        candidates: A name and a label image for each.
        predictor: A key of `two_phase.PREDICTORS`.

    Returns:
        The lengths from the shortest on, and the winner's labels.
    """
    best = np.ones(grey.shape, np.uint8)
    lengths = [_code_length(grey, "single region", best, predictor)]
    for name, labels in candidates:
        length = _code_length(grey, name, labels, predictor)
        if length.total_bytes < lengths[0].total_bytes:
            best = labels
        lengths = sorted([*lengths, length], key=lambda length: length.total_bytes)
    return lengths, best


def _code_length(grey: np.ndarray, name: str, labels: np.ndarray, predictor: str) -> CodeLength:
    segmentation, pixels, regions = compress(grey, labels, predictor)
    return CodeLength(name, regions, len(segmentation), len(pixels), len(segmentation) + len(pixels))
