import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nucleiflow.api.image import ArraySlide
from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box, Grid
from nucleiflow.slides.compression import compression_quality, is_overcompressed
from nucleiflow.slides.slide import open_slide

HEAVY = 45


def saved(rgb, kind="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, kind, **options)
    return np.array(Image.open(file))


def as_jpeg_2000(rgb, ratio, irreversible=True):
    return saved(rgb, "JPEG2000", quality_layers=[ratio], irreversible=irreversible, mct=1)


def measured(slide):
    with slide:
        return compression_quality(slide, list(blocks(Box(0, 0, *slide.grid.shape), 256)))


def quality_of(rgb, mpp=0.5):
    return measured(ArraySlide(np.ascontiguousarray(rgb), Grid(*rgb.shape[:2], mpp, mpp)))


@pytest.mark.parametrize("quality", [2, 10, 20, 30, 40, 50, 70])
def test_the_quality_that_libjpeg_was_given_is_found(rgb, quality):
    found = quality_of(saved(rgb, quality=quality))
    assert is_overcompressed(found) == (quality <= 20)
    if quality >= 20:
        assert found == pytest.approx(quality, abs=3)


@pytest.mark.parametrize("seed", range(4))
def test_cropping_and_saving_again_hide_nothing(rgb, seed):
    top, left = np.random.default_rng(seed).integers(0, 100, 2)
    cropped = saved(rgb, quality=30)[top:, left:]
    for again in (cropped, saved(cropped, quality=95), np.rot90(cropped)):
        assert quality_of(again) == pytest.approx(30, abs=3)


def test_pictures_stitched_off_one_anothers_blocks(rgb):
    jpeg = saved(rgb, quality=25)
    parts = [jpeg[y : y + 256, x : x + 256] for y, x in ((0, 0), (3, 261), (263, 10), (268, 269))]
    assert quality_of(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])])) < HEAVY


def test_a_little_tissue_on_much_glass(rgb):
    slide = np.full((512, 1024, 3), 242, np.uint8)
    slide[300:500, 780:1000] = rgb[:200, :220]
    assert quality_of(saved(slide, quality=30)) < HEAVY


@pytest.mark.parametrize(
    ("mpp", "options", "is_heavy"),
    [
        (0.5, {"quality": 30, "keep_rgb": True, "subsampling": 0}, False),
        (0.5, {"quality": 8, "keep_rgb": True, "subsampling": 0}, True),
        (0.5, {"quality": 30, "subsampling": 0}, False),
        (0.5, {"quality": 15, "subsampling": 0}, True),
        (0.5, {"quality": 20, "subsampling": 1}, True),
        (0.25, {"quality": 30}, False),
        (0.25, {"quality": 8}, True),
        (1.0, {"quality": 70}, True),
    ],
)
def test_the_kind_of_jpeg_and_the_pixel_size_count(rgb, mpp, options, is_heavy):
    assert (quality_of(saved(rgb, **options), mpp) < HEAVY) == is_heavy


@pytest.mark.parametrize("irreversible", [True, False])
def test_jpeg_2000(rgb, irreversible):
    assert quality_of(as_jpeg_2000(rgb, 10, irreversible)) >= HEAVY
    assert quality_of(as_jpeg_2000(rgb, 120, irreversible)[5:, 3:]) < HEAVY


def test_nothing_but_a_codec_leaves_a_trace(rgb):
    pictures = {
        "sharp": rgb,
        "blurred": cv2.GaussianBlur(rgb, (0, 0), 4),
        "pale": (243 * (rgb / 243) ** 0.25).astype(np.uint8),
        "posterised": rgb // 32 * 32,
        "enlarged": rgb[:200, :200].repeat(4, 0).repeat(4, 1),
        "repeated": np.tile(rgb[:256, :256], (2, 2, 1)),
        "noise": np.random.default_rng(0).integers(0, 256, rgb.shape, np.uint8),
        "blank": np.full_like(rgb, 240),
        "tiny": rgb[:5, :40],
    }
    assert {name: quality_of(picture) for name, picture in pictures.items()} == dict.fromkeys(pictures, 100)


def test_files(tmp_path, svs, rgb):
    tifffile.imwrite(
        tmp_path / "a.tif", rgb, tile=(240, 240), compression="jpeg", compressionargs={"level": 30}
    )
    assert measured(open_slide(tmp_path / "a.tif", 0.5)) == pytest.approx(30, abs=3)
    assert measured(open_slide(svs)) > 80


def test_without_tissue_nothing_is_said(svs):
    with open_slide(svs) as slide:
        assert compression_quality(slide, []) is None
    assert not is_overcompressed(None)


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("CMU-1-Small-Region.svs", None),
        ("CMU-1-Small-Region-dicom", None),
        ("OS-1-detail.ome.tif", None),
        ("awkward/CMU-1-Small-Region.jpeg.tiff", 0.499),
        ("awkward/tcga-cr-7395-01a-01-ts1.svs", 1.0),
    ],
)
def test_ordinary_scans_pass(shared, name, mpp):
    assert measured(open_slide(shared / "slides" / name, mpp)) >= 50
