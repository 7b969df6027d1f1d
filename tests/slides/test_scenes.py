"""Scans that are not analysed are counted. Levels, previews and focal planes are not scans."""

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from nucleiflow.core.grid import Box
from nucleiflow.demo import draw_field
from nucleiflow.slides import open_slide

TILED = {"tile": (128, 128)}


@pytest.fixture(scope="module")
def other():
    return draw_field((600, 700), 0.5, seed=4)[0]


def reduced(rgb, step):
    return cv2.resize(rgb, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)


def sized(mpp):
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}


def ome(mpp, **more):
    return {"metadata": {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp, **more}}


def found(path):
    with open_slide(path, 0.5) as slide:
        return slide.source.other_scenes, len(slide.source.levels)


def blurred(rgb):
    return cv2.GaussianBlur(rgb, (0, 0), 3)


# The pages after the scan `a`; then how many other scans and how many levels there are.
PAGES = {
    "same size": (lambda a, b: [(b, {})], 1, 1),
    "a little smaller": (lambda a, b: [(b[:540, :630], {})], 1, 1),
    "half the size": (lambda a, b: [(b[:300, :350], {})], 1, 1),
    "other proportions": (lambda a, b: [(b[:200], {}), (b[:, :300], {})], 2, 1),
    "focal planes": (lambda a, b: [(blurred(a), {}), (a, {})], 0, 1),
    "thumbnail": (lambda a, b: [(reduced(a, 3), {"tile": None})], 0, 1),
    "label": (lambda a, b: [(b[:400, :400], {"description": "label", "tile": None})], 0, 1),
    "macro": (lambda a, b: [(b[:200], sized(12))], 0, 1),
    "mask": (lambda a, b: [(b[..., 0], {})], 0, 1),
}


@pytest.mark.parametrize(
    "options", [{}, sized(0.5), {**TILED, **sized(0.5)}], ids=["bare", "strips", "tiles"]
)
@pytest.mark.parametrize("case", PAGES)
@pytest.mark.parametrize("metadata", [None, {}], ids=["plain", "shaped"])
def test_pages_of_a_plain_tiff(tmp_path, rgb, other, case, options, metadata):
    pages, *expected = PAGES[case]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for pixels, own in [(rgb, {}), *pages(rgb, other)]:
            tiff.write(pixels, metadata=metadata, **options | own)
    assert list(found(tmp_path / "a.tif")) == expected


@pytest.mark.parametrize("tag", [0, 1])
@pytest.mark.parametrize("scans", [1, 2])
def test_each_pyramid_keeps_its_own_levels(tmp_path, rgb, other, tag, scans):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for scan in [rgb, other[:540, :630]][:scans]:
            for step in (1, 2, 5):
                tiff.write(reduced(scan, step), subfiletype=tag * (step > 1), metadata=None, **TILED)
    others, levels = found(tmp_path / "a.tif")
    assert (bool(others), levels) == (scans > 1, 3)


SERIES = {
    "same size": (lambda a, b: (b, ome(0.5)), 1),
    "nearly the same pixel size": (lambda a, b: (b[:500, :500], ome(0.5001)), 1),
    "another lens": (lambda a, b: (b[:100, :100], ome(1.0)), 1),
    "a level as a series": (lambda a, b: (reduced(a, 2), ome(1.0)), 0),
    "overview": (lambda a, b: (b[:300], ome(8.0)), 0),
    "label": (lambda a, b: (b[:400], {"metadata": {"Name": "label image"}}), 0),
}


def add_image(group, pixels, mpp, name="", axes="cyx"):
    listed = [{"name": axis} | ({"unit": "micrometer"} if mpp and axis in "yx" else {}) for axis in axes]
    scale = {"scale": [mpp if mpp and axis in "yx" else 1 for axis in axes]}
    image = {"name": name, "axes": listed, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
    group.attrs["ome"] = {"multiscales": [image]}
    group.create_array("0", data=np.moveaxis(pixels, -1, -3), compressors=None)


@pytest.mark.parametrize("case", SERIES)
def test_series_of_ome_files(tmp_path, rgb, other, case):
    make, expected = SERIES[case]
    pixels, options = make(rgb, other)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(rgb, **ome(0.5))
        tiff.write(pixels, **options)
    root, stated = zarr.create_group(tmp_path / "a.zarr"), options["metadata"]
    add_image(root.create_group("0"), rgb, 0.5)
    add_image(root.create_group("1"), pixels, stated.get("PhysicalSizeX"), stated.get("Name", ""))
    assert found(tmp_path / "a.ome.tif")[0] == found(tmp_path / "a.zarr")[0] == expected


@pytest.mark.parametrize(("axis", "expected"), [("Z", 0), ("T", 1)])
def test_times_are_scans_and_focal_planes_are_not(tmp_path, rgb, other, axis, expected):
    stack = np.stack([rgb, other])
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, **ome(0.5, axes=f"{axis}YXS"))
    add_image(zarr.create_group(tmp_path / "a.zarr"), stack, 0.5, axes=f"{axis.lower()}cyx")
    assert found(tmp_path / "a.ome.tif")[0] == found(tmp_path / "a.zarr")[0] == expected


def test_imagej_slices_are_told_apart_by_what_they_show(tmp_path, rgb, other):
    for second, expected in ((blurred(rgb), 0), (other, 1)):
        tifffile.imwrite(tmp_path / "a.tif", np.stack([rgb, second]), imagej=True, metadata={"axes": "ZYXS"})
        assert found(tmp_path / "a.tif")[0] == expected


def test_the_largest_field_of_a_plate_is_read(tmp_path, rgb, other):
    plate = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"plate": {}}})
    for path, pixels in {"A/1/0": other[:300], "A/1/1": other[300:], "B/2/0": rgb}.items():
        add_image(plate.create_group(path), pixels, 0.5)
    with open_slide(tmp_path / "a.zarr") as slide:
        assert slide.source.other_scenes == 2
        assert np.array_equal(slide.read(Box(0, 0, 600, 700)), rgb)


@pytest.mark.parametrize(("name", "kind"), [("a.png", "PNG"), ("a.jpg", "MPO")])
def test_frames_of_a_picture(tmp_path, rgb, other, name, kind):
    Image.fromarray(rgb).save(tmp_path / name, kind, save_all=True, append_images=[Image.fromarray(other)])
    with open_slide(tmp_path / name, 0.5) as slide:
        assert slide.source.other_scenes == 1
        assert np.abs(slide.read(Box(0, 0, 600, 700)) - rgb.astype(int)).mean() < 5


def test_a_cameras_grey_map_is_no_scan(tmp_path, rgb):
    Image.fromarray(rgb).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.fromarray(rgb[..., 0])]
    )
    assert found(tmp_path / "a.jpg")[0] == 0


@pytest.mark.parametrize(("x_px", "hidden"), [(1300, 0), (600, 1)])
def test_the_scans_of_a_leica_file_are_one_image(write_leica, rgb, other, x_px, hidden):
    with open_slide(write_leica((600, rgb), (x_px, other))) as slide:
        assert slide.source.other_scenes == hidden
        assert hidden or np.array_equal(slide.read(Box(400, 600, 1000, 2000)), np.hstack([rgb, other]))
