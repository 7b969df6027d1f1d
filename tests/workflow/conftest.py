import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("nucleiflow")


@pytest.fixture(scope="session")
def nucleiflow():
    """Runs the installed command, and checks its exit status."""

    def run(*arguments, status=0, prefix=(), **options):
        command = [*prefix, COMMAND, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, timeout_s=300):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.05)

    return wait


@pytest.fixture(scope="session")
def slides(tmp_path_factory, put_slide):
    """Two good slides, of which the second is the larger, and one that is cut off."""
    from nucleiflow.demo import write_slide

    folder = tmp_path_factory.mktemp("cohort") / "my slides, {2027}"
    small = put_slide(folder / "a, {b}.svs")
    write_slide(folder / "large.svs", shape=(512, 768), seed=1)
    (folder / "cut.svs").write_bytes(small.read_bytes()[:5000])
    return folder


@pytest.fixture(scope="session")
def settings():
    return ["--set", "tile_px=256"]


@pytest.fixture(scope="session")
def local_run(tmp_path_factory, nucleiflow, slides, settings):
    """The output folder of a plain run, which other ways of running must match, and what it printed."""
    out = tmp_path_factory.mktemp("local") / "out {1}"
    return out, nucleiflow("run", slides, "--out", out, "--cores", 1, *settings, status=1).stdout
