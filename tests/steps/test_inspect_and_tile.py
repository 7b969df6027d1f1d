import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pytest
import shapely
import tifffile
import zarr

from nucleiflow.core.grid import Box
from nucleiflow.core.masks import Masks
from nucleiflow.core.resample import resample_image
from nucleiflow.demo import Tissue, draw_field, save_slide
from nucleiflow.errors import SlideError
from nucleiflow.export.ome_zarr import ZarrSink
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.tile import tile
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.flags import FLAGS

SHARED = Path(__file__).parents[3] / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data in ../shared/data is absent")
GLASS = (243, 241, 244)


@pytest.fixture(scope="module")
def rgb():
    """0.0655 mm2 of tissue at 0.5 um/px, with plenty of glass to its right."""
    slide = np.full((1000, 1500, 3), GLASS, np.uint8)
    slide[256:768, 256:768] = draw_field((512, 512), 0.5, 1, tissue=Tissue.EPITHELIUM)[0]
    return slide


@pytest.fixture
def run(tmp_path):
    def run(source, mpp=0.5, folder="job", annotations=None, threads=1, **slide_settings):
        if isinstance(source, np.ndarray):
            save_slide(tmp_path / "a.svs", source, mpp, compression=None)
            source = tmp_path / "a.svs"
        settings, root = Settings(mpp=mpp, slide=slide_settings), tmp_path / folder
        job = SlideJob("a", source, settings, stage_folders(root), root / "s", None, annotations, threads)
        inspect(job)
        tile(job)
        return job, Inspection.load(job)

    return run


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_tissue_is_stored_and_zarr_reads_the_same(run, rgb):
    _, inspection = run(rgb)
    assert inspection.summary["tissue_mm2"] == pytest.approx(0.0655, rel=0.02)
    assert (inspection.glass, inspection.summary["flags"]) == (GLASS, [])
    store = pickle.loads(pickle.dumps(inspection.tile_store))
    assert store.stored.sum() == 16 and store.stored.size == 24
    assert np.array_equal(store.read(Box(-7, 130, 1000, 1500))[7:], rgb[:, 130:])
    by_zarr = zarr.open_group(store.path, mode="r")["0"]
    assert np.array_equal(np.moveaxis(by_zarr[:, :, :1024], 0, 2), rgb[:, :1024])


@pytest.mark.parametrize(
    ("mpp_x", "mpp_y"), [(0.092, 0.092), (0.227, 0.227), (0.346, 0.346), (0.25, 0.5), (1, 1)]
)
def test_the_far_corner_maps_back_to_level_0(run, tmp_path, mpp_x, mpp_y):
    height, width = 1024, 40 * 1024
    y, x = np.mgrid[:1024, :1024] + 0.5
    spot = np.exp(-(((x - 900.3) * mpp_x) ** 2 + ((y - 880.8) * mpp_y) ** 2) / 2 / 2.5**2)
    corner = (GLASS - spot[..., None] * (140, 190, 90)).round().astype(np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for step in (1, 4):
            side, small = (
                1024 // step,
                cv2.resize(corner, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA),
            )
            tiff.write(
                iter([np.full_like(small, GLASS), *[None] * 38, small]),
                shape=(height // step, width // step, 3),
                dtype="u1",
                tile=(side, side),
                compression="zlib",
                resolution=(1e4 / mpp_x, 1e4 / mpp_y),
                resolutionunit="CENTIMETER",
            )
    _, inspection = run(tmp_path / "a.tif")
    (window,) = (core.grown(20) for core in inspection.tiles(8192 * 100))
    darkness = (GLASS[1] - inspection.tile_store.read(window)[..., 1].astype(float)).clip(0)
    rows, columns = np.mgrid[window.slices] + 0.5
    assert np.average(columns, weights=darkness) * inspection.grid.step_x == pytest.approx(
        39 * 1024 + 900.3, abs=0.05
    )
    assert np.average(rows, weights=darkness) * inspection.grid.step_y == pytest.approx(880.8, abs=0.05)


def test_state_depends_on_no_number_of_threads(run, rgb):
    one, inspection = run(rgb, 0.346)
    two, _ = run(rgb, 0.346, "other", threads=3)
    expected = files(one.scratch.parent)
    assert files(two.scratch.parent) == expected
    window = Box(200, 200, 500, 500)
    assert np.array_equal(
        inspection.tile_store.read(window), resample_image(rgb, inspection.grid)[window.slices]
    )
    assert pickle.loads(pickle.dumps(inspection)).summary == inspection.summary


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (900, 900)])
def test_a_blank_slide_has_no_tissue(run, shape):
    _, inspection = run(np.full((*shape, 3), 243, np.uint8))
    assert (inspection.tiles(512), inspection.summary["flags"]) == ([], ["no_tissue"])


def test_greyscale_and_fluorescence_saved_as_rgb_are_refused(run, rgb):
    with pytest.raises(SlideError, match="greyscale"):
        run(rgb[..., [1, 1, 1]])
    with pytest.raises(SlideError, match="fluorescence"):
        run((255 - rgb[..., [1, 1, 1]]) * np.uint8([0, 1, 1]))


def test_a_damaged_tile_fails_or_is_left_out_and_recorded(run, rgb, tmp_path):
    save_slide(tmp_path / "bad.svs", rgb, 0.5)
    with tifffile.TiffFile(tmp_path / "bad.svs") as tiff, (tmp_path / "bad.svs").open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[7])
        file.write(bytes(100))
    with pytest.raises(SlideError, match=r"x=256\.\.512, y=256\.\.512"):
        run(tmp_path / "bad.svs")
    _, inspection = run(tmp_path / "bad.svs", folder="skip", damaged_areas="skip")
    assert inspection.summary["damaged_mm2"] == pytest.approx(0.0164, rel=0.01)
    assert inspection.summary["flags"] == ["damaged"]
    assert not inspection.analysed(Box(256, 256, 512, 512)).any()


def test_nuclei_get_their_region_and_focus(run, rgb, tmp_path):
    blurred = rgb.copy()
    blurred[:512] = cv2.GaussianBlur(rgb, (0, 0), 4)[:512]
    geometry = shapely.geometry.mapping(shapely.box(0, 0, 501, 1000))
    properties = {"name": "left", "classification": {"name": "Tumor"}}
    (tmp_path / "a.json").write_text(
        json.dumps({"type": "Feature", "geometry": geometry, "properties": properties})
    )
    _, inspection = run(blurred, annotations=tmp_path / "a.json")
    columns = inspection.nucleus_columns(np.array([400.0, 400]), np.array([350.0, 700]))
    assert {name: column.tolist() for name, column in columns.items()} == {
        "region_id": [1, 1],
        "region": ["left", "left"],
        "region_class": ["Tumor", "Tumor"],
        "out_of_focus": [True, False],
        "in_fold": [False, False],
    }
    summary = inspection.summary
    assert summary["tissue_mm2"] == pytest.approx(inspection.regions[0].area_mm2, abs=1e-6)
    assert (summary["tissue_mm2"], summary["excluded_mm2"]) == pytest.approx((0.0314, 0.0342), rel=0.07)
    assert summary["flags"] == ["out_of_focus"] and set(summary["flags"]) <= set(FLAGS)


def test_the_header_reaches_no_file_and_the_slide_is_only_read(run, rgb, tmp_path):
    description = "Aperio Image Library|MPP = 0.5|Filename = DOE^JANE"
    tifffile.imwrite(tmp_path / "b.svs", rgb, tile=(256, 256), description=description, metadata=None)
    before = (tmp_path / "b.svs").stat()
    job, _ = run(tmp_path / "b.svs")
    assert not any(b"JANE" in data for data in files(job.scratch.parent).values())
    assert (tmp_path / "b.svs").stat().st_mtime_ns == before.st_mtime_ns


def test_the_kept_store_is_valid_and_holds_the_labels(run, rgb):
    import ngff_zarr

    wide = np.pad(rgb, ((0, 0), (5000, 0), (0, 0)), "edge")  # the tissue then lies across two shards
    job, inspection = run(wide, 0.37, keep_tiles=True)
    labels = np.zeros(wide.shape[:2], np.int32)
    for number in range(1, 12):
        cv2.circle(labels, (5240 + 42 * number, 260 + 40 * number), 19, number, -1)
    ids, masks = Masks.from_labels(labels)
    sink = ZarrSink(job, inspection)
    for batch in np.array_split(np.arange(11), 2):
        sink.add(pa.table({"nucleus_id": ids[batch]}), masks.take(batch))
    sink.close()

    image = ngff_zarr.from_ngff_zarr(job.folders["merge"] / "tiles.ome.zarr", validate=True).images
    nuclei = ngff_zarr.from_ngff_zarr(
        job.folders["merge"] / "tiles.ome.zarr/labels/nuclei", validate=True
    ).images
    assert (
        [level.scale["x"] for level in image] == [level.scale["x"] for level in nuclei] == [0.5, 1, 2, 4, 8]
    )
    rows, columns = (
        ((np.arange(side) + 0.5) * inspection.grid.step_x).astype(int) for side in inspection.grid.shape
    )
    expected = np.pad(labels, (0, 2))[np.ix_(rows, columns)]
    assert np.array_equal(nuclei[0].data.compute(), expected) and np.array_equal(
        nuclei[2].data.compute(), expected[::4, ::4]
    )
    pixels = np.moveaxis(np.asarray(image[0].data[:, 200:560, 3900:4260]), 0, 2)
    assert np.array_equal(pixels, inspection.tile_store.read(Box(200, 3900, 560, 4260)))
    halved = np.moveaxis(np.asarray(image[1].data[:, 100:280, 1950:2130]), 0, 2)
    assert np.array_equal(halved, cv2.resize(pixels, (180, 180), interpolation=cv2.INTER_AREA))


@needs_shared
def test_one_slide_in_three_formats(run):
    names = ["CMU-1-Small-Region.svs", "CMU-1-Small-Region-dicom", "CMU-1-Small-Region.ome.zarr"]
    summaries = [run(SHARED / "slides" / name, None, name)[1].summary for name in names]
    assert [(s["mpp"], s["flags"]) for s in summaries] == [(0.499, [])] * 3
    assert [s["tissue_mm2"] for s in summaries] == pytest.approx([summaries[0]["tissue_mm2"]] * 3, rel=0.02)


@needs_shared
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("slides/OS-1-detail.ome.tif", []),
        ("slides/OS-2-ndpi.ome.tif", []),
        ("slides/pen/histoqc-pen_black.png", ["no_tissue", "ink"]),
        ("slides/pen/no-tissue-green-pen.png", ["no_tissue", "ink"]),
        ("slides/pen/medium-nuclei-score-green-pen-level1.png", ["ink"]),
    ],
)
def test_real_slides_get_the_right_flags(run, name, flags):
    assert run(SHARED / name, 1.0)[1].summary["flags"] == flags


@needs_shared
def test_real_fluorescence_is_refused(run):
    with pytest.raises(SlideError, match="fluorescence"):
        run(SHARED / "slides/awkward/test3-TRITC 2 (560).ndpi")
