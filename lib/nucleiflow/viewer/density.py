"""Nuclei from further out: how many there are in each place, and what they are like."""

import math

import cv2
import numpy as np

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.viewer.nuclei import Nuclei
from nucleiflow.viewer.tiles import Window

BIN_PX = 4
SMOOTHING_UM = 20.0
HOTSPOT_DIAMETER_UM = 500.0


def density_tile(
    nuclei: Nuclei, window: Window, shown: np.ndarray, values: np.ndarray | None, are_classes: bool
) -> np.ndarray:
    """float32 (2, rows, columns) for each bin of BIN_PX: nuclei per mm2, and their typical value.

    Args:
        nuclei: The slide's.
        window: The tile.
        shown: Which of them count.
        values: Of the column that colours them, if any. NaN is none.
        are_classes: Whether the typical value is the commonest, rather than the mean.
    """
    bins = Window(scaled(window.box, 1 / BIN_PX), window.pixel_um * BIN_PX)
    sigma = max(SMOOTHING_UM / bins.pixel_um, 0.8)
    wider = Window(bins.box.grown(math.ceil(4 * sigma)), bins.pixel_um)
    rows = nuclei.near(wider, 0)
    rows = rows[shown[rows]]
    places = _places(nuclei, rows, wider)

    def smoothed(chosen: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
        sums = _sums(places[chosen], wider.box, weights)
        return cv2.GaussianBlur(sums, (0, 0), sigma)[within(bins.box, wider.box)]

    per_mm2 = smoothed(slice(None)) / (bins.pixel_um / 1000) ** 2
    typical = np.full_like(per_mm2, np.nan)
    if values is not None:
        own = values[rows]
        if are_classes:
            most = np.zeros_like(per_mm2)
            for code in np.unique(own):
                count = smoothed(own == code)
                typical[count > most], most = code, np.maximum(most, count)
        else:
            count = smoothed(known := np.isfinite(own))
            np.divide(smoothed(known, own[known]), count, out=typical, where=count > 0)
    return np.stack([per_mm2, typical])


def counts(nuclei: Nuclei, shown: np.ndarray, bin_um: float) -> np.ndarray:
    """How many of the `nuclei` that are `shown` lie in each bin of `bin_um`, from the slide's corner."""
    rows, columns = (int(axis.max(initial=0) / bin_um) + 1 for axis in (nuclei.y_um, nuclei.x_um))
    everywhere = Window(Box(0, 0, rows, columns), bin_um)
    return _sums(_places(nuclei, shown, everywhere), everywhere.box)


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


def _places(nuclei: Nuclei, rows: np.ndarray, bins: Window) -> np.ndarray:
    down, across = (
        (axis[rows] / np.float32(bins.pixel_um) - start).astype(np.int32).clip(0, size - 1)
        for axis, start, size in zip((nuclei.y_um, nuclei.x_um), bins.box[:2], bins.box.shape, strict=True)
    )
    return down * bins.box.shape[1] + across


def _sums(places: np.ndarray, box: Box, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(places, weights, math.prod(box.shape)).astype(np.float32).reshape(box.shape)
