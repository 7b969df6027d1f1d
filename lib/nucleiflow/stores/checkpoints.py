"""The nuclei of finished tiles, in one SQLite file.

A tile is one transaction, so a kill or a full disk loses only the tiles in progress. Nuclei are filed by
strips that cross the slide, so the merge can read them from the top down without holding a row of tiles.
"""

import sqlite3
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks, box_starts
from nucleiflow.features.catalogue import ANY_COLUMN, COLUMNS, DENSITY_UM, GROUPS
from nucleiflow.stores import CHECKPOINTS

# A nucleus's neighbours all lie in its own strip and the two beside it.
STRIP_UM = max(64.0, DENSITY_UM)

_ADDED_IN_MERGE = {"nucleus_id", "dab_positive", "dab_grade"}
_ADDED_IN_MERGE |= {column.name for column in GROUPS["Neighbours"] + GROUPS["Places"]}
_FORMAT_VERSION = zlib.crc32(f"4 {STRIP_UM} {[(c.name, c.kind) for c in ANY_COLUMN.values()]}".encode()) >> 1
_PAGE_BYTES = 65536
_ADD_PIECE = "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_OUTSIDERS = "outsiders.npy"
_SCHEMA = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    BEGIN;
    CREATE TABLE tiles (top, "left", bottom, "right");
    CREATE TABLE pieces (strip, nuclei, centroids, boxes, bits, records, appearance, outsiders);
    CREATE INDEX by_strip ON pieces (strip, nuclei);
    PRAGMA user_version = {_FORMAT_VERSION};
    COMMIT;
"""


class Piece(NamedTuple):
    """The nuclei of one tile in one strip."""

    strip: int
    nuclei: int
    centroids: bytes
    boxes: bytes
    bits: bytes
    records: bytes
    appearance: bytes
    outsiders: bytes  # the centroids of nuclei that the annotations leave out, but that are neighbours


def record_of(names: Collection[str]) -> np.dtype:
    """What is kept of a nucleus whose table will have the columns `names`."""
    return np.dtype([(name, ANY_COLUMN[name].kind) for name in names if name not in _ADDED_IN_MERGE])


def cut_into_pieces(
    columns: dict[str, np.ndarray],
    masks: Masks,
    appearance: np.ndarray,
    is_inside: np.ndarray,
    grid: Grid,
    names: Collection[str] = COLUMNS,
) -> list[Piece]:
    """Files a tile's nuclei by strips.

    Args:
        columns: Their measurements.
        masks: Their masks on level 0.
        appearance: uint8 (nuclei, bytes), with no bytes if the method describes none.
        is_inside: Which of them the annotations leave in. Of the others only the centroids are kept.
        grid: The slide's grid.
        names: The columns of its stain.
    """
    records = np.empty(len(masks), record_of(names))
    for name in records.dtype.names or ():
        records[name] = ANY_COLUMN[name].rounded(columns[name])
    centroids_um = np.column_stack([records["x_px"] * grid.mpp_x, records["y_px"] * grid.mpp_y])
    strips = (centroids_um[:, 1] // STRIP_UM).astype(np.int64)
    pieces = []
    for strip in np.unique(strips).tolist():
        rows = np.flatnonzero((strips == strip) & is_inside)
        outsiders = centroids_um[(strips == strip) & ~is_inside]
        own = masks.take(rows)
        bits = np.packbits(own.pixels)
        arrays = centroids_um[rows], own.boxes, bits, records.take(rows), appearance[rows], outsiders
        pieces.append(Piece(strip, len(rows), *(array.tobytes() for array in arrays)))
    return pieces


class Checkpoints:
    """Any number of threads may read, or one may write."""

    def __init__(self, folder: Path, names: Collection[str] = COLUMNS) -> None:
        """`folder` is the segment stage's, and `names` are the columns of the slide's stain."""
        self.path, self._record = folder / CHECKPOINTS, record_of(names)

    def finished_tiles(self) -> set[Box]:
        """None counts if the file has been cut or is of another format."""
        try:
            with self._transaction() as database:
                checks = [
                    database.execute(f"PRAGMA {name}").fetchone() for name in ("user_version", "quick_check")
                ]
                tiles = {Box(*row) for row in database.execute("SELECT * FROM tiles")}
                (pages,) = database.execute("PRAGMA page_count").fetchone()
        except sqlite3.DatabaseError:
            return set()
        is_sound = checks == [(_FORMAT_VERSION,), ("ok",)] and self.path.stat().st_size == pages * _PAGE_BYTES
        return tiles if is_sound else set()

    def clear(self) -> None:
        """Starts a new file."""
        for path in self.path.parent.glob(f"{self.path.name}*"):
            path.unlink()
        with self._transaction() as database:
            database.executescript(_SCHEMA)

    def add_tile(self, core: Box, pieces: list[Piece]) -> None:
        """Records that the tile `core` is finished, with the `pieces` that it owns."""
        with self._transaction() as database:
            database.executemany(_ADD_PIECE, pieces)
            database.execute("INSERT INTO tiles VALUES (?, ?, ?, ?)", [int(side) for side in core])

    def add_pieces(self, pieces: list[Piece]) -> None:
        """Adds `pieces` that belong to no tile."""
        with self._transaction() as database:
            database.executemany(_ADD_PIECE, pieces)

    def save_outsiders(self) -> None:
        """Copies them to a file that outlasts the checkpoints, since no published file has them."""
        np.save(self.path.with_name(_OUTSIDERS), self.outsiders_um(range(sys.maxsize)))

    def saved_outsiders(self) -> list[Piece]:
        """What `save_outsiders` kept, as pieces with no nuclei."""
        centroids_um = np.load(self.path.with_name(_OUTSIDERS))
        strips = centroids_um[:, 1] // STRIP_UM
        return [
            Piece(int(strip), 0, b"", b"", b"", b"", b"", centroids_um[strips == strip].tobytes())
            for strip in np.unique(strips)
        ]

    def strip_counts(self) -> dict[int, int]:
        """The number of nuclei in each strip that has any, from the top down."""
        with self._transaction() as database:
            query = "SELECT strip, sum(nuclei) FROM pieces WHERE nuclei GROUP BY 1 ORDER BY 1"
            return dict(database.execute(query))

    def centroids_um(self, strips: range) -> np.ndarray:
        """(n, 2): x and y of the nuclei in `strips`."""
        return np.frombuffer(b"".join(self._blobs("centroids", strips)), np.float64).reshape(-1, 2)

    def outsiders_um(self, strips: range) -> np.ndarray:
        """(n, 2): x and y of the nuclei in `strips` that only count as neighbours."""
        return np.frombuffer(b"".join(self._blobs("outsiders", strips)), np.float64).reshape(-1, 2)

    def records(self, strips: range) -> np.ndarray:
        """The stored columns of the nuclei in `strips`, as a structured array."""
        return np.frombuffer(b"".join(self._blobs("records", strips)), self._record)

    def appearance(self, strips: range) -> np.ndarray:
        """The bytes that describe the nuclei in `strips`, end to end in the order of `records`."""
        return np.frombuffer(b"".join(self._blobs("appearance", strips)), np.uint8)

    def masks(self, strips: range) -> Masks:
        """The masks of the nuclei in `strips`, in the order of `records`."""
        boxes = [np.frombuffer(blob, np.int64).reshape(-1, 4) for blob in self._blobs("boxes", strips)]
        pixels = [
            np.unpackbits(np.frombuffer(bits, np.uint8), count=box_starts(own)[-1])
            for own, bits in zip(boxes, self._blobs("bits", strips), strict=True)
        ]
        return Masks(np.concatenate(boxes), np.concatenate(pixels))

    def _blobs(self, name: str, strips: range) -> list[bytes]:
        query = f"SELECT {name} FROM pieces WHERE strip >= ? AND strip < ? ORDER BY strip, nuclei, rowid"
        with self._transaction() as database:
            return [blob for (blob,) in database.execute(query, (strips.start, strips.stop))]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            self.path.touch()  # SQLite would close the file to the group, whatever the umask.
        # A slide has one job at a time, and many cluster file systems have no locks.
        address = f"{self.path.absolute().as_uri()}?nolock=1"
        with closing(sqlite3.connect(address, uri=True)) as database, database:
            yield database
