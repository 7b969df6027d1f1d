"""Nuclei from further out: how many there are in each place, and what they are like."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.viewer.columns import Values
from nucleiflow.viewer.nuclei import Nuclei
from nucleiflow.viewer.tiles import Window

BIN_PX = 4
SMOOTHING_UM = 20.0
HOTSPOT_DIAMETER_UM = 500.0


def density_tile(nuclei: Nuclei, window: Window, shown: np.ndarray, colour: Values | None) -> np.ndarray:
    """float32 (2, rows, columns) for each bin of BIN_PX: nuclei per mm2, and their typical value.

    Args:
        nuclei: The slide's.
        window: The tile.
        shown: Which of them count.
        colour: The column that colours them, if any. Typical is its commonest class, or else its mean.
    """
    bins = Window(scaled(window.box, 1 / BIN_PX), window.pixel_um * BIN_PX)
    sigma = max(SMOOTHING_UM / bins.pixel_um, 0.8)
    wider = Window(bins.box.grown(math.ceil(4 * sigma)), bins.pixel_um)
    sums: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(wider.box.shape, np.float32))
    for rows, places in _binned(nuclei, shown, wider):
        sums["all"] += _sums(places, wider.box)
        if colour and colour.classes is not None:
            codes = colour.numbers[rows]
            for code in np.flatnonzero(np.bincount(codes.astype(np.int32))).tolist():
                sums[code] += _sums(places[codes == code], wider.box)
        elif colour:
            known = np.isfinite(values := colour.numbers[rows])
            sums["known"] += _sums(places[known], wider.box)
            sums["values"] += _sums(places[known], wider.box, values[known])

    def smoothed(key: str | int) -> np.ndarray:
        return cv2.GaussianBlur(sums[key], (0, 0), sigma)[within(bins.box, wider.box)]

    typical = np.full(bins.box.shape, np.nan, np.float32)
    if classes := sorted(key for key in sums if isinstance(key, int)):
        typical[:] = np.take(classes, np.argmax(list(map(smoothed, classes)), 0))
    elif colour:
        np.divide(smoothed("values"), count := smoothed("known"), out=typical, where=count > 0)
    return np.stack([smoothed("all") / (bins.pixel_um / 1000) ** 2, typical])


def counts(nuclei: Nuclei, shown: np.ndarray, bin_um: float) -> np.ndarray:
    """How many of the `nuclei` that are `shown` lie in each bin of `bin_um`, from the slide's corner."""
    rows, columns = (int(axis.max(initial=0) / bin_um) + 1 for axis in (nuclei.y_um, nuclei.x_um))
    everywhere = Window(Box(0, 0, rows, columns), bin_um)
    sums = np.zeros((rows, columns), np.float32)
    for _, places in _binned(nuclei, shown, everywhere):
        sums += _sums(places, everywhere.box)
    return sums


def high_density_per_mm2(nuclei: Nuclei, shown: np.ndarray) -> float:
    """A round density that few places exceed, among the `nuclei` that are `shown`."""
    bin_um = 4 * SMOOTHING_UM
    occupied = (binned := counts(nuclei, shown, bin_um))[binned > 0]
    high = np.quantile(occupied, 0.995) if len(occupied) else 1
    return float(f"{high / (bin_um / 1000) ** 2:.2g}")


def densest_place_um(nuclei: Nuclei, shown: np.ndarray) -> tuple[float, float]:
    """The centre of the disc of HOTSPOT_DIAMETER_UM that holds most of the `nuclei` that are `shown`."""
    side = 21
    bin_um, offsets = HOTSPOT_DIAMETER_UM / side, np.arange(side) - side // 2
    radii = np.hypot(offsets[:, None], offsets) / (side / 2)
    disc = (radii <= 1) * (1 - radii / 1000)  # Of the discs that hold a whole cluster, the centred one wins.
    inside = cv2.filter2D(counts(nuclei, shown, bin_um), -1, disc, borderType=cv2.BORDER_CONSTANT)
    row, column = np.unravel_index(inside.argmax(), inside.shape)
    return (float(column) + 0.5) * bin_um, (float(row) + 0.5) * bin_um


def _binned(nuclei: Nuclei, shown: np.ndarray, bins: Window) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that are `shown` in `bins`, and the index of each one's bin, a few at a time."""
    for part in nuclei.parts_near(bins, 0):
        rows = part[shown[part]]
        down, across = (
            (axis[rows] / np.float32(bins.pixel_um) - start).astype(np.int32).clip(0, size - 1)
            for axis, start, size in zip(
                (nuclei.y_um, nuclei.x_um), bins.box[:2], bins.box.shape, strict=True
            )
        )
        yield rows, down * bins.box.shape[1] + across


def _sums(places: np.ndarray, box: Box, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(places, weights, math.prod(box.shape)).astype(np.float32).reshape(box.shape)
