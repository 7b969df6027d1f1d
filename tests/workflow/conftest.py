import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nucleiflow.cohort.inputs.discovery import discover
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.settings.loading import load_settings
from nucleiflow.workflow.admission import admit

COMMAND = Path(sys.executable).with_name("nucleiflow")


class Study:
    """A folder of slides and its results, which the installed command takes through Snakemake."""

    def __init__(self, root, read_rows):
        self.root, self.slides, self.out = root, root / "in", root / "out"
        self.inputs = [self.slides]
        self._read_rows = read_rows

    def start(self, *settings, options=(), fault=None, prefix=()):
        """`fault` is described in faulty/sitecustomize.py."""
        command = [
            *prefix,
            COMMAND,
            "run",
            *self.inputs,
            "--out",
            self.out,
            "--cores",
            "1",
            "--set",
            "method=classical",
        ]
        command += [*(part for setting in settings for part in ("--set", setting)), *options]
        paths = filter(None, [str(Path(__file__).with_name("faulty")), os.environ.get("PYTHONPATH")])
        faulty = {"FAULT": json.dumps(fault), "PYTHONPATH": os.pathsep.join(paths)}
        return subprocess.Popen(
            command,
            env=os.environ | (faulty if fault else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *settings, status=0, **options):
        """Returns the stages that ran, by slide."""
        before = self._started()
        with self.start(*settings, **options) as run:
            self.said = run.communicate(timeout=600)[0]
        assert status is None or run.returncode == status, self.said
        self.status = run.returncode
        ran = {name: stages[len(before.get(name, ())) :] for name, stages in self._started().items()}
        return {name: stages for name, stages in ran.items() if stages}

    def plan(self, *settings):
        """What admission alone decides."""
        chosen, folder = load_settings(None, ["method=classical", *settings]), OutputFolder(self.out)
        return admit(discover(self.inputs, folder), folder, chosen, forced=lambda name: ())

    def sheet(self, *lines):
        self.inputs = [self.root / "sheet.csv"]
        self.inputs[0].write_text("\n".join(lines) + "\n")

    @property
    def rows(self):
        return self._read_rows(self.out)

    def cells(self, *columns):
        return {name: " ".join(row[column] for column in columns).strip() for name, row in self.rows.items()}

    def dates(self, pattern="[!.]*"):
        """When each file that matches, or lies below a match, was last written."""
        paths = [path for top in self.out.glob(pattern) for path in (top, *top.rglob("*")) if path.is_file()]
        return {path: path.stat().st_mtime_ns for path in paths}

    def _started(self):
        logs = self.out.glob("logs/*.log")
        return {log.stem: re.findall(r"(\w+) started$", log.read_text(), re.MULTILINE) for log in logs}


@pytest.fixture
def study(tmp_path, cohort_rows):
    return Study(tmp_path, cohort_rows)


@pytest.fixture(scope="session")
def _first_night(tmp_path_factory, cohort_rows, put_slide):
    study = Study(tmp_path_factory.mktemp("first"), cohort_rows)
    put_slide(study.slides / "a.svs")
    assert study.run() == {"a": ["inspect", "tile", "segment", "merge", "report"]}
    return study


@pytest.fixture
def finished(study, _first_night):
    """A study in which slide `a` is done. It is a copy, so its next run finds the slide at another path."""
    shutil.copytree(_first_night.root, study.root, dirs_exist_ok=True)
    return study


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
