"""Results that make no sense are failed or flagged, from the slide's file to its summary."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from nucleiflow.demo import Tissue, draw_field
from nucleiflow.errors import SlideError
from nucleiflow.settings import Settings
from nucleiflow.stain.density import STAINS, UNMIX
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob


@pytest.fixture(scope="module")
def rgb():
    slide = np.full((768, 1024, 3), 243, np.uint8)
    slide[:, :768] = draw_field((768, 768), 0.5, 1, tissue=Tissue.STROMA)[0]
    return slide


@pytest.fixture
def flags(tmp_path):
    def analyse(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", tile=(256, 256), **options)
        job = SlideJob("a", tmp_path / "a.tif", Settings(), stage_folders(tmp_path), tmp_path, 0.5)
        for step in (inspect, tile, segment, merge):
            step(job)
        return json.loads((job.folders["merge"] / "summary.json").read_text())["flags"]

    return analyse


def test_false_colours_fail_with_their_cause(flags, rgb):
    with pytest.raises(SlideError, match=r"a\.tif: .* YCbCr was read as RGB"):
        flags(np.array(Image.fromarray(rgb).convert("YCbCr")))
    with pytest.raises(SlideError, match=r"a\.tif: red and blue are swapped"):
        flags(rgb[..., ::-1])


@pytest.mark.parametrize(("quality", "expected"), [(80, []), (30, []), (20, ["compressed"])])
def test_heavy_compression_is_flagged(flags, rgb, quality, expected):
    assert flags(rgb, compression="jpeg", compressionargs={"level": quality}) == expected


def test_a_section_that_lies_mostly_under_ink_is_flagged(flags, rgb):
    inked = rgb.copy()
    inked[:640] = rgb[:640] * (np.array([45, 170, 140]) / 243)
    assert flags(inked) == ["ink", "little_usable"]


def test_tissue_without_haematoxylin_is_flagged(flags, rgb):
    eosin = -np.log10(np.maximum(rgb, 1) / 243) @ UNMIX[:, 1:2] * STAINS[1]
    assert "few_nuclei" in flags((243 * 10**-eosin).clip(0, 255).astype(np.uint8))
