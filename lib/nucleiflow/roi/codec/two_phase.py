"""A grey image as a segmentation, then its pixels given that: after Tabus, Hukkanen & Schiopu (2013).

The total length ranks segmentations. These bytes decode, but they are a measure and not a stored format.
"""

from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.core.partition import crack_edges, regions_between
from nucleiflow.roi.codec import arithmetic
from nucleiflow.roi.codec.arithmetic import code_residual, finish, start
from nucleiflow.roi.codec.boundaries import decode_partition, encode_partition
from nucleiflow.roi.codec.predictors import NEIGHBOURS, WEIGHT_ONE, gram_matrices, select_taps

# How many neighbours each predictor reads. One outside the pixel's region counts as the region's mean.
PREDICTORS = {"mean": 0, "median": 3, "least-squares": 4, "sparse": 12}

_MARGIN = 2
_MIN_FITTED_PX = 32  # smaller regions have no weights
_TAP_BITS = {"least-squares": -1e9, "sparse": 10.0}  # a negative cost keeps every tap
_ACTIVITY_LEVEL = np.searchsorted([4, 8, 16, 28, 48, 80, 140], np.arange(141), side="right")


class TwoPhase(NamedTuple):
    """The code of the segmentation, that of the pixels given it, and the number of regions."""

    segmentation: bytes
    pixels: bytes
    regions: int


def compress(grey: np.ndarray, labels: np.ndarray, predictor: str = "mean") -> TwoPhase:
    """Codes an image given a segmentation.

    Args:
        grey: uint8 (height, width).
        labels: Of the same shape. Each connected piece of a label, 0 included, is a region.
        predictor: A key of `PREDICTORS`.
    """
    edges = crack_edges(labels)
    regions = regions_between(edges) - 1
    areas = np.bincount(regions.ravel())
    means = np.rint(np.bincount(regions.ravel(), grey.ravel()) / areas).astype(np.int64)
    weights = np.zeros((len(areas), 1 + PREDICTORS[predictor]), np.int16)
    fitted = _fitted(areas, predictor)
    if fitted.any():
        weights[fitted] = _fit_weights(grey, regions, means, fitted, predictor)
    canvas, model = (
        np.pad(grey, _MARGIN).astype(np.uint8, order="C"),
        _model(regions, means, weights, predictor),
    )
    residuals = arithmetic.written(
        lambda stream: _code_pixels(stream, False, canvas, *model, arithmetic.fresh_states(16)),
        grey.size + 16,
    )
    tables = [means[:, None], arithmetic.fold(weights[fitted].astype(np.int64))]
    return TwoPhase(
        arithmetic.join_sections(*encode_partition(edges)),
        arithmetic.join_sections(*map(arithmetic.encode_table, tables), residuals),
        len(areas),
    )


def decompress(
    coded: TwoPhase, shape: tuple[int, int], predictor: str = "mean"
) -> tuple[np.ndarray, np.ndarray]:
    """The image of `shape` that was `coded` with `predictor`, and its regions numbered from 1."""
    tree, edges = arithmetic.split_sections(coded.segmentation, 2)
    regions = regions_between(decode_partition(tree, edges, shape)) - 1
    areas = np.bincount(regions.ravel())
    coded_means, coded_weights, residuals = arithmetic.split_sections(coded.pixels, 3)
    means = arithmetic.decode_table(coded_means, 1, len(areas)).ravel()
    weights = np.zeros((len(areas), 1 + PREDICTORS[predictor]), np.int16)
    fitted = _fitted(areas, predictor)
    if fitted.any():
        weights[fitted] = arithmetic.unfold(
            arithmetic.decode_table(coded_weights, weights.shape[1], len(areas))
        )
    canvas, model = np.pad(np.zeros(shape, np.uint8), _MARGIN), _model(regions, means, weights, predictor)
    _code_pixels(arithmetic.as_stream(residuals), True, canvas, *model, arithmetic.fresh_states(16))
    return canvas[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN], regions + 1


def _fitted(areas: np.ndarray, predictor: str) -> np.ndarray:
    return (areas >= _MIN_FITTED_PX) & (predictor in _TAP_BITS)


def _model(
    regions: np.ndarray, means: np.ndarray, weights: np.ndarray, predictor: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    return np.pad(regions, _MARGIN, constant_values=-1), means, weights, predictor == "median"


def _fit_weights(
    grey: np.ndarray, regions: np.ndarray, means: np.ndarray, fitted: np.ndarray, predictor: str
) -> np.ndarray:
    (height, width), target = grey.shape, 1 + PREDICTORS[predictor]
    centred = np.pad((grey - means[regions]).astype(np.int16), _MARGIN)
    padded_regions = np.pad(regions, _MARGIN)
    samples = np.ones((height, width, target + 1), np.int16)
    for tap, (dy, dx) in enumerate([*NEIGHBOURS[: target - 1], (0, 0)], 1):
        shifted = np.s_[_MARGIN + dy : _MARGIN + dy + height, _MARGIN + dx : _MARGIN + dx + width]
        samples[..., tap] = centred[shifted] * (padded_regions[shifted] == regions)
    used = fitted[regions]
    grams = gram_matrices(samples[used], (np.cumsum(fitted) - 1)[regions[used]], fitted.sum())
    weights = np.zeros((len(grams), target), np.int16)
    for gram, row in zip(grams, weights, strict=True):
        select_taps(gram, target, _TAP_BITS[predictor], row)
    return weights


@kernel
def _code_pixels(
    stream: np.ndarray,
    decoding: bool,
    canvas: np.ndarray,
    regions: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    median: bool,
    states: np.ndarray,
) -> int:
    """Codes every pixel, and returns the length of the code.

    Residuals are conditioned on eight levels of activity, and on being at the region's boundary.

    Args:
        stream: uint8 (bytes,).
        decoding: Whether `canvas` is filled from `stream`.
        canvas: uint8 (height, width), the image with its margin.
        regions: int32 (height, width), from 0, and -1 in the margin.
        means: int64 (regions,).
        weights: int16 (regions, 1 + neighbours), in 256ths: a constant, then one for each neighbour.
        median: Whether the median edge detector takes the place of the weights.
        states: int32 (16, 36), which are updated.
    """
    coder = start(stream, decoding)
    taps, errors = np.zeros(len(NEIGHBOURS), np.int64), np.zeros(canvas.shape, np.int16)
    for y in range(_MARGIN, canvas.shape[0] - _MARGIN):
        for x in range(_MARGIN, canvas.shape[1] - _MARGIN):
            region = regions[y, x]
            offset = np.int64(weights[region, 0])
            for k in range(weights.shape[1] - 1):
                there = y + NEIGHBOURS[k, 0], x + NEIGHBOURS[k, 1]
                taps[k] = canvas[there] - means[region] if regions[there] == region else 0
                offset += weights[region, k + 1] * taps[k]
            if median:
                west, north, corner = taps[0], taps[1], taps[2]
                offset = WEIGHT_ONE * min(max(west + north - corner, min(west, north)), max(west, north))
            guess = min(max(WEIGHT_ONE * means[region] + offset, 0), 255 * WEIGHT_ONE)
            activity = errors[y, x - 1] + errors[y - 1, x - 1] + errors[y - 1, x] + errors[y - 1, x + 1]
            boundary = regions[y, x - 1] != region or regions[y - 1, x] != region
            context = 2 * _ACTIVITY_LEVEL[min(activity, 140)] + boundary
            coder, value = code_residual(coder, stream, canvas[y, x] & 255, guess, states, context)
            canvas[y, x], errors[y, x] = value, abs(value * WEIGHT_ONE - guess) // WEIGHT_ONE
    return finish(coder, stream)
