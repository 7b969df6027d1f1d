"""Describes the window around each square of the class map (Meschino et al.), with its colour added."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nucleiflow.core.kernel import kernel
from nucleiflow.stain.density import UNMIX, Glass, density_table
from nucleiflow.tissue.classes.structure import (
    COARSE_PER_SQUARE,
    FINE_PER_SQUARE,
    describe_structure,
    window_mean,
)
from nucleiflow.tissue.squares import SQUARE_PX

Texture = Literal["fourier", "glcm"]

TEXTURE_COUNTS = {"fourier": 7, "glcm": 13}
COLOUR_COUNT, STRUCTURE_COUNT = 12, 81
_STRIDE = COARSE_PER_SQUARE  # texture pixels to a square
_LEVELS = 16
_RING_EDGES = (1e-6, 0.08, 0.13, 0.19, 0.27, 0.37, 0.5, 1)  # cycles per texture pixel


class Description(NamedTuple):
    """Which features describe a window."""

    texture: Texture
    window_squares: int  # odd
    with_structure: bool = True  # models of format version 1 have none

    @property
    def feature_count(self) -> int:
        return TEXTURE_COUNTS[self.texture] + COLOUR_COUNT + self.with_structure * STRUCTURE_COUNT

    def of(self, rgb: np.ndarray, glass: Glass) -> np.ndarray:
        """Describes the window round each square. The image is mirrored at its edges.

        Args:
            rgb: uint8 pixels of the analysis grid, in whole squares.
            glass: The colour of the slide's glass.

        Returns:
            float32 (rows, columns, features): the texture's, then those of colour, then those of structure.
        """
        table = np.ascontiguousarray(density_table(glass).T[:, None], np.float32)
        coarse = cv2.LUT(_reduced(rgb, _STRIDE), table)
        parts = [
            _texture(coarse, self.texture, self.window_squares),
            _colours(cv2.transform(coarse, UNMIX.T), self.window_squares),
        ]
        if self.with_structure:
            fine_red = cv2.LUT(_reduced(cv2.extractChannel(rgb, 0), FINE_PER_SQUARE), table[..., 0].clip(0))
            parts.append(describe_structure(fine_red, coarse, self.window_squares))
        return np.dstack(parts)


def _reduced(pixels: np.ndarray, pixels_per_square: int) -> np.ndarray:
    factor = pixels_per_square / SQUARE_PX
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def _texture(density: np.ndarray, texture: Texture, window_squares: int) -> np.ndarray:
    grey = np.pad(
        np.exp(-np.log(10) * cv2.transform(density, np.full((1, 3), 1 / 3))),
        window_squares // 2 * _STRIDE,
        "symmetric",
    )
    side = window_squares * _STRIDE
    if texture == "fourier":
        return _ring_amplitudes(grey.astype(np.float32), side)
    pattern = np.empty((*np.floor_divide(density.shape[:2], _STRIDE), TEXTURE_COUNTS["glcm"]), np.float32)
    _cooccurrence((grey * _LEVELS).clip(0, _LEVELS - 1).astype(np.uint8), side, pattern)
    return pattern


def _colours(stains: np.ndarray, window_squares: int) -> np.ndarray:
    """Haematoxylin, eosin and the rest: mean, deviation, local least and local greatest, centre-weighted."""

    def mean(image: np.ndarray) -> np.ndarray:
        return window_mean(image, _STRIDE, window_squares)

    average, near = mean(stains), np.ones((5, 5), np.uint8)
    deviation = np.sqrt(np.maximum(mean(stains**2) - average**2, 0))
    return np.dstack([average, deviation, mean(cv2.erode(stains, near)), mean(cv2.dilate(stains, near))])


def _ring_amplitudes(grey: np.ndarray, side: int) -> np.ndarray:
    """The amplitude in rings of each tapered window's half spectrum; rings make it blind to direction.

    Windows above one another share their rows' transforms, so two matrix products beat an FFT of each.
    """
    down, across = np.fft.fftfreq(side), np.fft.rfftfreq(side)
    taper = np.hanning(side + 2)[1:-1]
    vertical, horizontal = (
        (np.exp(-2j * np.pi * np.outer(np.arange(side), frequencies)) * taper[:, None]).astype(np.complex64)
        for frequencies in (down, across)
    )
    ring = np.digitize(np.hypot(down[:, None], across), _RING_EDGES)
    rings = (ring.repeat(2)[:, None] == np.arange(1, len(_RING_EDGES))).astype(np.float32)  # real, imaginary
    flat = np.outer(vertical.sum(0), horizontal.sum(0)).view(np.float32)  # the spectrum of a window of ones

    segments = np.ascontiguousarray(sliding_window_view(grey, side, 1)[:, ::_STRIDE])
    row_spectra = (segments @ horizontal.view(np.float32)).view(np.complex64).reshape(len(grey), -1)
    row_means = segments @ np.full(side, 1 / side, np.float32)
    powers = []
    for top in range(0, len(grey) - side + 1, _STRIDE):
        spectra = (
            (vertical.T @ row_spectra[top : top + side]).view(np.float32).reshape(side, -1, flat.shape[1])
        )
        centred = spectra.transpose(1, 0, 2) - row_means[top : top + side].mean(0)[:, None, None] * flat
        powers.append(np.square(centred).reshape(len(centred), -1) @ rings)
    return np.sqrt(powers)


@kernel
def _cooccurrence(levels: np.ndarray, side: int, out: np.ndarray) -> None:
    """Contrast, energy, entropy and greatest probability at 0, 90 and 45 degrees, then the mean level.

    Args:
        levels: uint8 (h, w), below _LEVELS, in texture pixels and padded so that every window fits.
        side: That of a window, in texture pixels.
        out: float32 (rows, columns, 13), filled for each square.
    """
    counts = np.zeros((_LEVELS, _LEVELS), np.int32)
    logs = np.zeros(2 * side * side)
    for count in range(1, len(logs)):
        logs[count] = np.log2(count)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            window = levels[row * _STRIDE : row * _STRIDE + side, column * _STRIDE : column * _STRIDE + side]
            for angle, (down, right) in enumerate(((0, 1), (1, 0), (1, 1))):
                for y in range(side - down):
                    for x in range(side - right):
                        counts[window[y + down, x], window[y, x + right]] += 1
                total = 2 * (side - down) * (side - right)
                contrast = energy = greatest = level = 0
                information = 0.0
                for i in range(_LEVELS):
                    for j in range(i + 1):
                        count, copies = counts[i, j] + counts[j, i], 1 + (i != j)
                        counts[i, j] = counts[j, i] = 0
                        contrast += copies * count * (i - j) ** 2
                        energy += copies * count * count
                        information += copies * count * logs[count]
                        greatest = max(greatest, count)
                        level += copies * count * (i + j)
                out[row, column, 4 * angle] = contrast / total
                out[row, column, 4 * angle + 1] = energy / total**2
                out[row, column, 4 * angle + 2] = logs[total] - information / total
                out[row, column, 4 * angle + 3] = greatest / total
                out[row, column, 12] = level / (2 * total * (_LEVELS - 1))
