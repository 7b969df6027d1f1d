from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import shapely

from nucleiflow import roi
from nucleiflow.core.grid import Grid
from nucleiflow.core.masks import Masks
from nucleiflow.demo import draw_field
from nucleiflow.export import roi_archive as step
from nucleiflow.settings import Settings
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.regions import Region

RING = shapely.Point(150.2, 140.3).buffer(90) - shapely.Point(150, 140).buffer(30)
STRIP = shapely.box(-20, 10, 1100, 30)  # starts outside the slide, and is wider than one part


@pytest.fixture(scope="module")
def field():
    rgb, labels = draw_field((260, 1120), 0.5, seed=3)
    _, masks = Masks.from_labels(labels)
    return SimpleNamespace(rgb=rgb, masks=masks, areas=np.array([masks[i].sum() for i in range(len(masks))]))


def open_sink(folder, field, threads=1, **settings):
    slide = SimpleNamespace(read=lambda box: field.rgb[box.slices])
    inspection = SimpleNamespace(
        grid=Grid(*field.rgb.shape[:2], 0.5, 0.5),
        open_slide=lambda: nullcontext(slide),
        regions=[Region(1, "ring", "", RING, 0.0, 0.0), Region(2, "strip", "", STRIP, 0.0, 0.0)],
    )
    job = SlideJob("a", folder, Settings(roi=settings), {"merge": folder}, folder, threads=threads)
    return step.RoiSink(job, inspection)


def write(folder, field, batch=10_000, **settings):
    with open_sink(folder, field, **settings) as sink:
        for begin in range(0, len(field.masks), batch):
            rows = np.arange(begin, min(begin + batch, len(field.masks)))
            sink.add(
                pa.table({"nucleus_id": rows + 1, "area_um2": field.areas[rows] / 4}), field.masks.take(rows)
            )
    return (folder / "rois.nfroi").read_bytes()


def test_default_keeps_every_outline_and_the_surroundings_of_a_sample_and_the_outliers(tmp_path, field):
    archive = roi.open(write(tmp_path, field, sample_size=20, outliers=3))
    reasons = archive.sampled()
    by_area = np.argsort(-field.areas, kind="stable") + 1
    assert [i for i, reason in reasons.items() if reason == "largest"] == by_area[:3].tolist()
    assert 20 <= len(reasons) <= 26
    assert archive.ids().tolist() == list(range(1, len(field.masks) + 1))
    labels = field.masks.to_labels(field.rgb.shape[:2])
    for row, (top, left, bottom, right) in enumerate(field.masks.boxes):
        nucleus = archive.nucleus(row + 1)
        np.testing.assert_array_equal(nucleus.mask, labels[nucleus.box.slices] == row + 1)
        if row + 1 in reasons:
            assert nucleus.box == (
                max(top - 4, 0),
                max(left - 4, 0),
                min(bottom + 4, 260),
                min(right + 4, 1120),
            )
            np.testing.assert_array_equal(nucleus.pixels, field.rgb[nucleus.box.slices])
        else:
            assert nucleus.box == (top, left, bottom, right)
            assert nucleus.pixels is None


def test_the_seed_picks_the_sample(tmp_path, field):
    first, second = (roi.open(write(tmp_path, field, sample_size=5, seed=seed)).sampled() for seed in (1, 2))
    assert first != second


def test_all_keeps_every_nucleus(tmp_path, field):
    rgb, labels = roi.decode(write(tmp_path, field, keep="all"))
    np.testing.assert_array_equal(labels, field.masks.to_labels(labels.shape))
    np.testing.assert_array_equal(rgb, field.rgb * (labels > 0)[..., None])


def test_none_keeps_no_pixel(tmp_path, field):
    data = write(tmp_path, field, keep="none")
    assert roi.open(data).sampled() == {}
    assert roi.decode(data)[0] is None
    assert len(data) < 20 * len(field.masks)


def test_regions_keep_the_pixels_whose_centres_they_hold(tmp_path, field):
    archive = roi.open(write(tmp_path, field, keep="regions"))
    assert archive.region_names() == {1: "ring", 2: "strip"}
    y, x = np.mgrid[:260, :1120] + 0.5
    for region_id, geometry in [(1, RING), (2, STRIP)]:
        region, inside = archive.region(region_id, (0, 0, 260, 1120)), shapely.contains_xy(geometry, x, y)
        np.testing.assert_array_equal(region.mask, inside)
        np.testing.assert_array_equal(region.pixels, field.rgb * inside[..., None])
        assert archive.region(region_id).mask.sum() == inside.sum()


@pytest.mark.parametrize("keep", ["sample", "all", "regions"])
def test_bytes_depend_on_neither_batches_nor_threads(tmp_path, field, keep, monkeypatch):
    monkeypatch.setattr(step, "BATCH_NUCLEI", 300)
    assert len(field.masks) > 300
    assert write(tmp_path, field, keep=keep) == write(tmp_path, field, batch=37, threads=3, keep=keep)


@pytest.mark.parametrize("keep", ["sample", "all", "regions", "none"])
def test_a_slide_without_nuclei_has_a_valid_archive(tmp_path, field, keep):
    open_sink(tmp_path, field, keep=keep).close()
    with roi.open(tmp_path / "rois.nfroi") as archive:
        assert (archive.verify(), len(archive.ids()), archive.sampled()) == ([], 0, {})


def test_an_error_leaves_no_file(tmp_path, field):
    with pytest.raises(ZeroDivisionError), open_sink(tmp_path, field):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
