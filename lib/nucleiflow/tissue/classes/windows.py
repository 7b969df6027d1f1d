"""Describes the window around each square of the class map (Meschino et al.), with its colour added."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.core.kernel import kernel
from nucleiflow.stain.density import UNMIX, Glass, density_table
from nucleiflow.tissue.classes.model import Texture, TissueModel
from nucleiflow.tissue.squares import SQUARE_PX, squares_under

_STRIDE = 4  # texture pixels to a square
_LEVELS = 16
_BATCH_SQUARES = 192  # few enough for their distances to stay in the processor's cache
_RING_EDGES = (1e-6, 0.08, 0.13, 0.19, 0.27, 0.37, 0.5, 1)  # cycles per texture pixel


@dataclass(frozen=True)
class Picture:
    """A slide on the analysis grid. Its methods take boxes of squares.

    Args:
        read: Gives the uint8 RGB pixels of a box of the analysis grid.
        shape_px: The shape of that grid.
        glass: The colour of the slide's glass.
    """

    read: Callable[[Box], np.ndarray]
    shape_px: tuple[int, int]
    glass: Glass

    @property
    def shape(self) -> tuple[int, int]:
        """In squares."""
        return squares_under(Box(0, 0, *self.shape_px)).shape

    def pixels(self, squares: Box) -> np.ndarray:
        """The RGB of the box `squares`. A square cut by the slide's edge is completed by mirroring."""
        whole = scaled(squares, SQUARE_PX)
        rgb = self.read(whole.clipped(self.shape_px))
        missing = np.subtract((*whole.shape, 3), rgb.shape)
        return np.pad(rgb, [(0, count) for count in missing], "symmetric") if missing.any() else rgb

    def features(self, squares: Box, texture: Texture, window_squares: int) -> np.ndarray:
        """`describe` for the box `squares`, with `texture` and `window_squares`, in its true surroundings."""
        seen = squares.grown(window_squares // 2 + 1).clipped(self.shape)
        return describe(self.pixels(seen), self.glass, texture, window_squares)[within(squares, seen)]

    def classify(
        self, squares: Box, model: TissueModel, wanted: Callable[[Box], np.ndarray] | None = None
    ) -> np.ndarray:
        """The class of each square. Neighbours pool their votes.

        Args:
            squares: The box to classify.
            model: The classes, and how to tell them apart.
            wanted: Gives the mask of the squares in a box that take part. By default all do.

        Returns:
            uint8 of the box's shape: from 1 in the order of `model.classes`, and 0 where not wanted.
        """
        voting = squares.grown(1).clipped(self.shape)
        voters = wanted(voting) if wanted else np.ones(voting.shape, bool)
        features = self.features(voting, model.texture, model.window_squares)[voters]
        batches = np.array_split(features, len(features) // _BATCH_SQUARES + 1)
        votes = np.zeros((*voting.shape, len(model.classes)), np.float32)
        votes[voters] = np.concatenate(list(map(model.network().votes, batches)))
        codes = (cv2.blur(votes, (3, 3)).argmax(2) + 1) * voters
        return codes[within(squares, voting)].astype(np.uint8)


def block_counts(mask: np.ndarray, side: int) -> np.ndarray:
    """How many true pixels each block of `side` holds in `mask`. The last blocks may be cut short."""
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], side), 0, np.uint16)
    return np.add.reduceat(rows, np.arange(0, mask.shape[1], side), 1, np.uint16)


def describe(rgb: np.ndarray, glass: Glass, texture: Texture, window_squares: int) -> np.ndarray:
    """Describes the window round each square. The image is mirrored at its edges.

    Args:
        rgb: uint8 pixels of the analysis grid, in whole squares.
        glass: The colour of the slide's glass.
        texture: Rings of the Fourier amplitude, or co-occurrence statistics.
        window_squares: The side of a window; odd.

    Returns:
        (rows, columns, features): the texture's, then twelve of colour.
    """
    rows, columns = rgb.shape[0] // SQUARE_PX, rgb.shape[1] // SQUARE_PX
    small = cv2.resize(rgb, (columns * _STRIDE, rows * _STRIDE), interpolation=cv2.INTER_AREA)
    density = cv2.LUT(small, np.ascontiguousarray(density_table(glass).T[:, None], np.float32))
    grey = np.pad(
        np.exp(-np.log(10) * cv2.transform(density, np.full((1, 3), 1 / 3))),
        window_squares // 2 * _STRIDE,
        "symmetric",
    )
    side = window_squares * _STRIDE
    if texture == "fourier":
        pattern = _ring_amplitudes(grey.astype(np.float32), side)
    else:
        pattern = np.empty((rows, columns, 13), np.float32)
        _cooccurrence((grey * _LEVELS).clip(0, _LEVELS - 1).astype(np.uint8), side, pattern)
    return np.dstack([pattern, _colours(cv2.transform(density, UNMIX.T), window_squares)])


def _colours(stains: np.ndarray, window_squares: int) -> np.ndarray:
    """Haematoxylin, eosin and the rest: mean, deviation, local least and local greatest, centre-weighted."""
    size = stains.shape[1] // _STRIDE, stains.shape[0] // _STRIDE

    def mean(image: np.ndarray) -> np.ndarray:
        per_square = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(
            per_square, (window_squares, window_squares), 0, borderType=cv2.BORDER_REFLECT
        )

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
