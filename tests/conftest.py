import csv
import os
import shutil

import pytest

# Before numpy loads: idle BLAS threads would only take time from the tests.
os.environ.setdefault("OMP_NUM_THREADS", "1")


_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture(scope="session")
def put_slide(tmp_path_factory):
    """Puts a small drawn slide at a path. Each seed gives other content, and is drawn once."""
    from nucleiflow.demo import write_slide

    drawn = tmp_path_factory.mktemp("drawn")

    def put(path, seed=0):
        original = drawn / f"{seed}.svs"
        if not original.exists():
            write_slide(original, shape=(256, 320), seed=seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(original, path)

    return put


@pytest.fixture(scope="session")
def cohort_rows():
    """Reads an output folder's cohort.csv, by slide."""

    def read(out):
        with (out / "cohort.csv").open(newline="", encoding="utf-8") as file:
            return {row["slide"]: row for row in csv.DictReader(file)}

    return read


@pytest.fixture(scope="session")
def data_files():
    """The bytes of an output folder's data files, which hold no timings."""

    def read(out):
        patterns = ("nuclei.*", "regions.csv", "rois.nfroi")
        paths = [path for pattern in patterns for path in out.glob(f"slides/*/{pattern}")]
        assert paths
        return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}

    return read


@pytest.fixture(scope="session")
def write_type_model():
    """Writes a model of three types: nuclei over `area_um2`, the others, and one that no nucleus has.

    The log odds of the first are the excess of area. Type i has the colour (i, 100, 200).
    """
    import numpy as np

    from nucleiflow.cell_types.model import Feature, Layer, TypeModel
    from nucleiflow.cell_types.model_file import write_model

    def write(path, names=("large", "small", "absent"), area_um2=25.0005, network=""):
        weights = np.zeros((33 if network else 1, 3))
        weights[0, 0] = 1
        layer = Layer(weights, np.array([-area_um2, 0, -99]))
        colours, features = [(i, 100, 200) for i in range(3)], [Feature("area_um2", 0, 0, 1e4)]
        write_model(TypeModel(names, colours, features, network, layer), path)
        return path

    return write


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="A test that would be skipped fails.")


def _skip_as_failure(config):
    report = yield
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return (yield from _skip_as_failure(item.config))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return (yield from _skip_as_failure(collector.config))
