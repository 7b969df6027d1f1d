"""How much of the neighbourhood of each nucleus is tissue, so that densities hold up to its edges."""

import math

import numpy as np

from nucleiflow.core.grid import Grid
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.features.catalogue import DENSITY_UM, NEAR_UM
from nucleiflow.features.neighbours import Ground
from nucleiflow.tissue.squares import SPOILT, SQUARE_UM, has, is_measured, shares_on_slide, squares_at

_NO_TISSUE = 2


def ground_of(squares: np.ndarray, grid: Grid, points_um: np.ndarray, others_um: np.ndarray) -> Ground:
    """What `neighbour_features` needs. Blurred or folded tissue is of one kind, and sound tissue of another.

    Args:
        squares: The map of the area where nuclei were looked for.
        grid: The slide's grid.
        points_um, others_um: As `neighbour_features` takes them.
    """
    kinds = has(SPOILT, squares_at(squares, np.vstack([points_um, others_um]))).view(np.uint8)
    kind_of_value = np.where(is_measured(), has(SPOILT), _NO_TISSUE).astype(np.uint8)
    squares = np.asarray(squares).view()
    squares.flags.writeable = False  # as a mapped file is, so that the kernel is compiled once
    the_map = squares, kind_of_value, *shares_on_slide(squares.shape, grid)
    places = np.ascontiguousarray(points_um) / SQUARE_UM
    shares = [_disc_shares(*the_map, places, kinds, radius / SQUARE_UM) for radius in (NEAR_UM, DENSITY_UM)]
    return Ground(kinds, np.array(shares))


@kernel
def _disc_shares(
    squares: np.ndarray,
    kind_of_value: np.ndarray,
    heights: np.ndarray,
    widths: np.ndarray,
    places: np.ndarray,
    kinds: np.ndarray,
    radius: float,
) -> np.ndarray:
    """The float64 (n,) share of the disc round each place that is tissue of its own kind.

    Args:
        squares: uint8 (rows, columns).
        kind_of_value: uint8 (256,).
        heights: float64 (rows,), the share of each row that is on the slide.
        widths: float64 (columns,), likewise.
        places: float64 (n, 2), x and y in squares.
        kinds: uint8 (n or more,), those of the places.
        radius: In squares.
    """
    shares, reach = np.ones(len(places)), math.ceil(radius)
    for i in range(len(places)):
        x, y = places[i, 0], places[i, 1]
        top, left, side = int(y) - reach, int(x) - reach, 2 * reach + 1
        if _is_all(kinds[i], squares, kind_of_value, top, left, side):
            continue
        whole, tissue = 0.0, 0.0
        for row in range(top, top + side):
            for column in range(left, left + side):
                distance = math.sqrt((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2)
                weight = min(max(radius + 0.5 - distance, 0.0), 1.0)
                whole += weight
                on_map = 0 <= row < len(heights) and 0 <= column < len(widths)
                if on_map and kind_of_value[squares[row, column]] == kinds[i]:
                    tissue += weight * heights[row] * widths[column]
        shares[i] = tissue / whole
    return shares


@subkernel
def _is_all(
    kind: int, squares: np.ndarray, kind_of_value: np.ndarray, top: int, left: int, side: int
) -> bool:
    """Whether the box of `side` at `top` and `left` is clear of the map's last squares, and all of `kind`."""
    if min(top, left) < 0 or top + side >= squares.shape[0] or left + side >= squares.shape[1]:
        return False
    for row in range(top, top + side):
        for value in squares[row, left : left + side]:
            if kind_of_value[value] != kind:
                return False
    return True
