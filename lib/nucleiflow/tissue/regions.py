"""Annotated regions: where to analyse, and which region each place belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.boxes import overlap
from nucleiflow.core.grid import Box, Grid
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.tissue.patchwork import Rings, oriented_rings


@dataclass(frozen=True)
class Annotation:
    """A shape or a point that the user drew."""

    name: str
    class_name: str
    geometry: BaseGeometry  # in level-0 pixels
    negative: bool = False  # drawn to leave a place out


@dataclass(frozen=True)
class Region:
    """An annotation that is not excluded, as the outputs report it. Ids run from 1."""

    id: int
    name: str
    class_name: str
    geometry: BaseGeometry  # as drawn
    area_mm2: float  # analysed
    usable_mm2: float  # and also in focus and unfolded


class RegionMap:
    """Where regions overlap, the smallest owns the place. Excluded areas belong to none.

    Args:
        annotations: What the user drew.
        settings: Which of them are excluded, and whether the rest restrict the analysis.
        grid: The slide's grid.
    """

    def __init__(self, annotations: list[Annotation], settings: SlideSettings, grid: Grid) -> None:
        self.grid = grid
        self.named = [a for a in annotations if not is_excluded(a, settings)]
        self.restricted = settings.regions == "restrict" and bool(self.named)
        # Overlaps are settled pixel by pixel, since cutting one shape out of another is slow with many holes.
        self._excluded = np.array([a.geometry for a in annotations if is_excluded(a, settings)], object)
        self._drawn = np.array([annotation.geometry for annotation in self.named], object)
        self._smallest_first = np.argsort(shapely.area(self._drawn), kind="stable")
        self._rank = np.argsort(self._smallest_first)
        self._bounds = shapely.bounds(self._drawn).reshape(-1, 4) / ([grid.step_x, grid.step_y] * 2)
        self._drawn_rings, self._excluded_rings = Rings(self._drawn, grid), Rings(self._excluded, grid)

    def allowed(self, window: Box) -> np.ndarray:
        """Which pixels of `window`, on the analysis grid, the annotations leave to be analysed."""
        excluded = self._excluded_rings.near(window)[0]
        if self.restricted:
            return self._difference(self._drawn_rings.near(window)[0], excluded, window)
        return ~_painted(excluded, self.grid, window)

    def owned_by(self, index: int, window: Box) -> np.ndarray:
        """Which pixels of the analysis `window` belong to the region at `index` of `named`."""
        rings, regions = self._drawn_rings.near(window)
        taken = [rings[self._rank[regions] < self._rank[index]], self._excluded_rings.near(window)[0]]
        return self._difference(rings[regions == index], np.concatenate(taken), window)

    def near(self, window: Box) -> Iterator[tuple[int, Box]]:
        """The index of each region whose bounds meet the analysis `window`, with the common part."""
        left, top, right, bottom = self._bounds.T
        meets = (left < window.right) & (right > window.left) & (top < window.bottom) & (bottom > window.top)
        for i in np.flatnonzero(meets):
            yield (
                int(i),
                overlap(Box(int(top[i]), int(left[i]), int(bottom[i]) + 1, int(right[i]) + 1), window),
            )

    def ids_at(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """The id of the region at each level-0 point of `x_px` and `y_px`: from 1, and 0 for none."""
        ids = np.zeros(len(x_px), np.int32)
        if not self.named:
            return ids
        points = np.asarray(shapely.points(x_px, y_px))
        tree = shapely.STRtree(points)
        regions, inside = tree.query(self._drawn, "intersects")
        best_rank = np.full(len(ids), len(self.named))
        np.minimum.at(best_rank, inside, self._rank[regions])
        ids[inside] = self._smallest_first[best_rank[inside]] + 1
        if not self.restricted:
            ids[tree.query(self._excluded, "intersects")[1]] = 0
        elif not ids.all():  # a nucleus on the border may have its centroid just outside
            ids[ids == 0] = self._drawn_rings.nearest_shapes(points[ids == 0]) + 1
        return ids

    def _difference(self, kept: np.ndarray, taken: np.ndarray, window: Box) -> np.ndarray:
        inside = _painted(kept, self.grid, window)
        return inside & ~_painted(taken, self.grid, window) if len(taken) else inside


def polygons_of(geometry: BaseGeometry) -> BaseGeometry:
    """The parts of `geometry` that have an area."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return (
        geometry
        if geometry.geom_type == "Polygon"
        else shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    )


def paint(polygons: BaseGeometry | np.ndarray, grid: Grid, window: Box) -> np.ndarray:
    """Which pixels of a window have their centres in any of some polygons.

    Args:
        polygons: One valid geometry or an array of them, in level-0 pixels.
        grid: The slide's grid.
        window: In analysis pixels.
    """
    return _painted(oriented_rings(np.atleast_1d(np.asarray(polygons, object)))[0], grid, window)


def _painted(outlines: np.ndarray, grid: Grid, window: Box) -> np.ndarray:
    """The pixels that the oriented `outlines` wind round."""
    points, rings = shapely.get_coordinates(outlines, return_index=True)
    x, y = (points / (grid.step_x, grid.step_y) - 0.5).T
    height, width = window.shape
    next_row = np.ceil(y).clip(window.top, window.bottom).astype(np.int64)
    counts = np.abs(np.diff(next_row)) * (np.diff(rings) == 0)
    edges = np.arange(len(counts)).repeat(counts)
    rows = np.minimum(next_row[edges], next_row[edges + 1]) + np.arange(len(edges))
    rows -= (counts.cumsum() - counts)[edges]
    rises = np.diff(y)[edges]
    crossings = x[edges] + (rows - y[edges]) * np.diff(x)[edges] / rises
    columns = np.ceil(crossings).clip(window.left, window.right).astype(np.int64)
    places = (rows - window.top) * width + columns - window.left
    order = np.argsort(places)
    windings = np.append(0, np.sign(rises[order]).cumsum())
    runs = np.diff(places[order], prepend=0, append=height * width)
    return (windings != 0).repeat(runs).reshape(height, width)


def is_excluded(annotation: Annotation, settings: SlideSettings) -> bool:
    """Whether `annotation` marks a place to leave out, under `settings`."""
    label = (annotation.class_name or annotation.name).casefold().strip(" *")
    excluded_classes = {name.casefold().strip(" *") for name in settings.excluded_classes}
    return annotation.negative or settings.regions == "exclude" or label in excluded_classes
