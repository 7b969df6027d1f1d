"""What a file has lost is damage or is redrawn. What was never scanned is glass."""

import shutil
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from PIL import Image

from nucleiflow.core.grid import Box
from nucleiflow.demo import draw_field
from nucleiflow.errors import SlideError
from nucleiflow.slides import Slide, open_slide

SIDE, TILE = 1024, 256
APERIO = {"description": "Aperio Image Library|MPP = 0.5"}
TILED = {"tile": (TILE, TILE)}
LAYOUTS = {
    "raw tiles": TILED,
    "raw strips": {"rowsperstrip": 16},
    "raw planes": {"planarconfig": "separate", **TILED},
    "jpeg": {"compression": "jpeg", **TILED, **APERIO},
    "jpeg 2000": {"compression": 33005, "compressionargs": {"level": 40}, **TILED, **APERIO},
    "deflate": {"compression": "zlib", "compressionargs": {"level": 1}, **TILED},
    "lzw strips": {"compression": "lzw", "rowsperstrip": 64},
    "packbits": {"compression": "packbits", **TILED},
}


@pytest.fixture(scope="module")
def tissue():
    return draw_field((SIDE, SIDE), 0.5, seed=5)[0]


def reduced(rgb, step):
    return cv2.resize(rgb, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)


def write_tiff(path, rgb, steps=(1, 4), without=(), **options):
    """`without` holds the (step, index) of each tile that is left out."""
    with tifffile.TiffWriter(path) as tiff:
        for step in steps:
            data = reduced(rgb, step)
            page = {**options, **(TILED if step > 1 else {}), "photometric": "rgb", "metadata": None}
            if options.get("planarconfig"):
                data = np.moveaxis(data, 2, 0)
            tiff.write(data, **page)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for step, page in zip(steps, tiff.pages, strict=True):
            for tag in (page.tags[name] for name in ("TileOffsets", "TileByteCounts") if without):
                tag.overwrite([0 if (step, i) in without else value for i, value in enumerate(tag.value)])
    return path


def write_zarr(path, rgb, steps=(1, 2), fill=0, chunks=(1, TILE, TILE), **options):
    axes = [{"name": "c"}, *({"name": axis, "unit": "micrometer"} for axis in "yx")]
    datasets = [
        {"path": str(i), "coordinateTransformations": [{"scale": [1, step / 2, step / 2]}]}
        for i, step in enumerate(steps)
    ]
    group = zarr.create_group(
        path, attributes={"ome": {"multiscales": [{"axes": axes, "datasets": datasets}]}}
    )
    for i, step in enumerate(steps):
        data = np.moveaxis(reduced(rgb, step), 2, 0)
        group.create_array(str(i), data=data, chunks=chunks, fill_value=fill, compressors=None, **options)
    return path


def remove(folder, *patterns):
    for pattern in patterns:
        parts = list(folder.glob(pattern))
        assert parts
        for part in parts:
            shutil.rmtree(part) if part.is_dir() else part.unlink()


def zero(path, start, stop=None):
    data = bytearray(path.read_bytes())
    data[start:stop] = bytes(len(data[start:stop]))
    path.write_bytes(data)


def level_0_bytes(path):
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages[0].dataoffsets[0], sum(tiff.pages[0].databytecounts)


def whole(path, level=0):
    with open_slide(path, 0.5) as slide:
        return slide.read(Box(0, 0, *slide.source.levels[level].shape), level)


def damaged(path):
    """Which pixels are left out on request. By default the slide must fail."""
    with pytest.raises(SlideError, match=r"corrupt or cut off at .* of level 0.*damaged_areas=skip"):
        whole(path)
    with open_slide(path, 0.5, skip_damage=True) as slide:
        pixels = slide.read(Box(0, 0, *slide.source.levels[0].shape))
    mask = np.zeros(pixels.shape[:2], bool)
    for box in slide.damaged:
        mask[box.slices] = True
    return mask, pixels


@pytest.mark.parametrize("steps", [(1, 4), (1,)], ids=["pyramid", "one level"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_zeroed_run_is_damage_and_the_rest_is_intact(tmp_path, tissue, layout, steps):
    path = write_tiff(tmp_path / "a.tif", tissue, steps, **LAYOUTS[layout])
    intact, (start, length) = whole(path), level_0_bytes(path)
    zero(path, start + int(0.413 * length), start + int(0.571 * length))
    mask, pixels = damaged(path)
    assert 0.15 < mask.mean() < 0.6
    assert np.array_equal(pixels[~mask], intact[~mask])


@pytest.mark.parametrize("layout", ["jpeg", "jpeg 2000", "deflate", "lzw strips", "packbits"])
def test_one_zeroed_sector_of_a_compressed_tile_is_damage(tmp_path, tissue, layout):
    path = write_tiff(tmp_path / "a.tif", tissue[:256, :256], (1,), **LAYOUTS[layout])
    start, length = level_0_bytes(path)
    zero(path, start + length // 8, start + length // 8 + 512)
    assert damaged(path)[0].any()


@pytest.mark.parametrize("steps", [(1, 4), (1,)], ids=["pyramid", "one level"])
@pytest.mark.parametrize("layout", ["raw tiles", "raw strips", "raw planes"])
def test_pixels_that_are_zero_to_the_end_of_every_level_are_damage(tmp_path, tissue, layout, steps):
    path = write_tiff(tmp_path / "a.tif", tissue, steps, **LAYOUTS[layout])
    with tifffile.TiffFile(path) as tiff:
        spans = [(page.dataoffsets[0], page.dataoffsets[0] + sum(page.databytecounts)) for page in tiff.pages]
    for start, stop in [(int(0.713 * spans[0][1]), spans[0][1]), *spans[1:]]:
        zero(path, start, stop)
    mask, pixels = damaged(path)
    assert mask.any() and np.array_equal(pixels[~mask], tissue[~mask])


@pytest.mark.parametrize("options", [{}, {"tile": (64, 256)}], ids=["strips", "tiles"])
@pytest.mark.parametrize("row", [126, 127, 128, 129])
def test_a_zero_filled_tail_is_found_wherever_it_starts(tmp_path, tissue, options, row):
    for column in (3, 130, 250):
        path = write_tiff(tmp_path / "a.tif", tissue[:256, :256], (1,), **options)
        zero(path, level_0_bytes(path)[0] + 3 * (256 * row + column) + 1)
        assert damaged(path)[0][row + 2 :].all()


def test_a_zero_filled_tail_may_start_beyond_the_edge_of_the_image(tmp_path, tissue):
    path = write_tiff(tmp_path / "a.tif", tissue[:512, :400], (1,), **TILED)
    zero(path, level_0_bytes(path)[0] + 3 * (TILE**2 + 100 * TILE + 200))
    assert damaged(path)[0].mean() > 0.6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_zero_filled_tail_fails(tmp_path, tissue, layout):
    path = write_tiff(tmp_path / "a.tif", tissue, **LAYOUTS[layout])
    zero(path, int(0.613 * path.stat().st_size))
    with pytest.raises(SlideError, match="cut off"):
        whole(path)
    with open_slide(path, 0.5, skip_damage=True) as slide:
        slide.read(Box(0, 0, SIDE, SIDE))
    assert slide.damaged


@pytest.mark.parametrize("compression", ["jpegxr", "webp"])
def test_zeros_in_codecs_without_a_checksum_are_damage(tmp_path, tissue, compression):
    options = {
        "compression": compression,
        "compressionargs": {"lossless": False} if compression == "webp" else {},
    }
    path = write_tiff(tmp_path / "a.tif", tissue[:512, :512], (1,), tile=(512, 512), **options)
    start, length = level_0_bytes(path)
    zero(path, start + length // 2, start + length // 2 + 4096)
    assert damaged(path)[0].all()


def test_a_header_at_the_end_that_is_still_zeros_is_named(tmp_path):
    (tmp_path / "a.svs").write_bytes(b"II*\0\0\x10\0\0" + b"pixels" * 99 + bytes(9000))
    with pytest.raises(SlideError, match=r"cut off.*filled with zeros"):
        open_slide(tmp_path / "a.svs")


def test_aperios_thumbnail_shows_what_a_single_level_lacks(tmp_path, tissue):
    path = write_tiff(tmp_path / "a.svs", tissue, (1,), {(1, 0)}, **LAYOUTS["jpeg"])
    header = {"description": "Aperio Image Library\n1024x1024 -> 341x341", "metadata": None}
    tifffile.imwrite(path, reduced(tissue, 3), append="force", **header)
    assert damaged(path)[0].sum() == TILE**2


@pytest.mark.parametrize("name", ["a.bmp", "a.jp2", "a.jpg", "a.png"])
def test_a_picture_with_a_zero_filled_tail_fails(tmp_path, tissue, name):
    Image.fromarray(tissue[:300, :400]).save(tmp_path / name)
    zero(tmp_path / name, int(0.613 * (tmp_path / name).stat().st_size))
    assert damaged(tmp_path / name)[0].all()


@pytest.mark.parametrize("layout", ["jpeg", "jpeg 2000", "deflate"])
def test_an_empty_tile_under_tissue_is_damage(tmp_path, tissue, layout):
    mask, _ = damaged(write_tiff(tmp_path / "a.tif", tissue, without={(1, 6)}, **LAYOUTS[layout]))
    assert mask[256:512, 512:768].all() and mask.sum() == TILE**2


@pytest.mark.parametrize("value", [0, 255])
def test_a_tile_that_was_painted_over_is_damage(tmp_path, tissue, value):
    painted = tissue.copy()
    painted[256:512, 512:768] = value
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        for level in (painted, reduced(tissue, 4)):
            tiff.write(level, metadata=None, **LAYOUTS["jpeg"])
    assert damaged(tmp_path / "a.svs")[0].sum() == TILE**2


@pytest.mark.parametrize("layout", ["deflate", "lzw strips"])
def test_a_zeroed_length_is_damage_in_a_file_of_one_level(tmp_path, tissue, layout):
    path = write_tiff(tmp_path / "a.tif", tissue, (1,), **LAYOUTS[layout])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tag = tiff.pages[0].tags.get("TileByteCounts") or tiff.pages[0].tags["StripByteCounts"]
        tag.overwrite([0 if i == 5 else count for i, count in enumerate(tag.value)])
    assert damaged(path)[0].mean() == 1 / 16


ROW = ["0/c/*/1"]


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize(
    ("steps", "lost", "rows"),
    [
        ((1, 2), ROW, (256, 512)),
        ((1, 2), ["0/c/2"], (0, SIDE)),
        ((1, 2), ["0/c/[12]", "1/c"], (0, SIDE)),
        ((1, 2), ["*/c/2"], (0, SIDE)),
        ((1, 2), [*ROW, "1"], (256, 512)),
        ((1, 2, 4), [*ROW, "1/c/*/0"], (256, 512)),
        ((1, 2), [*ROW, "1/c/*/0"], (256, 512)),
        ((1,), ROW, (256, 512)),
        ((1,), ["0/c/*/[23]"], (512, SIDE)),
        ((1,), ["0/c/2/3"], (768, SIDE)),
    ],
    ids=str,
)
def test_chunks_that_were_not_copied_are_damage(tmp_path, tissue, steps, lost, rows, fill):
    remove(path := write_zarr(tmp_path / "a.zarr", tissue, steps, fill), *lost)
    mask, pixels = damaged(path)
    assert mask[slice(*rows)].all() and mask.mean() <= max(0.5, (rows[1] - rows[0]) / SIDE)
    assert np.array_equal(pixels[~mask], tissue[~mask])


def test_a_shard_that_was_not_copied_is_damage(tmp_path, tissue):
    path = write_zarr(tmp_path / "a.zarr", tissue, chunks=(3, TILE, TILE), shards=(3, 512, 512))
    remove(path, "0/c/0/1/0")
    assert damaged(path)[0][512:, :512].all()


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("lost", [["1/c/*/0/1"], ["1/c/2"], ["[12]/c"], ["[12]"]], ids=str)
def test_reduced_chunks_that_were_not_copied_are_redrawn(tmp_path, tissue, lost, fill):
    remove(path := write_zarr(tmp_path / "a.zarr", tissue, (1, 2, 4), fill), *lost)
    for level, step in enumerate((1, 2, 4)):
        assert np.abs(whole(path, level) - reduced(tissue, step).astype(int)).max() <= 1


@pytest.mark.parametrize("layout", ["jpeg", "jpeg 2000", "deflate"])
def test_empty_tiles_of_reduced_levels_are_redrawn(tmp_path, tissue, layout):
    path = write_tiff(tmp_path / "a.tif", tissue, (1, 2, 4), {(2, 1), (4, 0)}, **LAYOUTS[layout])
    for level, step in ((1, 2), (2, 4)):
        assert np.abs(whole(path, level) - reduced(tissue, step).astype(int)).mean() < 4


def test_aperios_tiles_above_a_dropped_one_are_redrawn(tmp_path, tissue):
    path = write_tiff(tmp_path / "a.svs", tissue, (1, 2), {(2, 1)}, **LAYOUTS["jpeg"])
    tifffile.imwrite(path, 255 - reduced(tissue, 4), append="force", metadata=None, **LAYOUTS["jpeg"])
    assert np.abs(whole(path, 2) - reduced(tissue, 4).astype(int)).mean() < 4


def test_a_redrawn_tile_takes_the_colour_of_the_glass_where_nothing_was_scanned(tmp_path, tissue):
    path = write_tiff(tmp_path / "a.tif", tissue, (1, 2), {(1, 0), (2, 0)}, **LAYOUTS["deflate"])
    with open_slide(path, 0.5) as slide:
        assert (slide.read(Box(0, 0, 128, 128), 1) == 255).all()
        slide.set_glass((240, 240, 240))
        assert (slide.read(Box(0, 0, 128, 128), 1) == 240).all()


def island(tissue, value, box):
    canvas = np.full_like(tissue, value)
    canvas[box.slices] = tissue[box.slices]
    return canvas


ISLANDS = [Box(256, 256, 768, 512), Box(0, 0, 512, 512), Box(100, 301, 707, 900), Box(0, 0, 701, SIDE)]


@pytest.mark.parametrize("box", ISLANDS, ids=str)
@pytest.mark.parametrize("steps", [(1, 2, 8), (1,)], ids=str)
def test_padding_is_not_damage(tmp_path, tissue, box, steps):
    for layout in ("raw tiles", "raw strips", "raw planes", "jpeg"):
        path = write_tiff(tmp_path / "a.tif", island(tissue, 0, box), steps, **LAYOUTS[layout])
        assert np.abs(whole(path)[box.slices] - tissue[box.slices].astype(int)).mean() < 4
    for fill in (0, 255):
        path = write_zarr(tmp_path / f"{fill}.zarr", island(tissue, fill, box), steps, fill)
        assert np.array_equal(whole(path)[box.slices], tissue[box.slices])


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("steps", [(1, 4, 16), (1, 16), (1,)], ids=str)
def test_unscanned_tiles_beside_tissue_are_glass(tmp_path, tissue, value, steps):
    box, options = ISLANDS[0], {**LAYOUTS["jpeg"], "compressionargs": {"level": 30}}
    without = {(1, i) for i in range(16)} - {(1, 5), (1, 9)}
    pixels = whole(write_tiff(tmp_path / "a.svs", island(tissue, value, box), steps, without, **options))
    assert (pixels[:256] == 255).all() and pixels[box.slices].mean() < 240


def test_lines_and_ink_that_empty_a_colour_are_not_damage(tmp_path, tissue):
    marked = tissue.copy()
    marked[300:302], marked[500:800, :600] = 0, (0, 40, 160)
    for steps in ((1, 4), (1,)):
        assert np.array_equal(whole(write_zarr(tmp_path / f"{len(steps)}.zarr", marked, steps)), marked)


def test_a_last_tile_of_one_pixel_is_not_taken_as_painted_over(tmp_path, tissue):
    path = write_tiff(
        tmp_path / "a.tif", np.pad(tissue, ((0, 1), (0, 1), (0, 0)), constant_values=9), (1, 32), **TILED
    )
    assert whole(path).shape == (1025, 1025, 3)


def test_a_stitched_edge_that_steps_by_one_row_is_not_damage(tmp_path, tissue):
    stitched = tissue.copy()
    stitched[700:], stitched[699, 400:] = 0, 0
    assert np.array_equal(whole(write_tiff(tmp_path / "a.tif", stitched, (1,), **TILED)), stitched)


def test_an_empty_slide_is_not_searched_at_level_0(tmp_path, tissue):
    tile = imagecodecs.zlib_encode(tissue[:TILE, :TILE].copy())
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for across in (64, 4):
            tiles = iter([tile] + [b""] * (across**2 - 1))
            options = {"shape": (across * TILE,) * 2 + (3,), "dtype": "u1", "subfiletype": across == 4}
            tiff.write(tiles, compression="zlib", metadata=None, **options, **TILED)
    opened, decoded = open_slide(tmp_path / "a.tif", 0.5), []
    base, small = opened.source.levels
    for stored, most in ((base.stored, 0), (None, 64**2 // 100)):
        counted = replace(base, stored=stored, decode=lambda *place: decoded.append(place))
        source = replace(opened.source, levels=[counted, small])
        Slide(opened.path, source, opened.grid, "setting", False, 1).read(Box(0, 0, 1024, 1024), 1)
        assert len(decoded) <= most


@pytest.mark.parametrize("tiles", [[13, 14, 9], [15], [0, 15], [2]], ids=str)
def test_a_sparse_tiff_has_openslides_bounds(tmp_path, tissue, tiles):
    without = {(1, i) for i in range(16) if i not in tiles}
    path = write_tiff(tmp_path / "a.tif", tissue[:900, :1000], (1,), without, **LAYOUTS["deflate"])
    header = openslide.OpenSlide(path).properties
    bounds = [int(header.get(f"openslide.bounds-{key}", 0)) for key in ("x", "y", "width", "height")]
    assert list(open_slide(path, 0.5).source.bounds or [0] * 4) == bounds
