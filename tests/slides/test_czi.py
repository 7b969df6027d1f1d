import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from pylibCZIrw.czi import create_czi

from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import Box
from nucleiflow.errors import InputError, SlideError
from nucleiflow.slides import open_slide

ZSTD = "zstd1:ExplicitLevel=1"
GLASS = (240, 241, 242)


def whole(slide, level=0):
    slide.set_glass(GLASS)
    return slide.read(Box(0, 0, *slide.source.levels[level].shape), level)


def write(path, *pictures, compression=None):
    """Each picture is RGB, with the options of the library's `write`."""
    with create_czi(str(path), compression_options=compression) as file:
        for pixels, options in pictures:
            file.write(np.ascontiguousarray(pixels[..., ::-1]), **options)
        file.write_metadata(scale_x=5e-7, scale_y=5e-7)
    return path


def entries(data):
    """For each subblock: where it starts, and where its own entry and the directory's do."""
    at = struct.unpack_from("<Q", data, 84)[0] + 32
    count, at = struct.unpack_from("<I", data, at)[0], at + 128
    for _ in range(count):
        start, axes = struct.unpack_from("<6xQ14xI", data, at)
        yield start, (start + 48, at)
        at += 32 + 20 * axes


def replace_streams(path, streams, compression=4):
    """The library writes no JPEG XR, so it is put in the place of the raw pixels."""
    data = bytearray(path.read_bytes())
    for (start, places), stream in zip(list(entries(data)), streams, strict=True):
        at = start + 32 + 256 + struct.unpack_from("<I", data, start + 32)[0]
        data[at : at + len(stream)] = stream
        struct.pack_into("<Q", data, start + 40, len(stream))
        for place in places:
            struct.pack_into("<I", data, place + 18, compression)
    path.write_bytes(data)


def stretch_last(path, step):
    """Makes the last subblock part of a pyramid, which the library does not write either."""
    data = bytearray(path.read_bytes())
    for place in list(entries(data))[-1][1]:
        for axis in (b"X\0\0\0", b"Y\0\0\0"):
            at = data.index(axis, place + 32) + 8
            struct.pack_into("<i", data, at, step * struct.unpack_from("<i", data, at)[0])
    path.write_bytes(data)


def jpeg_xr(rgb, order):
    if order == "rgb":
        return imagecodecs.jpegxr_encode(np.ascontiguousarray(rgb))
    # Zeiss's streams name their pixel format BGR. The coded colours are the same.
    return jpeg_xr(rgb, "rgb").replace(bytes.fromhex("3d77768dc90d"), bytes.fromhex("3d77768dc90c"), 1)


@pytest.mark.parametrize("compression", [None, "zstd0:ExplicitLevel=1", ZSTD])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_pixels_and_pixel_size(tmp_path, rgb, compression, bits):
    pixels = rgb if bits == 8 else rgb.astype("u2") << (bits - 8)
    path = write(tmp_path / "a.czi", (pixels, {"location": (-5000, 300)}), compression=compression)
    with open_slide(path) as slide:
        assert (slide.grid.mpp_y, slide.grid.mpp_x) == pytest.approx((0.5, 0.5))
        assert np.array_equal(whole(slide), rgb)


@pytest.mark.parametrize("order", [None, "bgr", "rgb"])
def test_threads_read_scenes_in_place_with_glass_between(tmp_path, rgb, order):
    corners = [(0, 0), (650, 10), (2400, 1500)]
    places = [{"location": (x - 90, y + 7), "scene": int(x > 2000)} for x, y in corners]
    path = write(tmp_path / "a.czi", *((rgb, place) for place in places), compression=None if order else ZSTD)
    if order:
        replace_streams(path, [jpeg_xr(rgb, order)] * 3)
    expected = np.full((2100, 3100, 3), GLASS, np.uint8)
    for x, y in corners:
        expected[y : y + 600, x : x + 700] = rgb
    with open_slide(path, threads=4) as slide, ThreadPoolExecutor(4) as pool:
        slide.set_glass(GLASS)
        boxes = list(blocks(Box(0, 0, 2100, 3100), 700))
        for box, pixels in zip(boxes, pool.map(slide.read, boxes), strict=True):
            assert np.array_equal(pixels, expected[box.slices])


@pytest.mark.parametrize("step", [2, 3])
def test_a_reduced_level_comes_from_the_pyramid(tmp_path, rgb, step):
    base = np.tile(rgb[:, :600], (1, 6, 1))
    small = 255 - base[::step, ::step]
    stretch_last(path := write(tmp_path / "a.czi", (base, {}), (small, {})), step)
    with open_slide(path) as slide:
        assert np.array_equal(whole(slide), base)
        assert np.array_equal(whole(slide, 1), small)


def test_the_middle_of_a_stack_is_read(tmp_path, rgb):
    planes = [(pixels, {"plane": {"Z": z}}) for z, pixels in enumerate([rgb // 2, rgb, rgb // 3])]
    assert np.array_equal(whole(open_slide(write(tmp_path / "a.czi", *planes))), rgb)


@pytest.mark.parametrize("compression", [None, ZSTD])
@pytest.mark.parametrize(
    ("second", "others"),
    [
        ({"scene": 1, "location": (650, 0)}, 0),
        ({"scene": 1}, 1),
        ({"plane": {"T": 1}}, 1),
        ({"plane": {"Z": 1}}, 0),
    ],
    ids=str,
)
def test_scans_that_are_not_seen_are_counted(tmp_path, rgb, second, others, compression):
    path = write(tmp_path / "a.czi", (rgb, {}), (rgb[::-1], second), compression=compression)
    assert open_slide(path).source.other_scenes == others


def test_a_zeroed_run_in_raw_pixels_is_damage(tmp_path, rgb):
    data = bytearray((path := write(tmp_path / "a.czi", (rgb, {}))).read_bytes())
    data[409_600:819_200] = bytes(409_600)
    path.write_bytes(data)
    with pytest.raises(SlideError, match="corrupt or cut off"):
        whole(open_slide(path))


def test_a_zeroed_run_in_jpeg_xr_is_damage(tmp_path, rgb):
    stream = jpeg_xr(rgb, "bgr")
    replace_streams(
        path := write(tmp_path / "a.czi", (rgb, {})), [stream[:8192] + bytes(4096) + stream[12288:]]
    )
    with pytest.raises(SlideError, match="filled with zeros"):
        whole(open_slide(path))


def test_grey_channels_are_refused(tmp_path, rgb):
    path = write(tmp_path / "a.czi", *((rgb[..., [c]], {"plane": {"C": c}}) for c in range(3)))
    with pytest.raises(SlideError, match="3 grey channels, as fluorescence"):
        open_slide(path)


def test_a_corrupt_subblock_is_named_or_left_out(tmp_path, rgb):
    path = write(tmp_path / "a.czi", (rgb, {}), (rgb, {"location": (1024, 0)}))
    replace_streams(path, [jpeg_xr(rgb, "bgr"), bytes(1000)])
    with pytest.raises(SlideError, match=r"corrupt or cut off at x=1024\.\.1724"):
        whole(open_slide(path))
    with open_slide(path, skip_damage=True) as slide:
        assert np.array_equal(whole(slide)[:, :700], rgb)
        assert slide.damaged == {Box(0, 1024, 600, 1724)}


def test_a_cut_off_file_and_an_unknown_compression_are_told_apart(tmp_path, rgb):
    path = write(tmp_path / "a.czi", (rgb, {}))
    replace_streams(path, [b"private"], compression=1000)
    with pytest.raises(SlideError, match=r"unsupported variant.*compression 1000"):
        open_slide(path)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(SlideError, match="cut off"):
        open_slide(path)


def test_other_slides_do_not_load_the_library(svs):
    code = (
        f"from nucleiflow.slides import open_slide; import sys; open_slide({str(svs)!r}); print(*sys.modules)"
    )
    assert b"pylibCZIrw" not in subprocess.check_output([sys.executable, "-c", code])


def test_without_the_extra_the_remedy_is_named_and_the_slide_not_refused_for_good(tmp_path, monkeypatch):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE" + bytes(600))
    monkeypatch.setattr("nucleiflow.slides.slide.find_spec", lambda name: None)
    with pytest.raises(InputError, match="`czi` extra") as caught:
        open_slide(tmp_path / "a.czi")
    assert not isinstance(caught.value, SlideError)
