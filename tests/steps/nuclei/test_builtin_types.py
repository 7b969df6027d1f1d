"""Appearance and the builtin types, from the network to a slide's files."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, special

from nucleiflow.api.segment import find_nuclei
from nucleiflow.demo import draw_field
from nucleiflow.export.appearance import read_appearance
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.report import report
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob

BUILTIN = {"model": "builtin"}


@pytest.fixture(scope="module")
def rgb():
    return draw_field((330, 400), 0.5, seed=3)[0]


def analysed(rgb, folder, threads=1, **settings):
    Image.fromarray(rgb).save(folder / "a.png")
    folders, chosen = stage_folders(folder), Settings(mpp=0.5, **settings)
    job = SlideJob("a", folder / "a.png", chosen, folders, folder / "scratch", threads=threads)
    for step in (inspect, tile, segment, merge):
        step(job)
    return job


@pytest.fixture(scope="module")
def typed(rgb, tmp_path_factory):
    return analysed(rgb, tmp_path_factory.mktemp("builtin"), types=BUILTIN)


def test_each_row_has_its_own_appearance_and_the_head_s_verdict_on_it(rgb, typed):
    table, head = pd.read_parquet(typed.folders["merge"] / "nuclei.parquet"), type_head(Settings())
    labels, expected, _ = find_nuclei(rgb, 0.5, Settings())
    centres = np.array(ndimage.center_of_mass(labels > 0, labels, range(1, len(expected) + 1))).round(3)
    expected = expected[np.lexsort(centres.T[::-1])]
    network, appearance = read_appearance(typed.folders["merge"])
    assert network == head.network and np.array_equal(appearance, expected)
    assert len(np.unique(appearance, axis=0)) == len(table) > 50
    chances = special.softmax(expected @ head.weights + head.biases, axis=1)
    assert table["cell_type"].tolist() == [head.names[i] for i in chances.argmax(1)]
    assert table["cell_type_confidence"].to_numpy() == pytest.approx(chances.max(1), abs=5.1e-4)


def test_appearance_is_kept_with_types_off_and_depends_on_no_tiling(rgb, typed, tmp_path):
    def assert_same(name):
        assert (job.folders["merge"] / name).read_bytes() == (typed.folders["merge"] / name).read_bytes()

    job = analysed(rgb, tmp_path, threads=2, tile_px=136)
    assert_same("appearance.arrow")
    assert "cell_type" not in (job.folders["merge"] / "nuclei.csv").read_text()
    # The merge may run on a node that has no GPU.
    merge(replace(job, settings=Settings(mpp=0.5, types=BUILTIN, segmentation={"network_device": "cuda"})))
    for name in ("nuclei.csv", "nuclei.parquet", "nuclei.geojson.gz", "summary.json"):
        assert_same(name)


def test_the_page_gives_builtin_s_limits(typed):
    report(typed)
    page = (typed.folders["report"] / "report.html").read_text()
    assert "trained mostly on breast" in page and "Map of " in page
