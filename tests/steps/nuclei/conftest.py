import json
import shutil
from dataclasses import replace

import pytest
import shapely

from nucleiflow.demo import write_slide
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob

REGIONS = [("=left", (0, 0, 450, 900)), ("right", (450, 0, 1000, 400)), ("right", (450, 400, 1000, 900))]


def folders(root):
    return {"folders": stage_folders(root), "scratch": root / "scratch"}


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    """An annotated slide, analysed in one tile by one thread."""
    root = tmp_path_factory.mktemp("finished")
    write_slide(root / "a.svs", (900, 1000), mpp=0.346, seed=1)
    features = [
        {"type": "Feature", "geometry": shapely.box(*box).__geo_interface__, "properties": {"name": name}}
        for name, box in REGIONS
    ]
    (root / "a.geojson").write_text(json.dumps(features))
    settings = Settings(method="classical")
    job = SlideJob("a", root / "a.svs", settings, **folders(root), annotations=root / "a.geojson")
    for step in (inspect, tile, segment, merge):
        step(job)
    return job


@pytest.fixture
def again(finished, tmp_path):
    """The same slide, tiled but not segmented, in small tiles."""
    job = replace(
        finished, settings=Settings(method="classical", tile_px=200), **folders(tmp_path / "job é?#")
    )
    shutil.copytree(finished.folders["inspect"], job.folders["inspect"], dirs_exist_ok=True)
    tile(job)
    return job


@pytest.fixture
def assert_same_bytes(finished):
    def files(job):
        return {path.name: path.read_bytes() for path in job.folders["merge"].iterdir()}

    def check(job):
        merge(job)
        expected, found = files(finished), files(job)
        assert [name for name in expected | found if expected.get(name) != found.get(name)] == []

    return check
