"""Reads doubtful clumps again: the watersheds' splits, one nucleus and SNEF's ellipses compete by MDL.

A clump is a set of basins that at least one watershed joins. A reading shares its pixels out into parts,
and the parts of the best reading are the candidate nuclei.
"""

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.segmentation.candidates import Candidates
from nucleiflow.segmentation.ellipse import store_ellipse
from nucleiflow.segmentation.mdl import MAX_RELIEF_STEPS, RELIEF_STEPS, Prices, description_bits, part_ellipse
from nucleiflow.segmentation.snef import candidate_ellipses, share_out
from nucleiflow.segmentation.watershed import Watersheds
from nucleiflow.settings.segmentation import Recipe

# Wider clumps keep the watershed's split, so that a reading depends on nothing beyond a tile's halo.
MAX_EXTENT_PX = 80
MIN_DOUBTFUL_PX = 40
MAX_ADDED_NUCLEI = 2
SETTLING_ROUNDS = 2


def split_clumps(sheds: Watersheds, relief: np.ndarray, contrast: np.ndarray, recipe: Recipe) -> Candidates:
    """Cuts each clump into candidates.

    Args:
        sheds: The basins, and the watersheds' ways to group them.
        relief: From `relief_of`. A part is cheap to describe where this is a dome.
        contrast: The patch's local contrast, in whose valleys SNEF's rays stop.
        recipe: The prices in bits. Without `snef`, the pooled watershed's split is kept.
    """
    basins = sheds.basins
    runs, bounds = _grouped(basins.runs, basins.image.ravel(), sheds.disputed)
    prices = Prices(
        recipe.ellipse_bits,
        recipe.misfit_bits,
        recipe.relief_weight,
        recipe.size_bits,
        recipe.typical_area_um2 / ANALYSIS_MPP**2,
        recipe.overrule_bits,
        recipe.doubtful_misfit,
    )
    groupings = (
        np.vstack([sheds.pooled, sheds.disputed, sheds.members]) if recipe.snef else sheds.pooled[None]
    )
    image = np.zeros(basins.image.shape, np.int32)
    most = len(basins.summits)  # No reading has more parts than basins.
    by_ellipses, clump = np.zeros(most, bool), np.zeros(most, np.int32)
    count = _read_clumps(
        runs, bounds, basins.summits, groupings, relief, contrast, prices, (image, by_ellipses, clump)
    )
    return Candidates(image, basins.pixels, by_ellipses[: count + 1], clump[: count + 1])


@kernel
def _grouped(runs: np.ndarray, basin_image: np.ndarray, clumps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts the runs by clump with a counting sort, which keeps raster order within each.

    Args:
        runs: uint32 (n, 2), the basins' runs.
        basin_image: int32 (h * w,), each pixel's basin.
        clumps: int64 (basins + 1,), each basin's clump.

    Returns:
        int32 (n, 3), each run's start, stop and basin; and uint32 (basins + 2,), where each clump begins
        and the last ends.
    """
    out, bounds = np.empty((len(runs), 3), np.int32), np.zeros(len(clumps) + 2, np.uint32)
    sizes, filled, basins = bounds[2:], bounds[1:], np.empty(len(runs), np.uint32)
    for run in range(len(runs)):
        basins[run] = basin_image[runs[run, 0]]
        sizes[np.uint32(clumps[basins[run]])] += 1
    for clump in range(len(clumps)):
        sizes[clump] += filled[clump]
    for run in range(len(runs)):
        own = np.uint32(clumps[basins[run]])
        at = filled[own]
        out[at, 0], out[at, 1], out[at, 2], filled[own] = runs[run, 0], runs[run, 1], basins[run], at + 1
    return out, bounds[:-1]


@kernel
def _read_clumps(
    runs: np.ndarray,
    bounds: np.ndarray,
    summits: np.ndarray,
    groupings: np.ndarray,
    relief: np.ndarray,
    contrast: np.ndarray,
    prices: Prices,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Numbers the parts of each clump's best reading, and returns how many there are.

    Args:
        runs: int32 (n, 3), from `_grouped`.
        bounds: uint32 (basins + 2,), from `_grouped`.
        summits: int32 (basins + 1,), the pixel that each basin climbs to.
        groupings: int64 (readings, basins + 1), each basin's group. The first row is the pooled split.
        relief: float32 (h, w).
        contrast: uint8 (h, w).
        prices: Of the description.
        out: The candidates' int32 (h, w) image, and their bool and int32 columns. They are filled.
    """
    image, by_ellipses, clump_of = out
    total, width, flat = 0, image.shape[1], image.reshape(-1)
    place, listed = np.full(len(summits), -1, np.int32), np.empty(len(summits), np.int32)
    for clump in range(len(bounds) - 1):
        if bounds[clump] == bounds[clump + 1]:
            continue
        own = runs[bounds[clump] : bounds[clump + 1]]
        basins = listed[: _number_basins(own, place, listed)]
        readings, fitted = _distinct_readings(groupings, basins), False
        top, left, bottom, right, area = _extent(own, width)
        has_choice = len(groupings) > 1 and len(basins) > 1
        if has_choice and area >= MIN_DOUBTFUL_PX and max(bottom - top, right - left) <= MAX_EXTENT_PX:
            points, local_basins = _local_points(own, place, area, width, top, left)
            box = slice(top, bottom), slice(left, right)
            starts = _local_summits(basins, summits, width, top, left)
            parts, fitted = _best_reading(
                points, local_basins, readings, starts, relief[box], contrast[box], prices
            )
            for i in range(area):
                image[np.uint32(top + points[0, i]), np.uint32(left + points[1, i])] = total + 1 + parts[i]
        else:
            parts = readings[0]
            for run in range(len(own)):
                number = total + 1 + parts[place[own[run, 2]]]
                for at in range(np.uint64(own[run, 0]), np.uint64(own[run, 1])):
                    flat[at] = number
        count = _greatest(parts) + 1
        for number in range(total + 1, total + count + 1):
            by_ellipses[number], clump_of[number] = fitted, clump
        total += count
    return total


@subkernel
def _greatest(parts: np.ndarray) -> int:
    """Of `parts`, int32 (n,). Unlike `parts.max()`, it is vectorised."""
    greatest = np.int32(0)
    for i in range(len(parts)):
        greatest = max(greatest, parts[i])
    return int(greatest)


@subkernel
def _extent(own: np.ndarray, width: int) -> tuple[int, int, int, int, int]:
    """The top, left, bottom and right of a clump's box, which has a border of one pixel; and its area.

    `own` is int32 (n, 3), its runs in raster order, in an image of `width`.
    """
    left, right, area = width, 0, 0
    for run in range(len(own)):
        x, length = int(np.int64(np.uint32(own[run, 0]) % np.uint32(width))), own[run, 1] - own[run, 0]
        left, right, area = min(left, x - 1), max(right, x + length + 1), area + length
    return own[0, 0] // width - 1, left, own[-1, 0] // width + 2, right, area


@subkernel
def _local_points(
    own: np.ndarray, place: np.ndarray, area: int, width: int, top: int, left: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lists a clump's pixels.

    Args:
        own: int32 (runs, 3), its runs in raster order.
        place: From `_number_basins`.
        area: Its number of pixels.
        width: That of the image.
        top: That of its box.
        left: Likewise.

    Returns:
        Rows and columns within the box, int32 (2, area); and indices among its basins, int32 (area,).
    """
    points, local_basins, at = np.empty((2, area), np.int32), np.empty(area, np.int32), np.uint64(0)
    for run in range(len(own)):
        y, first = divmod(np.uint32(own[run, 0]), np.uint32(width))
        basin = place[own[run, 2]]
        for x in range(first - left, first - left + own[run, 1] - own[run, 0]):
            points[0, at], points[1, at], local_basins[at] = y - top, x, basin
            at += np.uint64(1)
    return points, local_basins


@subkernel
def _number_basins(own: np.ndarray, place: np.ndarray, basins: np.ndarray) -> int:
    """Lists a clump's basins, and returns how many there are.

    Args:
        own: int32 (n, 3), its runs.
        place: int32 (all basins + 1,), each one's index in its clump; -1 until it is listed.
        basins: int32 (room,), filled from its start.
    """
    count = 0
    for run in range(len(own)):
        basin = np.uint32(own[run, 2])
        if place[basin] < 0:
            place[basin], basins[count] = count, basin
            count += 1
    return count


@subkernel
def _local_summits(basins: np.ndarray, summits: np.ndarray, width: int, top: int, left: int) -> np.ndarray:
    """int64 (basins, 2): the y and x of the summits of `basins`, int32 (basins,), from `top` and `left`.

    `summits` is int32 (all basins + 1,), and indexes a flat image of `width`.
    """
    starts = np.empty((len(basins), 2), np.int64)
    for i in range(len(basins)):
        starts[i, 0], starts[i, 1] = summits[basins[i]] // width - top, summits[basins[i]] % width - left
    return starts


@subkernel
def _distinct_readings(groupings: np.ndarray, basins: np.ndarray) -> np.ndarray:
    """int32 (readings, basins): for each different grouping of a clump, each basin's part, from 0.

    `groupings` is int64 (groupings, all basins + 1), and `basins` is the clump's, int32 (basins,).
    """
    readings, count = np.empty((len(groupings), len(basins)), np.int32), 0
    for row in range(len(groupings)):
        parts = 0
        for i in range(len(basins)):
            first = 0
            while groupings[row, basins[first]] != groupings[row, basins[i]]:
                first += 1
            readings[count, i] = parts if first == i else readings[count, first]
            parts += first == i
        is_new = True
        for earlier in range(count):
            differences = 0
            for i in range(len(basins)):
                differences += readings[earlier, i] != readings[count, i]
            is_new &= differences > 0
        count += is_new
    return readings[:count]


@subkernel
def _expanded(reading: np.ndarray, local_basins: np.ndarray) -> np.ndarray:
    """int32 (n,): each pixel's part, from `reading`, int32 (basins,), and `local_basins`, int32 (n,)."""
    parts = np.empty(len(local_basins), np.int32)
    for i in range(len(parts)):
        parts[i] = reading[np.uint32(local_basins[i])]
    return parts


@subkernel
def _best_reading(
    points: np.ndarray,
    local_basins: np.ndarray,
    readings: np.ndarray,
    starts: np.ndarray,
    relief: np.ndarray,
    contrast: np.ndarray,
    prices: Prices,
) -> tuple[np.ndarray, bool]:
    """The reading of a clump that has the shortest description.

    Args:
        points: int32 (2, n), rows and columns within the clump's box.
        local_basins: int32 (n,), each pixel's index among the clump's basins.
        readings: int32 (readings, basins). The first is the pooled watershed's.
        starts: int64 (basins, 2), the summits within the box.
        relief: float32, of the box's shape.
        contrast: uint8, of the box's shape.
        prices: Of the description.

    Returns:
        Each pixel's part, int32 (n,), and whether ellipses drew the parts.
    """
    heights = np.empty(len(local_basins), np.int32)
    for i in range(len(heights)):
        height = relief[np.uint32(points[0, i]), np.uint32(points[1, i])]
        heights[i] = min(max(RELIEF_STEPS * height, -MAX_RELIEF_STEPS), MAX_RELIEF_STEPS)
    best, best_bits, best_misfit = local_basins, np.inf, 0.0
    for row in range(len(readings)):
        parts = _expanded(readings[row], local_basins)
        bits, misfit = description_bits(points, heights, parts, _greatest(readings[row]) + 1, prices)
        bits += prices.overrule_bits * (row > 0)
        if bits < best_bits:
            best, best_bits, best_misfit = parts, bits, misfit
    if best_misfit <= prices.doubtful_misfit or len(heights) < prices.typical_area_px:
        return best, False
    ellipses, fitted = candidate_ellipses(contrast, points, starts), False
    for count in range(2, min(len(ellipses), _greatest(best) + 1 + MAX_ADDED_NUCLEI) + 1):
        parts = _settled(ellipses[:count], points)
        bits = description_bits(points, heights, parts, count, prices)[0] + prices.overrule_bits
        if bits < best_bits:
            best, best_bits, fitted = parts, bits, True
    return best, fitted


@subkernel
def _settled(ellipses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Shares out the pixels, refits each ellipse to its share, and shares them out again.

    `ellipses` is float64 (parts, 5) and `points` is int32 (2, n). Returns each pixel's part, int32 (n,).
    """
    parts, refitted = share_out(ellipses, points), np.empty((len(ellipses), 5))
    for _ in range(SETTLING_ROUNDS):
        for part in range(len(ellipses)):
            store_ellipse(refitted, part, part_ellipse(points, parts, part)[0])
        parts = share_out(refitted, points)
    return parts
