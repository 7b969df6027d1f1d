"""A merge from published results gives the bytes of one from checkpoints."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from nucleiflow import roi
from nucleiflow.core.masks import Masks
from nucleiflow.export.restoration import masks_in_bands
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores import bands
from nucleiflow.stores.checkpoints import Checkpoints


def test_types_and_neighbours_outside_a_region_need_no_checkpoints(finished, tmp_path, monkeypatch):
    def merged(name, **changes):
        (folder := tmp_path / name).mkdir()
        merge(replace(job, folders={**job.folders, "merge": folder}, **changes))
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    monkeypatch.setattr(bands, "BAND_NUCLEI", 50)
    region = {"type": "Feature", "geometry": shapely.box(200, 100, 700, 800).__geo_interface__}
    (drawn := tmp_path / "a.geojson").write_text(json.dumps([region | {"properties": {"name": "middle"}}]))
    job = replace(
        finished, settings=Settings(), folders=stage_folders(tmp_path), scratch=tmp_path, annotations=drawn
    )
    for step in (inspect, tile, segment, merge):
        step(job)
    typed, checkpoints = Settings(types={"model": "builtin"}), Checkpoints(job.folders["segment"])
    expected = merged("fresh", settings=typed)
    assert checkpoints.saved_outsiders() and len(bands.plan_bands(checkpoints.strip_counts())) > 1
    checkpoints.path.unlink()
    assert merged("again", settings=typed, stand_in=job.folders["merge"]) == expected


@pytest.mark.parametrize("counts", [[600], [1, 255, 256, 88], [254, 1, 345]])
def test_masks_come_back_whole_across_blocks_and_parts(counts):
    labels = np.zeros((40, 3000), np.int32)
    labels[0, :1200:2] = np.arange(1, 601)
    labels[labels == 255] = 0
    labels[5:9, 10:2900] = labels[30, 7] = 255
    _, expected = Masks.from_labels(labels)
    found = list(masks_in_bands(roi.Archive(roi.encode(None, labels), "archive"), counts))
    assert list(map(len, found)) == counts
    assert np.array_equal(np.vstack([masks.boxes for masks in found]), expected.boxes)
    assert np.array_equal(np.concatenate([masks.pixels for masks in found]), expected.pixels)
