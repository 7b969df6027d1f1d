"""The area in which nuclei could be seen, and the weights that make up for its edge.

A *scope* is what a sum is taken over: 0 is the whole slide, and any other is the region with that id.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Box
from nucleiflow.tissue.morphology import shrink
from nucleiflow.tissue.squares import SQUARE_MM2, SQUARE_UM, squares_at

Terms = dict[str, np.ndarray]
"""As `Sums`, but each holds (terms, scopes)."""

BLOCK_SQUARES = 384
LEAST_SHARE = 0.1  # An estimate from less of a scope than this would be mostly chance.


@dataclass(frozen=True)
class Domain:
    """Maps of squares, whose corner is at (0, 0). Their outermost squares are not `inside`."""

    inside: np.ndarray  # bool: analysed, in focus and unfolded
    owners: np.ndarray  # the id of the region that was drawn there, inside or not; 0 for none
    scopes: int  # the number of regions, and one

    def tally(self, regions: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        """For each scope, the sum of the `amounts` of things in these `regions`; by default, their number."""
        sums = np.bincount(regions, amounts, self.scopes).astype(float)
        sums[0] = sums.sum()
        return sums

    @cached_property
    def area_mm2(self) -> np.ndarray:
        """Of each scope."""
        return self.tally(self.owners[self.inside]) * SQUARE_MM2

    def centres(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The squares that are inside, a block at a time: the x and y of their centres, and their regions."""
        for block in blocks(Box(0, 0, *self.inside.shape), BLOCK_SQUARES):
            inside = self.inside[block.slices]
            squares = np.argwhere(inside)[:, ::-1] + (block.left, block.top)
            yield (squares + 0.5) * SQUARE_UM, self.owners[block.slices][inside]

    def edge_um(self, points_um: np.ndarray) -> np.ndarray:
        """How far (n, 2) `points_um` are from the edge, to within a square. It is 0 outside."""
        return (squares_at(depth_in(self.inside), points_um) - 0.5).clip(0) * SQUARE_UM

    def moments(self, centres_um: np.ndarray, radii_um: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
        """Sums over things, such as triangles, that count only if a disc round them is inside.

        Large ones are less often inside, so each is weighted by the inverse of that chance, as in Miles and
        Lantuéjoul's correction.

        Args:
            centres_um, radii_um: (n, 2) and (n,), the discs.
            values: Each is (n, k): k values for each thing.

        Returns:
            For each of `values`, (3, scopes): their sum, that of their squares, and their number.
        """
        clearance_um, shares = self._clearance
        is_seen = squares_at(clearance_um, centres_um) >= radii_um
        regions, radii = squares_at(self.owners, centres_um)[is_seen], np.ceil(radii_um[is_seen]).astype(int)
        inverse = 1 / shares.clip(LEAST_SHARE)
        in_whole, in_region = inverse[0, radii], inverse[regions, radii]

        def weighted(amounts: np.ndarray) -> np.ndarray:
            amounts = amounts.sum(axis=1)[is_seen]
            return np.append((amounts * in_whole).sum(), self.tally(regions, amounts * in_region)[1:])

        return [np.array([weighted(each**power) for power in (1, 2, 0)]) for each in values]

    @cached_property
    def _clearance(self) -> tuple[np.ndarray, np.ndarray]:
        """The least whole µm to the edge from each square, and (scopes, 256): the share with that or more."""
        clearance_um = (depth_in(shrink(self.inside, 1)) * SQUARE_UM).clip(max=255).astype(np.uint8)
        counts = np.zeros((self.scopes, 256))
        np.add.at(counts, (self.owners[self.inside], clearance_um[self.inside]), 1.0)
        counts[0] = counts.sum(axis=0)
        at_least = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        return clearance_um, at_least / at_least[:, :1].clip(1)

    def overlaps(self, reach_um: int) -> np.ndarray:
        """(scopes, `reach_um` + 1): the chance that a step from within a scope ends within it too.

        Column k is for steps of k - 1 to k µm, in any direction. This is the scope's set covariance.
        """
        reach = math.ceil(reach_um / SQUARE_UM)
        lengths = (np.arange(reach_um + 1) - 0.5).clip(0)[:, None] / SQUARE_UM
        angles = (np.arange(32) + 0.5) * np.pi / 32
        steps = reach + np.array([lengths * np.sin(angles), lengths * np.cos(angles)])

        def of(mask: np.ndarray) -> np.ndarray:
            pairs = _pairs_by_offset(mask, reach)
            # For a union of squares, the covariance is exactly bilinear between whole offsets.
            return ndimage.map_coordinates(pairs, steps, order=1).mean(axis=1) / max(pairs[reach, reach], 1)

        shares = np.zeros((self.scopes, reach_um + 1))
        shares[0] = of(self.inside)
        for region, bounds in enumerate(ndimage.find_objects(self.owners * self.inside), 1):
            if bounds:
                shares[region] = of(self.inside[bounds] & (self.owners[bounds] == region))
        return shares


def depth_in(mask: np.ndarray) -> np.ndarray:
    """The float32 distance, in squares, from each square to the nearest that is not in `mask`."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def nearest_in(mask: np.ndarray) -> np.ndarray:
    """(2, rows, columns): for each square, the row and the column of the nearest that is in `mask`."""
    return ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)


def _pairs_by_offset(mask: np.ndarray, reach: int) -> np.ndarray:
    """How many squares of `mask` have another at each offset from -`reach` to `reach`."""
    padded, pairs = np.pad(mask, reach).view(np.uint8), np.zeros((2 * reach + 1,) * 2)
    whole = Box(0, 0, *mask.shape)
    for block in blocks(whole, BLOCK_SQUARES):
        if mask[block.slices].any():
            around = padded[within(block.grown(reach), whole.grown(reach))]
            pairs += cv2.matchTemplate(around, mask[block.slices].view(np.uint8), cv2.TM_CCORR).round()
    return pairs
