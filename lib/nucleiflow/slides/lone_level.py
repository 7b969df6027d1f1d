"""Whether a hole has been lost from a slide that has no other level to ask. Only its outline tells."""

from functools import cache

import numpy as np

from nucleiflow.slides.holes import RUN_PX, Tile, is_stained, peek
from nucleiflow.slides.source import Level

EDGE_PX = 4
LEAST_STAINED_SHARE = 0.25  # of an edge
LIT = 40  # the least value that is plainly not black

# What is remembered of a tile.
_BLANK, _TORN, _TOP, _BOTTOM, _LEFT, _RIGHT = (1 << bit for bit in range(6))


def lacks_a_colour(tile: Tile) -> bool:
    """Whether `tile` has a hole in only some colours, where the others show a bright-field picture."""
    assert tile.holes is not None
    holes, rgb = tile.holes[:, ::8], tile.rgb[:, ::8]
    partial = holes.any(axis=2) & ~holes.all(axis=2)
    if not partial.any():
        return False
    holes, rgb = holes[partial], rgb[partial].astype(int)
    filled_with = rgb[holes][0]
    return bool(((np.abs(rgb - filled_with) > LIT) | holes).all(axis=1).mean() > 0.3)


class LoneLevel:
    """Judges the holes of `level`. Padding and unscanned margins are not lost."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._rows, self._columns = level.tile_counts
        self._traits = cache(self._read_traits)
        self._verdicts: dict[tuple[str, int], bool] = {}

    def is_lost(self, row: int, column: int, tile: Tile) -> bool:
        """Whether `tile`, which lies at `row` and `column` and has holes, lacks part of the scan."""
        if not tile.is_blank:
            return lacks_a_colour(tile) or self._is_torn(row, column, tile)
        if not self._level.blanks_when_lost:
            return False
        number, count = row * self._columns + column, self._rows * self._columns
        lines = {
            "stored": range(count),
            "across": range(number - column, number - column + self._columns),
            "down": range(column, count, self._columns),
        }
        return any(self._is_run_lost(direction, line, number) for direction, line in lines.items())

    def _is_run_lost(self, direction: str, line: range, number: int) -> bool:
        """Judges at once all the blank tiles that follow one another along `line`, round tile `number`."""
        if (direction, number) not in self._verdicts:
            start = stop = line.index(number)
            while start and self._traits(line[start - 1]) & _BLANK:
                start -= 1
            while stop < len(line) and self._traits(line[stop]) & _BLANK:
                stop += 1
            before = self._traits(line[start - 1]) if start else 0
            after = self._traits(line[stop]) if stop < len(line) else 0
            if direction == "stored":
                is_lost = bool((before | after) & _TORN) or (stop == len(line) and self._stops_short(start))
            else:
                facing = (_RIGHT, _LEFT) if direction == "across" else (_BOTTOM, _TOP)
                is_lost = bool(before & facing[0] and after & facing[1])
            self._verdicts |= {(direction, blank): is_lost for blank in [number, *line[start:stop]]}
        return self._verdicts[direction, number]

    def _stops_short(self, start: int) -> bool:
        """Whether the tiles from `start` to the last, all blank, cut tissue off as no margin would."""
        if start < self._columns or (start % self._columns == 0 and not self._level.absent):
            return False  # Zeros from one side to the other are padding.
        above = [self._traits(number) for number in range(start - self._columns, start)]
        return not any(traits & _BLANK for traits in above) and any(traits & _BOTTOM for traits in above)

    def _read_traits(self, number: int) -> int:
        row, column = divmod(number, self._columns)
        tile = peek(self._level, row, column)
        if tile.is_blank:
            return _BLANK
        edges = {
            _TOP: tile.rgb[:EDGE_PX],
            _BOTTOM: tile.rgb[: -EDGE_PX - 1 : -1],
            _LEFT: tile.rgb[:, :EDGE_PX].swapaxes(0, 1),
            _RIGHT: tile.rgb[:, : -EDGE_PX - 1 : -1].swapaxes(0, 1),
        }
        stained = sum(side for side, rgb in edges.items() if is_stained(rgb)[0].mean() >= LEAST_STAINED_SHARE)
        return stained | (_TORN if self._is_torn(row, column, tile) else 0)

    def _is_torn(self, row: int, column: int, tile: Tile) -> bool:
        """Whether black rows begin or end in the middle of a row, as a run of zeroed bytes does."""
        rgb, is_black = tile.rgb, self._black_rows(tile)
        is_open = [is_black[0], is_black[-1]]
        # The torn row may be the tile's first or last, and then the tile beyond it is needed.
        for end, beyond in ((0, row - 1), (-1, row + 1)):
            if 0 <= beyond < self._rows and _zero_end(rgb[end]) is not None:
                other = peek(self._level, beyond, column)
                way, edge = (-1, np.s_[-1:]) if end == 0 else (1, np.s_[:1])
                rgb = np.concatenate([rgb, other.rgb[edge]][::way])
                is_black = np.concatenate([is_black, self._black_rows(other)[edge]][::way])
        for way, end in ((1, -1), (-1, 0)):
            rows, whole = rgb[::way], is_black[::way]
            for first in np.flatnonzero(whole[2:] & ~whole[1:-1]) + 2:
                if _is_torn_row(rows[first - 1], rows[first - 2]):
                    # A stitched image may step by one row too, but its padding goes on in the next tile.
                    return tile.has_alpha or not (is_open[end] and self._is_padded_beside(row, column, end))
        return any(is_open) and self._is_torn_off_the_edge(row, column, tile)

    def _is_torn_off_the_edge(self, row: int, column: int, tile: Tile) -> bool:
        """A tile that juts out of the image may be torn unseen. Its black rows then stop at the next tile."""
        juts_out = column > 0 and tile.rgb.shape[1] < self._level.tile_shape[1]
        if not (juts_out and self._level.blanks_when_lost):
            return False
        beside = peek(self._level, row, column - 1).rgb[self._black_rows(tile), -1]
        return bool(len(beside) > EDGE_PX and (beside.max(axis=1) > LIT).mean() > 0.98)

    def _is_padded_beside(self, row: int, column: int, end: int) -> bool:
        beside = (peek(self._level, row, c) for c in (column - 1, column + 1) if 0 <= c < self._columns)
        return any(not tile.is_blank and self._black_rows(tile)[end] for tile in beside)

    def _black_rows(self, tile: Tile) -> np.ndarray:
        """Which rows are zeros. Those that the file marks as never scanned are not."""
        is_black = tile.rgb.max(axis=(1, 2)) == 0
        if self._level.blanks_when_lost:
            return is_black
        return is_black & (not tile.is_blank) & (tile.opaque is None or tile.opaque.all(axis=1))


def _zero_end(row: np.ndarray) -> slice | None:
    """The zeros at one end of `row`, if it has others at the opposite end."""
    if len(row) < RUN_PX or row[0].any() == row[-1].any():
        return None
    held = np.flatnonzero(row.any(axis=1))
    return slice(held[0]) if held[0] else slice(held[-1] + 1, None)


def _is_torn_row(row: np.ndarray, previous: np.ndarray) -> bool:
    """Whether `row` is lit up to a point and zero beyond it, either way round, where `previous` is lit."""
    if (zeros := _zero_end(row)) is None:
        return False
    lit, beside = np.delete(row, zeros, axis=0).max(axis=1), previous[zeros].max(axis=1)
    return bool(min(np.median(lit), np.median(beside)) > LIT and np.mean(beside > 0) > 0.98)
