"""Whether a hole in a tile was never scanned or has been lost. The slide's other levels tell."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache

import cv2
import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.slides.holes import GLANCE, Tile, examine, is_stained, peek
from nucleiflow.slides.lone_level import LoneLevel, lacks_a_colour
from nucleiflow.slides.source import Source

CACHE_BYTES = 64 << 20
BLEED_PX = 4  # how far resampling and JPEG spread tissue past the edge of a scan, in a level's own pixels
LEAST_LOST_PX = 32 * 32  # of level 0
LEAST_DIFFERENCE = 24
GOLDEN_RATIO = 1.618034  # Its multiples spread evenly, and fall in no one row or column.
TILES_PER_PROBE = 128  # of level 0, under a hole in a reduced level


class Gaps:
    """Judges the holes in the tiles of `source`. A verdict does not depend on what was read before."""

    def __init__(self, source: Source) -> None:
        source = replace(source, levels=[*source.levels, source.thumbnail]) if source.thumbnail else source
        self._source, self._levels = source, source.levels
        tile_bytes = max(8 * level.tile_shape[0] * level.tile_shape[1] for level in self._levels)
        self._peek = lru_cache(max(1, CACHE_BYTES // tile_bytes))(
            lambda level, row, column: peek(source.levels[level], row, column)
        )
        self._lacks_tissue = cache(self._find_lack_of_tissue)
        self._lone = LoneLevel(self._levels[0])

    def forget(self) -> None:
        """Lets go of the cached tiles."""
        self._peek.cache_clear()

    def is_lost(self, level: int, row: int, column: int, pixels: np.ndarray | None) -> bool:
        """Whether a tile lacks something that was scanned.

        Args:
            level: The tile's level.
            row: Its row.
            column: Its column.
            pixels: What it decoded to.
        """
        tile = examine(self._levels[level], row, column, pixels)
        if len(self._levels) == 1:
            return tile.holes is not None and self._lone.is_lost(row, column, tile)
        if tile.holes is None and not _is_flat(tile.rgb):
            return False
        box = self._levels[level].tile_box(row, column)
        if tile.holes is None:  # Some writers paint over what they could not read.
            return self._is_shown_above(
                level, box, Tile(tile.rgb, np.broadcast_to(True, tile.rgb.shape), True)
            )
        if self._is_shown_above(level, box, tile):
            return True
        if level:
            return next(self._held_below(level, box, tile, TILES_PER_PROBE), None) is not None
        # If the reduced levels did not arrive either, nothing says that the hole is meant.
        if self._colours_not_reduced.all() or (self._levels[0].blanks_when_lost and self._is_lost_above(box)):
            return lacks_a_colour(tile) or bool(tile.holes.all(axis=2).any())
        return bool(self._colours_not_reduced.any()) and lacks_a_colour(tile)

    def _is_shown_above(self, level: int, box: Box, tile: Tile) -> bool:
        """Whether a coarser level shows tissue in the holes of `tile`, which lies at `box` of `level`."""
        for coarser in range(level + 1, len(self._levels)):
            steps = np.array(self._source.steps[coarser])
            under = scaled(box, *(self._source.steps[level] / steps)).clipped(self._levels[coarser].shape)
            around = under.grown(BLEED_PX).clipped(self._levels[coarser].shape)
            # A sliver at the edge shares its coarser pixels with the tile before it.
            is_sliver = np.any(np.subtract(self._levels[coarser].shape, under[:2]) < BLEED_PX)
            if is_sliver or not (witness := self._gather(coarser, around)):
                continue
            rgb, unknown = witness
            if tile.is_blank and not unknown.any() and _is_near(rgb, tile.rgb[0, 0]):
                break
            holes, values = np.zeros(rgb.shape, bool), np.zeros_like(rgb)
            holes[within(under, around)], values[within(under, around)] = _reduced(tile, under.shape)
            if not (holes & ~unknown[..., None]).any():
                continue
            if np.count_nonzero(_contradicted(holes, values, rgb, unknown)) * steps.prod() >= LEAST_LOST_PX:
                return True
            if not (holes & unknown[..., None]).any():
                break
        return False

    def _gather(self, level: int, box: Box) -> tuple[np.ndarray, np.ndarray] | None:
        """The pixels of `box`, and which of them lie in holes. None if all do."""
        height, width = self._levels[level].tile_shape
        rgb, unknown = np.zeros((*box.shape, 3), np.uint8), np.ones(box.shape, bool)
        for part in blocks(box, height, width):
            place = part.top // height, part.left // width
            if not (tile := self._peek(level, *place)).is_blank:
                source, target = within(part, self._levels[level].tile_box(*place)), within(part, box)
                rgb[target] = tile.rgb[source]
                unknown[target] = tile.holes is not None and _in_any_colour(tile.holes[source])
        return None if unknown.all() else (rgb, unknown)

    def _is_lost_above(self, box: Box) -> bool:
        """Whether level 1 has lost tissue from a tile over `box` of level 0, and no level shows that box."""
        for level in range(1, len(self._levels)):
            under = scaled(box, *1 / np.array(self._source.steps[level])).clipped(self._levels[level].shape)
            if (witness := self._gather(level, under)) and not witness[1].any():
                return False
        height, width = self._levels[1].tile_shape
        under = scaled(box, *1 / np.array(self._source.steps[1])).clipped(self._levels[1].shape)
        return any(self._lacks_tissue(p.top // height, p.left // width) for p in blocks(under, height, width))

    def _find_lack_of_tissue(self, row: int, column: int) -> bool:
        tile, box = self._peek(1, row, column), self._levels[1].tile_box(row, column)
        held = self._held_below(1, box, tile, 2) if tile.holes is not None else ()
        return any(np.mean(np.ptp(rgb, axis=1) > LEAST_DIFFERENCE) > 0.05 for rgb in held if len(rgb) >= 16)

    def _held_below(self, level: int, box: Box, tile: Tile, tiles_per_probe: int) -> Iterator[np.ndarray]:
        """What a few tiles of level 0 hold under the holes of `tile`, each as rows of RGB."""
        base, steps = self._levels[0], self._source.steps[level]
        if self._stored is not None:
            under = scaled(box, *np.divide(steps, base.tile_shape))
            if not self._stored[under.slices].any():
                return
        assert tile.holes is not None
        # Enough points to meet every tile of level 0 that lies under the hole.
        stride = int(np.clip(min(np.divide(base.tile_shape, steps)) / 4, 2, 16))
        holes = tile.holes[::stride, ::stride]
        rows, columns = np.nonzero(_inner(_in_any_colour(holes), -(-BLEED_PX // stride)))
        y = np.minimum((box.top + stride * rows + 0.5) * steps[0], base.shape[0] - 1).astype(int)
        x = np.minimum((box.left + stride * columns + 0.5) * steps[1], base.shape[1] - 1).astype(int)
        numbers = y // base.tile_shape[0] * base.tile_counts[1] + x // base.tile_shape[1]
        candidates = np.unique(numbers)
        if self._stored is not None:
            candidates = candidates[self._stored.flat[candidates]]
        count = -(-len(candidates) // tiles_per_probe)
        for number in candidates[(np.arange(1, count + 1) * GOLDEN_RATIO % 1 * len(candidates)).astype(int)]:
            probe, at = self._peek(0, *divmod(int(number), base.tile_counts[1])), numbers == number
            place = y[at] % base.tile_shape[0], x[at] % base.tile_shape[1]
            held = holes[rows[at], columns[at]] & (probe.rgb[place] > LEAST_DIFFERENCE)
            held = _in_any_colour(held if probe.holes is None else held & ~probe.holes[place])
            if held.any() or probe.is_unreadable:
                yield probe.rgb[place][held]

    @cached_property
    def _stored(self) -> np.ndarray | None:
        return stored() if (stored := self._levels[0].stored) else None

    @cached_property
    def _colours_not_reduced(self) -> np.ndarray:
        """Which of red, green and blue no reduced level holds anywhere."""
        missing = np.ones(3, bool)
        for level in range(len(self._levels) - 1, 0, -1):
            for place in np.ndindex(self._levels[level].tile_counts):
                tile = self._peek(level, *place)
                if not tile.is_blank:
                    missing &= tile.holes is not None and tile.holes.all(axis=(0, 1))
                if not missing.any():
                    return missing
        return missing


def _is_flat(rgb: np.ndarray) -> bool:
    return rgb[0, 0, 1] == rgb[-1, -1, 1] == rgb[-1, 0, 1] and bool((rgb[GLANCE] == rgb[0, 0]).all())


def _is_near(rgb: np.ndarray, colour: np.ndarray) -> bool:
    low, high = (np.add(colour, step, dtype=float) for step in (-LEAST_DIFFERENCE, LEAST_DIFFERENCE))
    return bool(cv2.inRange(rgb, low, high).all())


def _in_any_colour(mask: np.ndarray) -> np.ndarray:
    return mask[..., 0] | mask[..., 1] | mask[..., 2]


def _reduced(tile: Tile, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """At `shape`: the values that are all but wholly holes, and what the tile has there."""
    assert tile.holes is not None
    if tile.is_blank:
        return tile.holes[0, 0], tile.rgb[0, 0]
    share, values = (
        cv2.resize(np.ascontiguousarray(layer), shape[::-1], interpolation=cv2.INTER_AREA)
        for layer in (tile.holes * np.uint8(255), tile.rgb)
    )
    return share > 240, values


def _contradicted(holes: np.ndarray, values: np.ndarray, rgb: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Where a coarser level has tissue in a hole, or a colour that the hole lacks.

    Args:
        holes: For each pixel and colour of the coarser level.
        values: What the holes read as.
        rgb: The coarser level's pixels.
        unknown: Which of those lie in holes of its own.
    """
    differs = _in_any_colour(holes & (cv2.absdiff(rgb, values) > LEAST_DIFFERENCE)) & ~unknown
    if not differs.any():
        return differs
    empty = holes[..., 0] & holes[..., 1] & holes[..., 2]
    shown = differs & (is_stained(rgb) | ~empty)
    # Either the tissue or the hole must be too broad for this to have bled in from beside it.
    broad_tissue = _shrunk(is_stained(rgb) & ~unknown, BLEED_PX)
    return shown & (broad_tissue | _shrunk(_in_any_colour(holes), 2 * BLEED_PX))


def _inner(mask: np.ndarray, radius: int) -> np.ndarray:
    """Less its rim, at the tile's edges too, where rounding may put a hole on the scan beside it."""
    rows, columns = (min(radius, (side - 1) // 2) for side in mask.shape)
    middle, inner = np.s_[rows : len(mask) - rows, columns : mask.shape[1] - columns], np.zeros_like(mask)
    inner[middle] = _shrunk(mask, radius)[middle]
    return inner


def _shrunk(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0
