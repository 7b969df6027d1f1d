"""The pixels under a mask, by sparse linear prediction and adaptive arithmetic coding.

Cutouts share predictors and starting statistics, and nothing else, so each decodes alone. A pixel's
predictor depends on which neighbours lie under the mask, and on its place in the slide's 2 x 2 or 8 x 8
grid: scanners subsample colour and compress in blocks, which makes some places far easier than others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel, leaf
from nucleiflow.roi.codec import arithmetic
from nucleiflow.roi.codec.arithmetic import MalformedError, code_residual, finish, start
from nucleiflow.roi.codec.predictors import MAX_WEIGHT, NEIGHBOURS, WEIGHT_ONE, gram_matrices, select_taps

# A pattern says which neighbours lie under the mask. There are 16 for the nearest four, one more for when
# the nearest 12 all do, and one for when all 18 do.
_PATTERNS = 18
_PERIODS = (1, 2, 8)  # a pattern has a predictor for each place in a block with this side
_MARGIN = 3
# Taps: a constant, three channels of each neighbour, and the pixel's own channels. Padded for SIMD.
_OWN = 1 + 3 * len(NEIGHBOURS)
_TAPS, _PADDED_TAPS = _OWN + 2, 64
_MAX_SPREAD = 4095
# Expected errors, in 16ths, fall into levels of about a third of an octave.
_LEVEL_STARTS = (
    2,
    3,
    4,
    6,
    8,
    10,
    13,
    16,
    20,
    25,
    32,
    40,
    50,
    64,
    80,
    100,
    128,
    160,
    200,
    256,
    320,
    400,
    512,
)
_LEVELS = len(_LEVEL_STARTS) + 1
_LEVEL_OF = np.searchsorted(_LEVEL_STARTS, np.arange(513), side="right")
_STARTING_COUNT = 100

# Only the encoder uses these, so changing them does not change the format.
_TAP_BITS, _PREDICTOR_BITS = 28.0, 40.0
_FITTED_PIXELS = 1 << 18
_WARM_UP_PIXELS = 1 << 16


class Cutout(NamedTuple):
    """A box of the image with a mask over it. `top` and `left` place it on the scanner's grid of blocks."""

    top: int
    left: int
    mask: np.ndarray
    pixels: np.ndarray  # uint8 (height, width, 1 or 3)


@dataclass(frozen=True)
class PixelCoder:
    """The predictors and starting statistics that a layer's cutouts share."""

    periods: np.ndarray  # per pattern
    weights: np.ndarray  # int16 (predictors, channels, _PADDED_TAPS)
    spreads: np.ndarray  # int64 (predictors, channels): the typical error, in 16ths
    priors: np.ndarray  # per adaptive state: the chance of a one in 256ths, or 0 for a fresh state

    @classmethod
    def fit(cls, cutouts: Sequence[Cutout]) -> "PixelCoder":
        """A coder fitted to the pixels under the masks of `cutouts`, of which there is at least one."""
        channels = cutouts[0].pixels.shape[2]
        samples, patterns, places = _training_samples(cutouts)
        fits = [
            _fit_pattern(samples[patterns == pattern], places[patterns == pattern], channels)
            for pattern in range(_PATTERNS)
        ]
        periods, weights, spreads = zip(*fits, strict=True)
        states = arithmetic.fresh_states(channels * _LEVELS)
        cold = cls(np.array(periods), np.concatenate(weights), np.concatenate(spreads), np.zeros_like(states))
        if len(cutouts) == 1:
            return cold  # Starting statistics pay for their bytes only when several cutouts share them.
        boxed_pixels = sum(cutout.mask[:64, :64].size for cutout in cutouts)
        for top, left, mask, pixels in cutouts[:: 1 + boxed_pixels // _WARM_UP_PIXELS]:
            corner = _canvas(mask[:64, :64], pixels[:64, :64])
            cold._code(np.empty(0, np.uint8), False, corner, top, left, states)
        priors = np.where(states & 255 >= 16, np.maximum(states >> 22, 1), 0)
        return cls(cold.periods, cold.weights, cold.spreads, priors)

    @property
    def channels(self) -> int:
        """1 for grey, 3 for RGB."""
        return self.weights.shape[1]

    def encode(self, cutout: Cutout) -> bytes:
        """The code of the pixels under the mask of `cutout`. The mask is not in it."""
        canvas = _canvas(cutout.mask, cutout.pixels)
        return arithmetic.written(
            lambda stream: self._code(stream, False, canvas, cutout.top, cutout.left, self._states.copy()),
            cutout.pixels.size * 9 // 8 + 16,
        )

    def decode(self, data: bytes, top: int, left: int, mask: np.ndarray) -> np.ndarray:
        """The pixels in `data`, given their cutout's `top`, `left` and `mask`.

        Returns:
            uint8 (height, width, channels), zero outside the mask.
        """
        canvas = _canvas(mask, np.zeros((1, 1, self.channels), np.uint8))
        self._code(arithmetic.as_stream(data), True, canvas, top, left, self._states.copy())
        return canvas[_MARGIN:, _MARGIN:-_MARGIN, _channel_order(self.channels)]

    def to_bytes(self) -> bytes:
        """The periods, predictors and statistics, as a layer's model stores them."""
        weights = arithmetic.fold(self.weights.reshape(-1, _PADDED_TAPS)[:, :_TAPS].astype(np.int64))
        return arithmetic.join_sections(
            bytes(self.periods.tolist()),
            arithmetic.encode_table(np.column_stack([weights, self.spreads.ravel()])),
            arithmetic.encode_table(self.priors),
        )

    @classmethod
    def from_bytes(cls, data: bytes, channels: int) -> "PixelCoder":
        """The coder for that many `channels` in `data`. Raises MalformedError if it is not one."""
        periods, predictors, statistics = arithmetic.split_sections(data, 3)
        if len(periods) != _PATTERNS or not set(periods) <= set(_PERIODS):
            raise MalformedError("its predictors' periods are not 1, 2 or 8")
        rows = channels * sum(period**2 for period in periods)
        table = arithmetic.decode_table(predictors, _TAPS + 1, rows)
        contexts, states = arithmetic.fresh_states(channels * _LEVELS).shape
        priors = arithmetic.decode_table(statistics, states, contexts)
        if len(table) != rows or len(priors) != contexts:
            raise MalformedError("some predictors or statistics are missing")
        if table[:, :-1].max() > 2 * MAX_WEIGHT or table[:, -1].max() > _MAX_SPREAD or priors.max() > 255:
            raise MalformedError("a predictor or a statistic is out of range")
        weights = np.zeros((rows // channels, channels, _PADDED_TAPS), np.int16)
        weights[..., :_TAPS] = arithmetic.unfold(table[:, :-1]).reshape(-1, channels, _TAPS)
        return cls(np.array(list(periods)), weights, table[:, -1].reshape(-1, channels).copy(), priors)

    @cached_property
    def _states(self) -> np.ndarray:
        learnt = (2 * self.priors + 1) << 21 | _STARTING_COUNT
        return np.where(self.priors, learnt, arithmetic.FRESH_STATE).astype(np.int32)

    @cached_property
    def _predictor_of(self) -> np.ndarray:
        """The index of the predictor for each pattern and place."""
        periods, places = self.periods[:, None], np.arange(64)
        return np.cumsum(periods**2, axis=0) - periods**2 + _phase(places, periods)

    def _code(
        self, stream: np.ndarray, decoding: bool, canvas: np.ndarray, top: int, left: int, states: np.ndarray
    ) -> int:
        model = self._predictor_of, self.weights, self.spreads, states
        return _code_pixels(stream, decoding, _packed(canvas), int(top), int(left), *model)


def _channel_order(channels: int) -> list[int]:
    """Green goes first. The order is its own inverse."""
    return [1, 0, 2] if channels == 3 else [0]


def _canvas(mask: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Four bytes a pixel, the last being the mask, with a margin for the neighbours."""
    canvas = np.zeros((mask.shape[0] + _MARGIN, mask.shape[1] + 2 * _MARGIN, 4), np.uint8)
    for target, source in enumerate(_channel_order(pixels.shape[2])):
        canvas[_MARGIN:, _MARGIN:-_MARGIN, target] = pixels[..., source]
    canvas[_MARGIN:, _MARGIN:-_MARGIN, 3] = mask
    return canvas


def _packed(canvas: np.ndarray) -> np.ndarray:
    """A view with one int32 a pixel, so that a kernel loads the colours and the mask at once."""
    return canvas.view("<i4").reshape(canvas.shape[:2])


def _phase(places: np.ndarray, period: int | np.ndarray) -> np.ndarray:
    """Which of a period's predictors each place uses. A place is 8 * (y mod 8) + x mod 8."""
    return places // 8 % period * period + places % period


def _training_samples(cutouts: Sequence[Cutout]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The taps, pattern and place of evenly spaced pixels."""
    total = sum(int(np.count_nonzero(cutout.mask)) for cutout in cutouts)
    step = total // _FITTED_PIXELS | 1  # odd, so that it visits every place
    samples = np.zeros((total // step + 1, _OWN + 3), np.int16)
    classes, seen = np.zeros(len(samples), np.int16), 0
    for top, left, mask, pixels in cutouts:
        seen = _collect(_packed(_canvas(mask, pixels)), int(top), int(left), seen, step, samples, classes)
    count = -(-seen // step)
    return samples[:count], classes[:count] >> 6, classes[:count] & 63


def _fit_pattern(
    samples: np.ndarray, places: np.ndarray, channels: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The period that describes these samples most briefly, with its weights and spreads."""
    periods = [period for period in _PERIODS if period == 1 or len(samples) >= 32 * period**2]
    finest = periods[-1]
    fine_grams = gram_matrices(samples, _phase(places, finest), finest**2)
    fits = []
    for period in periods:
        repeats = finest // period
        grams = fine_grams.reshape(repeats, period, repeats, period, -1).sum(axis=(0, 2))
        grams = grams.reshape(period**2, *fine_grams.shape[1:])
        weights = np.zeros((len(grams), channels, _PADDED_TAPS), np.int16)
        bits, errors = np.zeros((2, len(grams), channels))
        for phase, channel in np.ndindex(bits.shape):
            bits[phase, channel], errors[phase, channel] = select_taps(
                grams[phase], _OWN + channel, _TAP_BITS, weights[phase, channel]
            )
        deviations = np.sqrt((errors + 50) / (grams[:, :1, 0] + 1))  # a pattern never seen gets about 7
        spreads = np.clip(np.rint(12 * deviations), 1, _MAX_SPREAD).astype(np.int64)
        fits.append(((bits + _PREDICTOR_BITS).sum(), (period, weights, spreads)))
    return min(fits, key=lambda fit: fit[0])[1]


@leaf
def _gather(canvas: np.ndarray, y: int, x: int, last: int, taps: np.ndarray) -> tuple[int, int]:
    """Fills the neighbours' taps of one pixel.

    Args:
        canvas: int32 (height, width), from `_packed`.
        y: The pixel's row in it.
        x: Its column.
        last: The pixel coded before it, which is the reference if no near neighbour is in the mask.
        taps: int16, at least (_TAPS,).

    Returns:
        The pattern, and the reference pixel that the taps are differences from.
    """
    reference = last
    for k in range(3, -1, -1):
        pixel = canvas[np.uint64(y + NEIGHBOURS[k, 0]), np.uint64(x + NEIGHBOURS[k, 1])]
        reference = pixel if pixel >> 24 else reference
    inside = 0
    for k in range(len(NEIGHBOURS)):
        pixel = canvas[np.uint64(y + NEIGHBOURS[k, 0]), np.uint64(x + NEIGHBOURS[k, 1])]
        inside |= pixel >> 24 << k
        pixel = pixel if pixel >> 24 else reference
        for channel in range(3):
            taps[1 + 3 * k + channel] = (pixel >> 8 * channel & 255) - (reference >> 8 * channel & 255)
    taps[0], taps[_OWN], taps[_OWN + 1] = 1, 0, 0
    return (inside & 15) + (inside & 0xFFF == 0xFFF) + (inside == 0x3FFFF), reference


@kernel
def _collect(
    canvas: np.ndarray, top: int, left: int, seen: int, step: int, samples: np.ndarray, classes: np.ndarray
) -> int:
    """Samples the masked pixels of one cutout. Returns `seen` plus their number.

    Args:
        canvas: int32 (height, width), from `_packed`.
        top: The cutout's, in the image.
        left: Likewise.
        seen: The masked pixels of earlier cutouts.
        step: One pixel in this many is sampled.
        samples: int16 (n, _OWN + 3), which gets each sample's taps and its own channels.
        classes: int16 (n,), which gets 64 * pattern + place.
    """
    last = 0x808080
    for y in range(_MARGIN, canvas.shape[0]):
        for x in range(_MARGIN, canvas.shape[1] - _MARGIN):
            if canvas[y, x] >> 24:
                if seen % step == 0:
                    taps = samples[seen // step]
                    pattern, reference = _gather(canvas, y, x, last, taps)
                    for channel in range(3):
                        shift = 8 * channel
                        taps[_OWN + channel] = (canvas[y, x] >> shift & 255) - (reference >> shift & 255)
                    classes[seen // step] = (
                        pattern << 6 | (top + y - _MARGIN & 7) << 3 | left + x - _MARGIN & 7
                    )
                last = canvas[y, x]
                seen += 1
    return seen


@kernel
def _code_pixels(
    stream: np.ndarray,
    decoding: bool,
    canvas: np.ndarray,
    top: int,
    left: int,
    predictor_of: np.ndarray,
    weights: np.ndarray,
    spreads: np.ndarray,
    states: np.ndarray,
) -> int:
    """Codes the masked pixels of one cutout, and returns the length of their code.

    Args:
        stream: uint8 (bytes,).
        decoding: Whether `canvas` is filled from `stream`.
        canvas: int32 (height, width), from `_packed`.
        top: The cutout's, in the image.
        left: Likewise.
        predictor_of: int64 (_PATTERNS, 64 places).
        weights: int16 (predictors, channels, _PADDED_TAPS), in 256ths.
        spreads: int64 (predictors, channels), in 16ths.
        states: int32 (channels * _LEVELS, 36), which are updated.
    """
    coder = start(stream, decoding)
    taps = np.zeros(_PADDED_TAPS, np.int16)
    # Recent rows' errors, in the high 32 bits, and expected spreads, in the low. One sum then adds both.
    past = np.zeros((4, canvas.shape[1], 3), np.int64)
    last = 0x808080
    for y in range(_MARGIN, canvas.shape[0]):
        row, up, two_up = y & 3, y - 1 & 3, y - 2 & 3
        for x in range(_MARGIN, canvas.shape[1] - _MARGIN):
            past[row, x, 0] = past[row, x, 1] = past[row, x, 2] = 0
            if not canvas[y, x] >> 24:
                continue
            pattern, reference = _gather(canvas, y, x, last, taps)
            predictor = predictor_of[pattern, (top + y - _MARGIN & 7) << 3 | left + x - _MARGIN & 7]
            last, earlier = 0, 0
            for channel in range(weights.shape[1]):
                total: Any = np.int32(0)  # 32 bits, so that the sum is vectorised
                for tap in range(_PADDED_TAPS):
                    total = np.int32(total + weights[predictor, channel, tap] * taps[tap])
                base = reference >> 8 * channel & 255
                guess = min(max(base * WEIGHT_ONE + total, 0), 255 * WEIGHT_ONE)

                near = 2 * (past[row, x - 1, channel] + past[up, x, channel]) + earlier
                near += past[up, x - 1, channel] + past[up, x + 1, channel]
                near += past[row, x - 2, channel] + past[two_up, x, channel]
                spread = spreads[predictor, channel]
                expected = spread * ((near >> 32) + 32) // ((near & 0xFFFFFFFF) + 32)
                context = channel * _LEVELS + _LEVEL_OF[min(expected, 512)]

                coder, value = code_residual(
                    coder, stream, canvas[y, x] >> 8 * channel & 255, guess, states, context
                )
                taps[_OWN + channel] = value - base
                past[row, x, channel] = abs(value * WEIGHT_ONE - guess) >> 4 << 32 | spread
                earlier += past[row, x, channel]
                last |= value << 8 * channel
            canvas[y, x] = last | 1 << 24
    return finish(coder, stream)
