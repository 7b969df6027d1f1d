"""JPEG is read in its true colour space, whatever its tags and markers say."""

import itertools

import imagecodecs
import numpy as np
import pytest
import tifffile

from nucleiflow.core.grid import Box
from nucleiflow.slides import open_slide

JFIF = b"\xff\xe0\x00\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0"
ADOBE = b"\xff\xee\x00\x0eAdobe\0\x64\0\0\0\0"
MARKERS = [b"", JFIF, ADOBE + b"\0", ADOBE + b"\1", JFIF + ADOBE + b"\0"]
NAMES = [b"\0\1\2", b"\1\2\3", b"RGB"]


def encode(rgb, space, markers, names):
    subsampling = "420" if space == "subsampled" else "444"
    stored = "RGB" if space == "RGB" else "YCbCr"
    stream = bytearray(imagecodecs.jpeg8_encode(rgb, 95, outcolorspace=stored, subsampling=subsampling))
    stream[2 : stream.index(b"\xff\xdb")] = markers
    frame, scan = stream.index(b"\xff\xc0"), stream.index(b"\xff\xda")
    stream[frame + 10 : frame + 19 : 3] = stream[scan + 5 : scan + 11 : 2] = names
    return bytes(stream)


def write(path, streams, photometric):
    shape = 128, 128 * len(streams), 3
    tifffile.imwrite(path, iter(streams), shape=shape, dtype="u1", tile=(128, 128), compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(photometric)


def error(path, expected):
    with open_slide(path, 0.5) as slide:
        return np.abs(slide.read(Box(0, 0, *expected.shape[:2])) - expected.astype(int)).mean()


@pytest.mark.parametrize("space", ["RGB", "YCbCr", "subsampled"])
@pytest.mark.parametrize("photometric", [2, 6])
def test_every_mixture_of_signs_gives_the_true_colours(tmp_path, rgb, space, photometric):
    tiles = [np.full((128, 128, 3), 243, np.uint8), rgb[200:328, 200:328].copy()]
    for markers, names in itertools.product(MARKERS, NAMES):
        # Signs that all agree are believed.
        says_rgb = {photometric == 2, *([True] * (names == b"RGB")), *([False] * (JFIF in markers))}
        says_rgb |= {markers[-1] == 0} if ADOBE in markers else set()
        if space != "subsampled" and says_rgb == {space != "RGB"} and (markers or names == b"RGB"):
            continue
        write(tmp_path / "a.tif", [encode(tile, space, markers, names) for tile in tiles], photometric)
        assert error(tmp_path / "a.tif", np.hstack(tiles)) < 5, (markers, names)


def test_tiles_of_one_page_may_differ(tmp_path, rgb):
    tile = rgb[200:328, 200:328].copy()
    write(
        tmp_path / "a.tif",
        [encode(tile, "RGB", b"", NAMES[0]), encode(tile, "subsampled", JFIF, NAMES[1])],
        2,
    )
    assert error(tmp_path / "a.tif", np.hstack([tile, tile])) < 5


@pytest.mark.parametrize(
    ("space", "markers", "names"),
    [
        ("RGB", JFIF, b"RGB"),
        ("RGB", b"", NAMES[0]),
        ("YCbCr", b"", NAMES[1]),
        ("subsampled", MARKERS[2], NAMES[1]),
    ],
)
def test_a_picture_gives_its_true_colours(tmp_path, rgb, space, markers, names):
    (tmp_path / "a.jpg").write_bytes(encode(rgb, space, markers, names))
    assert error(tmp_path / "a.jpg", rgb) < 5
