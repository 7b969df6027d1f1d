"""Homes, uids and groups as clusters have them."""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from numba.core.caching import UserProvidedCacheLocator

import nucleiflow
from nucleiflow.core.kernel_cache import cache_folder

GROUP, ANNA, BEN = 61000, 61001, 61002  # None has an account.
PYTHON = Path(f"/usr/bin/python3.{sys.version_info.minor}")


@pytest.fixture
def place(put_slide, _first_night):
    """A folder that other users can reach, with a slide and a Python that has our packages."""
    if os.geteuid() or not PYTHON.exists():
        pytest.skip(f"needs root and {PYTHON}")
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        place.chmod(0o755)
        put_slide(place / "in/a.svs")
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", place / "venv"], check=True)
        # The checkout may lie in a closed home. So the project is copied, and each run mounts its libraries.
        checkout = Path(nucleiflow.SNAKEFILE).parent
        for part in ("lib", "rules", "scripts", "config", "profiles", "envs"):
            shutil.copytree(checkout / part, place / "project" / part)
        shutil.copy(nucleiflow.SNAKEFILE, place / "project")
        (place / "libraries").mkdir()
        subprocess.run(["chmod", "-R", "a+rX", place], check=True)
        paths = [str(place / "project/lib"), str(place / "libraries")]
        next(place.glob("venv/lib/*/site-packages")).joinpath("ours.pth").write_text("\n".join(paths))
        (place / "shared").mkdir()
        os.chown(place / "shared", 0, GROUP)
        (place / "shared").chmod(0o2775)
        yield place


def copy_kernels(place, to):
    """Numba files kernels by the path of their source, so the project's copy would compile them all again."""
    package, filed_as = Path(nucleiflow.__file__).parent, UserProvidedCacheLocator.get_suitable_cache_subpath
    to.mkdir(parents=True, exist_ok=True)
    for source in package.rglob("__init__.py"):
        if (compiled := cache_folder() / filed_as(source)).exists():
            copy = place / "project/lib" / source.relative_to(package.parent)
            shutil.copytree(compiled, to / filed_as(copy), dirs_exist_ok=True)


def run_as(uid, place, home, before="true", **environment):
    """With the usual umask, which gives the group no right to write."""
    cache = place / f"shared/out/.nucleiflow/cache-{uid}"
    copy_kernels(place, cache / "nucleiflow/kernels" / cache_folder().name)
    subprocess.run(["chown", "-R", f"{uid}:{GROUP}", cache], check=True)
    subprocess.run(["chmod", "2775", cache.parent, cache.parents[1]], check=True)
    command = [
        *("unshare", "--mount", "sh", "-c", f'mount --bind "$0" libraries && {before} && exec "$@"'),
        site.getsitepackages()[0],
        "setpriv",
        f"--reuid={uid}",
        f"--regid={uid}",
        f"--groups={GROUP}",
        place / "venv/bin/python",
    ]
    command += [
        "-m",
        "nucleiflow",
        "run",
        "in",
        "--out",
        "shared/out",
        "--cores",
        "1",
        "--set",
        "method=classical",
    ]
    environment |= {"PATH": "/usr/bin:/bin", "HOME": str(home)}
    return subprocess.run(
        command, cwd=place, env=environment, umask=0o022, start_new_session=True, timeout=600
    ).returncode


def test_a_uid_with_no_account_and_a_full_home(place, cohort_rows):
    (place / "home").mkdir()
    fill = "mount -t tmpfs -o size=4k,mode=777 tmpfs home && head -c 4096 /dev/zero > home/full"
    assert run_as(ANNA, place, place / "home", before=fill) == 0
    assert cohort_rows(place / "shared/out")["a"]["status"] == "done"


@pytest.mark.parametrize(
    "moment", [r"rename .*/segment/\w+\.partial$", r"rename .*out/\.partial-report\.html$"]
)
def test_a_member_with_a_read_only_home_resumes_anothers_killed_run(place, cohort_rows, moment):
    faulty = shutil.copytree(Path(__file__).with_name("faulty"), place / "faulty")
    fault = {"FAULT": json.dumps([moment, "os.killpg(0, 9)"]), "PYTHONPATH": str(faulty)}
    assert run_as(ANNA, place, place, **fault) == -signal.SIGKILL
    assert run_as(BEN, place, place) == 0
    assert cohort_rows(place / "shared/out")["a"]["status"] == "done"
    assert not list(place.glob("shared/out/.nucleiflow/scratch/*"))
