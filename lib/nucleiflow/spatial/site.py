"""Where a slide's nuclei were looked for, and its regions: from its map, or else estimated."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy import ndimage

from nucleiflow.core.boxes import within
from nucleiflow.core.grid import Box, Grid
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.spatial.domain import Domain, depth_in, nearest_in
from nucleiflow.tissue.morphology import bounds_of
from nucleiflow.tissue.patchwork import oriented_rings
from nucleiflow.tissue.regions import Annotation, RegionMap
from nucleiflow.tissue.squares import (
    SQUARE_MM2,
    SQUARE_PX,
    SQUARE_UM,
    is_analysed,
    is_usable,
    shares_on_slide,
    squares_at,
)

_SEGMENT_UM = 4.0
_CLOSING_SQUARES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_CLOSED_SHARE = (
    0.9  # The rest is the strip beyond the outermost nuclei, so a wider disc would fill true holes.
)


@dataclass(frozen=True)
class Site:
    """The `domain` and the `edges_um` begin at `corner_um` of the slide, an x and a y."""

    domain: Domain
    corner_um: np.ndarray
    edges_um: np.ndarray  # (n, 2, 2): the ends of short segments, wherever one region gives way
    usable: np.ndarray  # bool: which nuclei lie in the domain
    is_estimated: bool = False


def mapped_site(
    points_um: np.ndarray,
    squares: np.ndarray,
    grid: Grid,
    annotations: list[Annotation],
    settings: SlideSettings,
    margin_um: float,
) -> Site:
    """The site of a slide that has a map.

    Args:
        points_um: (n, 2), the x and y of its nuclei.
        squares, grid: Its map of squares, and its grid.
        annotations, settings: What was drawn on it, and what that did to the analysis.
        margin_um: How far beyond the analysed area a region's edge still matters.
    """
    box = bounds_of(is_analysed(squares)).grown(math.ceil(margin_um / SQUARE_UM)).clipped(squares.shape)
    coarse = replace(grid, mpp_y=grid.mpp_y / SQUARE_PX, mpp_x=grid.mpp_x / SQUARE_PX)  # A pixel is a square.
    analysed = RegionMap(annotations, settings, coarse)
    # An artefact that is left out of a region is no edge of it.
    drawn = RegionMap(analysed.named, settings.model_copy(update={"regions": "label"}), coarse)
    owners = np.zeros(box.shape, np.min_scalar_type(len(drawn.named)))
    for index, part in drawn.near(box):
        owners[within(part, box)][drawn.owned_by(index, part)] = index + 1

    heights, widths = shares_on_slide(squares.shape, grid)
    inside = is_usable(squares[box.slices]) & analysed.allowed(box)
    inside &= np.outer(heights[box.slices[0]] >= 0.5, widths[box.slices[1]] >= 0.5)
    domain, corner_um = _domain(inside, owners, len(drawn.named), box)
    edges_um = _drawn_edges(drawn, np.array([grid.mpp_x, grid.mpp_y])) - corner_um
    return Site(domain, corner_um, edges_um, is_usable(squares_at(squares, points_um)))


def estimated_site(
    points_um: np.ndarray,
    usable: np.ndarray,
    regions: np.ndarray,
    count: int,
    size_um: np.ndarray,
    area_mm2: float,
) -> Site:
    """The site of a slide that has no map: the gaps between its nuclei are closed until the area is right.

    Args:
        points_um: (n, 2), the x and y of its nuclei.
        usable, regions: For each, whether it is in focus and unfolded, and the id of its region.
        count: How many regions there are.
        size_um: The slide's width and height.
        area_mm2: Its usable area.
    """
    squares = (points_um // SQUARE_UM).astype(int)[:, ::-1]
    bounds = Box(*squares.min(axis=0), *squares.max(axis=0) + 1) if len(squares) else Box(0, 0, 1, 1)
    box = bounds.grown(_CLOSING_SQUARES[-1]).clipped(np.round(size_um[::-1] / SQUARE_UM).astype(int).clip(1))
    rows, columns = (squares - box[:2]).clip(0, np.subtract(box.shape, 1)).T
    seeds, labels = np.zeros(box.shape, bool), np.zeros(box.shape, np.min_scalar_type(count))
    seeds[rows[usable], columns[usable]], labels[rows, columns] = True, regions
    inside = _spread(seeds, min(round(area_mm2 / SQUARE_MM2), seeds.size)) if usable.any() else seeds
    if count:
        seeds[rows, columns] = True
        labels = labels[*nearest_in(seeds)] * ndimage.binary_fill_holes(inside | seeds)
    domain, corner_um = _domain(inside, labels, count, box)
    return Site(domain, corner_um, _mapped_edges(domain.owners), usable, is_estimated=True)


def _domain(inside: np.ndarray, owners: np.ndarray, count: int, box: Box) -> tuple[Domain, np.ndarray]:
    """With a rim, and its corner. The end of the scan ends the domain, but is no region's edge."""
    domain = Domain(np.pad(inside, 1), np.pad(owners, 1, "edge"), count + 1)
    return domain, np.array([box.left - 1, box.top - 1]) * SQUARE_UM


def _spread(seeds: np.ndarray, wanted: int) -> np.ndarray:
    """`seeds` closed until they cover nearly the `wanted` number of squares, and then grown to so many."""
    margin = _CLOSING_SQUARES[-1] + 1
    closed, gaps = seeds, depth_in(np.pad(~seeds, margin, constant_values=True))
    for radius in _CLOSING_SQUARES:
        wider = (depth_in(gaps <= radius) > radius)[margin:-margin, margin:-margin]
        if wider.sum() > wanted or closed.sum() > _CLOSED_SHARE * wanted:
            break
        closed = wider
    if closed.sum() >= wanted:
        return closed
    # Many squares are equally far, and chance picks among them.
    ranks = depth_in(~closed) + np.random.default_rng(0).random(seeds.shape, np.float32) / 4
    return ranks <= np.partition(ranks, wanted - 1, axis=None)[wanted - 1]


def _drawn_edges(drawn: RegionMap, mpp: np.ndarray) -> np.ndarray:
    """The outlines of regions, but for those that a smaller region covers. `mpp` is an x and a y."""
    rings = oriented_rings(np.array([one.geometry for one in drawn.named], object))[0]
    corners, ring = shapely.get_coordinates(
        shapely.segmentize(rings, _SEGMENT_UM / mpp.max()), return_index=True
    )
    ends = np.stack([corners[:-1], corners[1:]], axis=1)[
        (np.diff(ring) == 0) & np.diff(corners, axis=0).any(1)
    ]
    middles, aside = ends.mean(axis=1), (ends[:, 1] - ends[:, 0])[:, ::-1] * (1e-3, -1e-3)
    return ends[drawn.ids_at(*(middles + aside).T) != drawn.ids_at(*(middles - aside).T)] * mpp


def _mapped_edges(owners: np.ndarray) -> np.ndarray:
    """The sides of squares between two `owners`."""
    upright = np.argwhere(owners[:, 1:] != owners[:, :-1])[:, None, ::-1] + [(1, 0), (1, 1)]
    level = np.argwhere(owners[1:] != owners[:-1])[:, None, ::-1] + [(0, 1), (1, 1)]
    return np.concatenate([upright, level]) * SQUARE_UM
