"""How hard a slide was compressed, measured in its pixels.

JPEG and JPEG 2000 round the coefficients of a transform to whole steps. In a picture that was never
compressed, small coefficients are commoner than large ones. In one that was, none lies between zero and the
first step. That gap outlasts cropping and saving again, and neither blur nor pale stain makes one.
"""

import math
from functools import cache
from statistics import median_low
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.slides.slide import Slide

# A little below this the default method loses 4% of the nuclei: `benchmarks/checks.py compression`.
LEAST_QUALITY = 29

PATCH_PX = 256  # of level 0
FEWEST_PATCHES, MOST_PATCHES, BOXES_PER_PATCH = 2, 4, 6  # so that a small image costs little
LONGEST_PERIOD_PX = 16

# The sizes of coefficients are counted in bins of their square root, which keeps small steps apart.
_BINS, _BINS_PER_ROOT = 128, 7
_SIZES = (np.arange(_BINS) / _BINS_PER_ROOT) ** 2
_SIZES_IN_STEPS = _SIZES[:, None] / np.geomspace(3, 260, 48)  # a column for each step that is tried
_IN_GAP = (np.abs(_SIZES_IN_STEPS - 0.5) < 0.2).astype(np.float32)
_AT_STEP = (np.abs(_SIZES_IN_STEPS - 1) < 0.2).astype(np.float32)

_GREEN, _RED_CHROMA = (0.0, 1.0, 0.0), (0.5, -0.4187, -0.0813)
# The low-pass and high-pass analysis filters of JPEG 2000's two wavelets, from the centre outwards.
_WAVELET_9_7 = (0.60295, 0.26686, -0.07822, -0.01686, 0.02675), (1.11509, -0.59127, -0.05754, 0.09127)
_WAVELET_5_3 = (0.75, 0.25, -0.125), (1.0, -0.5)


class _Coefficient(NamedTuple):
    """One coefficient of a codec's transform."""

    channel: tuple[float, float, float]  # the weights of red, green and blue
    kernels: list[tuple[np.ndarray, np.ndarray]]  # down and across; several, if they share a step
    period_px: tuple[int, int]  # it is stored once in so many rows and columns
    step_at_50: float  # at ANALYSIS_MPP, this step costs as many nuclei as a 4:2:0 JPEG of quality 50
    mpp_power: int = 2  # the cost of a step grows with this power of the pixel size


def compression_quality(slide: Slide, tissue: list[Box]) -> int | None:
    """The quality of an ordinary JPEG (4:2:0, at 0.5 um/px) that costs as many nuclei as `slide`'s codec did.

    Args:
        slide: A few patches of its level 0 are read.
        tissue: Boxes of the analysis grid that hold tissue, such as those of the sample.

    Returns:
        From 1 to 100, which is no trace of compression. None without any box.
    """
    if not tissue:
        return None
    places = list(dict.fromkeys(_patch_at(box, slide.grid) for box in tissue))
    count = min(max(len(tissue) // BOXES_PER_PATCH, FEWEST_PATCHES), MOST_PATCHES)
    spread = np.linspace(0, len(places), min(len(places), 2 * MOST_PATCHES), endpoint=False, dtype=int)
    # Glass has no coefficients to round, so the patches with the most contrast are measured.
    by_contrast = sorted((slide.read(places[i]) for i in spread), key=lambda rgb: -rgb[::4, ::4, 1].std())
    patches = [rgb.astype(np.float32) for rgb in by_contrast[:count]]
    coarseness = math.sqrt(slide.grid.mpp_x * slide.grid.mpp_y) / ANALYSIS_MPP
    scale = max(_step(patches, c) / c.step_at_50 * coarseness**c.mpp_power for c in _coefficients())
    return max(1, round(50 / scale if scale > 1 else 100 - 50 * scale))  # as libjpeg scales its tables


def is_overcompressed(quality: int | None) -> bool:
    """Whether a `quality` from `compression_quality` is low enough to lose nuclei."""
    return quality is not None and quality < LEAST_QUALITY


def _patch_at(box: Box, grid: Grid) -> Box:
    """The patch of level 0 at the centre of an analysis `box`. All lie alike on a codec's blocks."""

    def start(centre_px: float, size_px: int) -> int:
        last = max(0, size_px - PATCH_PX) // LONGEST_PERIOD_PX * LONGEST_PERIOD_PX
        return min(int(centre_px) // PATCH_PX * PATCH_PX, last)

    top = start((box.top + box.bottom) / 2 * grid.step_y, grid.height_px)
    left = start((box.left + box.right) / 2 * grid.step_x, grid.width_px)
    return Box(top, left, top + PATCH_PX, left + PATCH_PX).clipped((grid.height_px, grid.width_px))


def _step(patches: list[np.ndarray], coefficient: _Coefficient) -> float:
    """The step to which `coefficient` was rounded in the float32 RGB `patches`, or 0."""
    counts = [_count_sizes(patch, coefficient) for patch in patches]
    # Together they show a fainter gap, unless the slide was stitched from pictures with blocks of their own.
    return max(_step_after_gap(np.sum(counts, 0)), median_low(map(_step_after_gap, counts)))


def _count_sizes(patch: np.ndarray, coefficient: _Coefficient) -> np.ndarray:
    """(offsets, bins): a histogram of the coefficient's size for each place where the blocks may start."""
    channel = cv2.transform(patch, np.array([coefficient.channel], np.float32))
    offsets = _offsets(*coefficient.period_px)
    counts = np.zeros((math.prod(coefficient.period_px), _BINS), np.float32)
    for down, across in coefficient.kernels:
        values = cv2.sepFilter2D(channel, -1, across, down, anchor=(0, 0))[: 1 - len(down), : 1 - len(across)]
        if values.size:
            bins = cv2.convertScaleAbs(cv2.sqrt(np.abs(values)), alpha=_BINS_PER_ROOT)
            pairs = [offsets[: bins.shape[0], : bins.shape[1]], bins]
            counts += cv2.calcHist(pairs, [0, 1], None, counts.shape, [0, len(counts), 0, _BINS])
    return counts


def _step_after_gap(counts: np.ndarray) -> float:
    """The largest size that has a gap below it at one offset but not at the others, or 0."""
    in_gap, at_step = counts @ _IN_GAP, counts @ _AT_STEP
    usual = in_gap.mean(0)
    # A thin tail has gaps by chance, the more so where a picture repeats itself.
    sizes = counts.mean(0)
    textured, beyond = sizes[_SIZES > 1].sum(), sizes @ (_SIZES_IN_STEPS > 0.3)
    is_common = (usual >= max(40, 0.03 * textured)) & (beyond >= 0.15 * textured)
    found = is_common & (at_step >= 10) & (in_gap < 0.3 * np.minimum(usual, at_step))
    if not found.any():
        return 0.0
    largest = np.flatnonzero(found.any(0))[-1]
    offset = np.argmin(np.where(found[:, largest], in_gap[:, largest] / (at_step[:, largest] + 1), 1))
    near = np.abs(_SIZES_IN_STEPS[:, largest] - 0.95) < 0.3
    return float(np.average(_SIZES[near], weights=counts[offset, near]))


@cache
def _offsets(rows: int, columns: int) -> np.ndarray:
    y, x = np.indices((PATCH_PX, PATCH_PX))
    return (y % rows * columns + x % columns).astype(np.uint8)


@cache
def _coefficients() -> list[_Coefficient]:
    """Nuclei are lost with the detail of colour, so a YCbCr JPEG is judged by its chroma."""
    return [
        _jpeg_chroma(2, 2, step_at_50=17),  # 4:2:0
        _jpeg_chroma(1, 2, step_at_50=26),  # 4:2:2
        _jpeg_chroma(1, 1, step_at_50=40),  # 4:4:4
        # RGB, as Aperio saves it; and any JPEG so coarse that no chroma is left to measure.
        _Coefficient(_GREEN, [(_cosine(1), _cosine(1))], (8, 8), step_at_50=40),
        _jpeg_2000_detail(*_WAVELET_9_7, step_at_50=28),
        _jpeg_2000_detail(*_WAVELET_5_3, step_at_50=18),
    ]


def _jpeg_chroma(rows: int, columns: int, step_at_50: float) -> _Coefficient:
    """The slope of chroma over a block, where each of its samples covers `rows` by `columns` pixels."""
    kernels = [(_cosine(order, rows), _cosine(1 - order, columns)) for order in (0, 1)]
    return _Coefficient(_RED_CHROMA, kernels, (8 * rows, 8 * columns), step_at_50)


def _cosine(order: int, sample_px: int = 1) -> np.ndarray:
    """A basis function of JPEG's transform, for a channel whose samples each cover `sample_px`."""
    wave = np.cos((np.arange(8) + 0.5) * order * np.pi / 8)
    return (wave / np.linalg.norm(wave)).repeat(sample_px) / sample_px


def _jpeg_2000_detail(low: tuple[float, ...], high: tuple[float, ...], step_at_50: float) -> _Coefficient:
    """The third level of the wavelet with the filters `low` and `high`: the finer ones may be left empty."""
    kernels = [(_cascade(low, low, high), _cascade(low, low, low))]
    return _Coefficient(_GREEN, kernels, (8, 8), step_at_50, mpp_power=1)


def _cascade(*filters: tuple[float, ...]) -> np.ndarray:
    """One kernel for symmetric `filters` in turn, each of which is followed by halving."""
    kernel = np.ones(1)
    for level, half in enumerate(filters):
        taps = np.zeros((2 * len(half) - 2) * 2**level + 1)
        taps[:: 2**level] = *half[:0:-1], *half
        kernel = np.convolve(kernel, taps)
    return kernel / np.linalg.norm(kernel)
