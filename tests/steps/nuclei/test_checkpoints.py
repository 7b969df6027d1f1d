import signal
import subprocess
import sys

from nucleiflow.core.grid import Box
from nucleiflow.stores.checkpoints import Checkpoints, Piece

# Writes more than SQLite holds in memory, so that the file itself is half changed.
KILLED_WHILE_WRITING = """
import pathlib, signal, sys
from nucleiflow.stores.checkpoints import Checkpoints

def pieces():
    yield from [(0, 1, b"", b"", b"", bytes(10**6), b"", b"")] * 10
    signal.raise_signal(signal.SIGKILL)

Checkpoints(pathlib.Path(sys.argv[1])).add_tile((0, 8, 8, 16), pieces())
"""


def test_a_kill_in_mid_write_leaves_the_finished_tiles_and_nothing_else(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.clear()
    checkpoints.add_tile(Box(0, 0, 8, 8), [Piece(0, 3, *[b""] * 6)])
    before = checkpoints.path.read_bytes()
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path]).returncode == -signal.SIGKILL
    )
    assert checkpoints.path.read_bytes() != before
    assert (checkpoints.finished_tiles(), checkpoints.strip_counts()) == ({Box(0, 0, 8, 8)}, {0: 3})
    assert checkpoints.path.read_bytes() == before
