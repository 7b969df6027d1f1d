"""The values of a mask, and whether smoothing has put some between those that were painted."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.slides.annotations.refusal import RefusedError

EXACT_REMEDY = (
    "Export it again as PNG or TIFF with one exact value for each class: no JPEG, "
    "no smooth brush, and only nearest-neighbour resizing."
)
TOO_SPECKLED = "the mask is too speckled to trace. Smooth it, or save it at a lower resolution."

_MAX_RUNS = 6_000_000
_MIN_BLENDS, _MIN_BLEND_PX = 3, 16  # Fewer could be small classes.
_MAX_RAMP_PX = 8  # between whole numbers in a row, which leave a ramp no other values


@dataclass(frozen=True)
class MaskValues:
    """One number for each pixel of a mask. The background's is 0."""

    codes: np.ndarray
    is_coloured: bool = False  # each code is 0xRRGGBB

    def channels(self, codes: np.ndarray) -> np.ndarray:
        """(..., 1 or 3): the grey value or the colour that each of `codes` stands for."""
        if not self.is_coloured:
            return codes[..., None]
        return np.stack([(codes >> shift).astype(np.uint8) for shift in (16, 8, 0)], -1)

    def name(self, code: float) -> str:
        """What the class of `code` is called."""
        return f"#{int(code):06x}" if self.is_coloured else f"{code:.0f}" if code % 1 == 0 else f"{code:g}"


class _Crossings(NamedTuple):
    """Each run of one code along a row or a column, with the codes before and after it."""

    before: np.ndarray
    code: np.ndarray
    after: np.ndarray
    length_px: np.ndarray


def packed(rgb: np.ndarray) -> np.ndarray:
    """0xRRGGBB for each colour in the (..., 3) array `rgb`."""
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]


def distinct(codes: np.ndarray) -> np.ndarray:
    """The values in `codes`, sorted. It is quick, since a mask's come in long runs."""
    flat = codes.ravel()
    return np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]]))


def solid_codes(codes: np.ndarray, side_px: int) -> np.ndarray:
    """The values that fill a square of `side_px` somewhere in `codes`."""
    if min(codes.shape) < side_px:
        return codes[:0, 0]
    corner = codes[:-1, :-1]
    is_even = (corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:])
    return distinct(corner[patches(is_even, side_px - 1)])


def patches(mask: np.ndarray, side_px: int) -> np.ndarray:
    """The middle of each square of `side_px` that lies within `mask`."""
    square = np.ones((side_px, side_px), np.uint8)
    return cv2.erode(mask.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)).view(bool)


def off_blend(colours: np.ndarray, first: np.ndarray, second: np.ndarray, overshoot: float = 0) -> np.ndarray:
    """How far each of `colours` lies from the line that joins `first` to `second`. Channels come last.

    The line runs on beyond each end by the share `overshoot` of its length.
    """
    span, offset = np.subtract(second, first, dtype=np.float32), np.subtract(colours, first, dtype=np.float32)
    share = np.vecdot(offset, span) / np.maximum(np.vecdot(span, span), 1e-12)
    return np.linalg.norm(offset - share.clip(-overshoot, 1 + overshoot)[..., None] * span, axis=-1)


def is_smoothed(mask: MaskValues) -> bool:
    """Whether the edges of `mask` pass through values that were never painted.

    Raises:
        RefusedError: If a thin rim could be a class as well as a smoothed edge.
    """
    runs = _crossings(mask.codes)
    before, middle, after = map(mask.channels, runs[:3])
    is_step = ((np.minimum(before, after) <= middle) & (middle <= np.maximum(before, after))).all(-1)
    blends = runs.code[is_step & (runs.length_px == 1)]
    blends = blends[~np.isin(blends, solid_codes(mask.codes, 3))]
    if len(blends) >= _MIN_BLEND_PX and len(np.unique(blends)) >= _MIN_BLENDS:
        return True
    is_step[is_step] = off_blend(middle[is_step], before[is_step], after[is_step]) < 2
    _refuse_rims(mask, runs, is_step)
    return False


def _crossings(codes: np.ndarray) -> _Crossings:
    found = []
    for lines in (codes, codes.T):
        is_start = np.ones(lines.shape, bool)
        is_start[:, 1:] = lines[:, 1:] != lines[:, :-1]
        if np.count_nonzero(is_start) > _MAX_RUNS / 2:
            raise RefusedError(TOO_SPECKLED)
        line, place = np.nonzero(is_start)
        code, length_px = lines[line, place], np.diff(line * lines.shape[1] + place)
        is_inner = line[:-2] == line[2:]
        found.append([part[is_inner] for part in (code[:-2], code[1:-1], code[2:], length_px[1:])])
    return _Crossings(*map(np.concatenate, zip(*found, strict=True)))


def _refuse_rims(mask: MaskValues, runs: _Crossings, is_step: np.ndarray) -> None:
    """Smoothing 0, 1 and 2 makes no new value: it puts a rim of 1 wherever 2 meets 0."""
    low, high = np.minimum(runs.before, runs.after), np.maximum(runs.before, runs.after)
    may_be_ramp = is_step & (runs.length_px <= _MAX_RAMP_PX) & (high - low == 2)
    is_rim = (is_step & (runs.length_px == 1)) | (may_be_ramp & (runs.length_px == 2))
    for code in np.unique(runs.code[may_be_ramp]):
        own = may_be_ramp & (runs.code == code)
        # A class that is nothing but a margin was meant as one. Rows and columns each count its pixels.
        if runs.length_px[own].sum() < runs.length_px[runs.code == code].sum() / 2:
            is_rim |= own
    rims, counts = np.unique(np.stack([low, runs.code, high], 1)[is_rim], axis=0, return_counts=True)
    for (first, code, second), count in zip(rims, counts, strict=True):
        if count >= _MIN_BLEND_PX and _is_much_of_border(count, runs, first, second):
            raise RefusedError(
                f"a thin rim of {mask.name(code)} runs between {mask.name(first)} and {mask.name(second)}, "
                f"as smoothing leaves one. {EXACT_REMEDY} If the rim is a class, give it the highest value."
            )


def _is_much_of_border(count: int, runs: _Crossings, first: float, second: float) -> bool:
    """Whether `count` crossings are a third of those from `first` to `second`, and a tenth of either's."""
    ends = np.concatenate([[runs.before, runs.code], [runs.code, runs.after]], 1)  # each border, twice
    has_first, has_second = (ends == first).any(0), (ends == second).any(0)
    return count > (has_first & has_second).sum() / 4 and count > min(has_first.sum(), has_second.sum()) / 20
