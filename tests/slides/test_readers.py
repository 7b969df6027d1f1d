import struct

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from PIL import Image

from nucleiflow.core.grid import Box
from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide

PER_CM = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}


def whole(slide):
    return slide.read(Box(0, 0, slide.grid.height_px, slide.grid.width_px))


def planar(rgb):
    return np.moveaxis(rgb, 2, 0)


def write_zarr(path, rgb, zarr_format=3, unit="micrometer", scale=(0.5, 0.5)):
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", "unit": unit} for a in "yx")]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, *scale]}]}
    image = {"multiscales": [{"axes": axes, "datasets": [dataset]}]}
    group = zarr.create_group(
        path, zarr_format=zarr_format, attributes={"ome": image} if zarr_format == 3 else image
    )
    group.create_array("0", data=planar(rgb), chunks=(1, 256, 256))


def write_ome(path, pixels, axes, **options):
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, pixels, ome=True, metadata={"axes": axes, **sizes}, **options)


LOSSLESS = {
    "raw.tif": lambda p, a: tifffile.imwrite(p, a, **PER_CM),
    "big-endian-16-bit.tif": lambda p, a: tifffile.imwrite(p, a * np.uint16(257), byteorder=">", **PER_CM),
    "strips.TIFF": lambda p, a: tifffile.imwrite(
        p, a, compression="lzw", predictor=True, rowsperstrip=7, **PER_CM
    ),
    "tiles.tif": lambda p, a: tifffile.imwrite(p, a, compression="zlib", tile=(128, 256), **PER_CM),
    "planar.tif": lambda p, a: tifffile.imwrite(p, planar(a), photometric="rgb", **PER_CM),
    "planar-tiles.tif": lambda p, a: tifffile.imwrite(
        p, planar(a), photometric="rgb", tile=(256, 256), **PER_CM
    ),
    "imagej.tif": lambda p, a: tifffile.imwrite(
        p, a, imagej=True, resolution=(2, 2), metadata={"unit": "micron"}
    ),
    "rgb.ome.tif": lambda p, a: write_ome(p, a, "YXS", tile=(256, 256)),
    "channels.ome.tif": lambda p, a: write_ome(
        p, planar(a), "CYX", photometric="minisblack", compression="zlib"
    ),
    "stack.ome.tif": lambda p, a: write_ome(p, np.stack([a // 2, a, a // 3]), "ZYXS"),
    "field.png": lambda p, a: Image.fromarray(a).save(p, dpi=(50_800, 50_800)),
    "png-by-another-name.jpg": lambda p, a: Image.fromarray(a).save(p, "PNG", dpi=(50_800, 50_800)),
    "field.bmp": lambda p, a: Image.fromarray(a).save(p, dpi=(50_800, 50_800)),
    "v4.ome.zarr": lambda p, a: write_zarr(p, a, 2),
    "v5.ome.zarr": lambda p, a: write_zarr(p, a, 3, "nanometer", (500, 500)),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_each_format_gives_its_pixels_and_pixel_size(tmp_path, rgb, name):
    LOSSLESS[name](tmp_path / name, rgb)
    with open_slide(tmp_path / name) as slide:
        assert (slide.grid.mpp_y, slide.grid.mpp_x, slide.mpp_source) == (
            pytest.approx(0.5),
            pytest.approx(0.5),
            "slide",
        )
        assert np.array_equal(whole(slide), rgb)
        assert np.array_equal(slide.read(Box(250, 511, 333, 699)), rgb[250:333, 511:699])


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.png", "P"), ("a.tif", "P")])
def test_pictures_read_as_pillow_reads_them(tmp_path, rgb, name, mode):
    Image.fromarray(rgb).convert(mode).save(tmp_path / name)
    with open_slide(tmp_path / name, 0.5) as slide, Image.open(tmp_path / name) as image:
        assert np.array_equal(whole(slide), image.convert("RGB"))


@pytest.mark.parametrize("codec", ["jp2", "j2k"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_jpeg_2000_pictures(tmp_path, rgb, codec, bits):
    pixels = rgb if bits == 8 else rgb.astype("u2") << (bits - 8)
    (path := tmp_path / f"a.{codec}").write_bytes(
        imagecodecs.jpeg2k_encode(pixels, codecformat=codec, bitspersample=bits, reversible=True)
    )
    assert np.array_equal(whole(open_slide(path, 0.5)), rgb)


WIDE = {
    "a.tif": lambda p, a: tifffile.imwrite(p, a, tile=(256, 256), compression="zlib"),
    "big-endian.tif": lambda p, a: tifffile.imwrite(p, a, byteorder=">"),
    "a.png": lambda p, a: p.write_bytes(imagecodecs.png_encode(a)),
    "a.zarr": write_zarr,
}


@pytest.mark.parametrize("name", WIDE)
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_colour_that_fills_only_the_low_bits_is_scaled_up(tmp_path, rgb, name, bits):
    half_glass = rgb.copy()
    half_glass[:300] = 240
    WIDE[name](tmp_path / name, half_glass.astype("u2") << (bits - 8))
    assert np.array_equal(whole(open_slide(tmp_path / name, 0.5)), half_glass)


def test_dense_tissue_of_14_bits_is_scaled_up_too(tmp_path):
    pixels = np.full((64, 64, 3), (200, 100, 180), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels.astype("u2") << 6)
    assert np.array_equal(whole(open_slide(tmp_path / "a.tif", 0.5)), pixels)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_adobe_rgb_is_converted_and_other_profiles_change_nothing(tmp_path, rgb, name):
    srgb, adobe = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
    converted = imagecodecs.cms_transform(rgb, srgb, adobe, colorspace="rgb", outcolorspace="rgb")
    scanner = adobe[:12] + b"scnr" + adobe[16:]
    for pixels, profile, error in [
        (converted, adobe, 1),
        (rgb, srgb, 0),
        (rgb, scanner, 0),
        (rgb, b"torn", 0),
    ]:
        Image.fromarray(pixels[:99]).save(tmp_path / name, icc_profile=profile)
        assert np.abs(whole(open_slide(tmp_path / name, 0.5)) - rgb[:99].astype(int)).mean() <= error


def test_dim_fluorescence_is_not_scaled_up(tmp_path):
    pixels = np.full((300, 300, 3), 350, np.uint16)
    pixels[100:140, 100:140, 2] = 1000
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    assert whole(open_slide(tmp_path / "a.tif", 0.5)).max() == 3


def test_one_bright_tile_shows_that_all_16_bits_are_used(tmp_path, rgb):
    pixels = np.full((600, 700, 3), 900, np.uint16)
    pixels[512:, 512:] = rgb[512:, 512:] * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(256, 256))
    assert np.array_equal(whole(open_slide(tmp_path / "a.tif", 0.5)), pixels >> 8)


def write_as_bio_formats(path, rgb, encode, compression, photometric):
    """Planes of red, green and blue, whatever the tags say."""
    tiles = (encode(plane[y : y + 256, :256].copy()) for plane in planar(rgb) for y in (0, 256))
    options = {"photometric": "rgb", "planarconfig": "separate", "tile": (256, 256), "compression": "zlib"}
    tifffile.imwrite(path, tiles, shape=(3, 512, 256), dtype="u1", software="OME Bio-Formats 7", **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(compression)
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(photometric)


@pytest.mark.parametrize(
    ("encode", "compression", "photometric", "error"),
    [(lambda a: imagecodecs.jpeg8_encode(a, 95), 7, 6, 2), (imagecodecs.jpeg2k_encode, 33003, 2, 0)],
)
def test_bio_formats_planes(tmp_path, rgb, encode, compression, photometric, error):
    write_as_bio_formats(tmp_path / "a.tif", rgb, encode, compression, photometric)
    assert np.abs(whole(open_slide(tmp_path / "a.tif", 0.5)) - rgb[:512, :256].astype(int)).mean() <= error


@pytest.mark.parametrize("extra", ["nothing", "stack", "smaller images"])
@pytest.mark.parametrize("is_planar", [False, True])
def test_bio_formats_plain_tiff(tmp_path, rgb, extra, is_planar):
    pages = {"nothing": [rgb], "stack": [rgb // 2, rgb, rgb // 3], "smaller images": [rgb, rgb[:90, :80]]}[
        extra
    ]
    depth = 3 if extra == "stack" else 1
    description = f"ImageJ=\nhyperstack=true\nimages={3 * depth}\nchannels=3\nslices={depth}\nframes=1"
    options = {"description": description, "software": "OME Bio-Formats 7", "metadata": None, **PER_CM}
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page in pages:
            tiff.write(planar(page) if is_planar else page, photometric="rgb", **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.grid.mpp_x == 0.5
        assert np.array_equal(whole(slide), rgb)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("bfconvert-jpeg.ome.tiff", 6),
        ("bfconvert-jpeg2000.ome.tiff", 0),
        ("bfconvert-plain.tif", 0),
        ("jpegxr.czi", 1),
        ("zeiss-library.czi", 0),
    ],
)
def test_files_from_other_writers(shared, name, error):
    expected = tifffile.imread(shared / "slides/CMU-1-Small-Region.svs")[900:1900, 700:1600]
    if not (path := shared.parent / "faults/files" / name).exists():
        pytest.skip(f"{name} is absent from ../shared")
    with open_slide(path) as slide:
        assert slide.grid.mpp_x == 0.499
        assert np.abs(whole(slide) - expected.astype(int)).mean() <= error


def assert_reads_as_openslide(path):
    with open_slide(path, 1.0) as slide, openslide.OpenSlide(path) as reference:
        assert [level.shape[::-1] for level in slide.source.levels] == list(reference.level_dimensions)
        assert np.array_equal(
            whole(slide), reference.read_region((0, 0), 0, reference.dimensions).convert("RGB")
        )


def test_jpeg_tiles_decode_to_openslides_pixels(svs):
    assert_reads_as_openslide(svs)


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "awkward/CMU-1-Small-Region.jpeg.tiff"])
def test_real_jpeg_tiles_decode_to_openslides_pixels(shared, name):
    assert_reads_as_openslide(shared / "slides" / name)


def test_jpeg_2000_reads_as_openslide(tmp_path, rgb):
    path, description = tmp_path / "a.svs", "Aperio Image Library\n700x600 J2K|MPP = 0,5"
    tifffile.imwrite(path, rgb, tile=(256, 256), compression=33005, description=description, metadata=None)
    assert_reads_as_openslide(path)
    assert open_slide(path).grid.mpp_x == 0.5


def test_transparent_areas_are_glass_and_bounds_are_kept(leica, rgb):
    with open_slide(leica) as slide:
        slide.set_glass((240, 241, 242))
        expected = np.full((1600, 2000, 3), (240, 241, 242), np.uint8)
        expected[400:1000, 600:1300] = rgb
        assert slide.origin_px == (600, 400)
        assert np.array_equal(whole(slide), expected)


def test_missing_tiles_and_the_outside_are_glass(tmp_path, rgb):
    tiles = iter([rgb[:256, :256], None, None, rgb[256:512, 256:512]])
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=(512, 512, 3), dtype="u1", tile=(256, 256), compression="zlib"
    )
    with open_slide(tmp_path / "a.tif", 0.5) as slide:
        slide.set_glass((240, 240, 240))
        pixels = slide.read(Box(-10, 0, 512, 512))
    assert (pixels[:10] == 240).all() and (pixels[10:266, 256:] == 240).all()
    assert np.array_equal(pixels[266:, 256:], rgb[256:512, 256:512])


def test_label_and_macro_images_are_never_read(tmp_path, rgb):
    label = np.zeros((1200, 1400, 3), np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(label, metadata={"Name": "macro image"})
        tiff.write(rgb, tile=(256, 256), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(rgb, tile=(256, 256), description="Aperio Image Library|MPP = 0.5", metadata=None)
        tiff.write(label[::8, ::8], tile=(256, 256), description="Aperio Image Library\nlabel", metadata=None)
    for name in ("a.ome.tif", "a.svs"):
        with open_slide(tmp_path / name) as slide:
            assert [level.shape for level in slide.source.levels] == [rgb.shape[:2]]
            assert slide.source.other_scenes == 0


def test_a_second_scan_in_the_file_is_counted(tmp_path, rgb):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for scene in (rgb[:300], rgb):
            tiff.write(scene, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert (slide.grid.height_px, slide.source.other_scenes) == (600, 1)


def tiff_of_size(path, mpp_x, mpp_y=None):
    resolution = {"resolution": (1e4 / mpp_x, 1e4 / (mpp_y or mpp_x)), "resolutionunit": 3} if mpp_x else {}
    tifffile.imwrite(path, np.zeros((8, 8, 3), np.uint8), **resolution)
    return path


@pytest.mark.parametrize("stated", [None, 0.00499, 352.8, 1000])
def test_an_absent_or_implausible_pixel_size_must_be_supplied(tmp_path, stated):
    path = tiff_of_size(tmp_path / "a.tif", stated)
    with pytest.raises(SlideError, match=r"a\.tif.*--mpp.*mpp column"):
        open_slide(path)
    with open_slide(path, 0.25) as slide:
        assert (slide.grid.mpp_x, slide.mpp_source) == (0.25, "setting")


def test_only_the_sheet_overrides_a_plausible_pixel_size(tmp_path):
    path = tiff_of_size(tmp_path / "a.tif", 0.25, 0.5)
    with open_slide(path, 1.0) as own, open_slide(path, 1.0, sheet_mpp=0.3) as overridden:
        assert (own.grid.mpp_x, own.grid.mpp_y, own.mpp_source) == (0.25, 0.5, "slide")
        assert (overridden.grid.mpp_x, overridden.grid.mpp_y, overridden.mpp_source) == (0.3, 0.3, "sheet")


@pytest.mark.parametrize(("stated", "supplied"), [(4.0, 0.25), (None, 4.0)])
def test_a_coarse_pixel_size_is_refused(tmp_path, stated, supplied):
    with pytest.raises(SlideError, match="too coarse for nuclei"):
        open_slide(tiff_of_size(tmp_path / "a.tif", stated), supplied)


def spoil_tile(path, index, page=0):
    with tifffile.TiffFile(path) as tiff:
        start, count = tiff.pages[page].dataoffsets[index], tiff.pages[page].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(start + count // 2)
        file.write(bytes(count - count // 2))


def test_a_corrupt_tile_is_named_or_left_out(svs):
    intact = whole(open_slide(svs))
    spoil_tile(svs, 4)
    with pytest.raises(SlideError, match=r"x=256\.\.512, y=256\.\.512 of level 0.*damaged_areas=skip"):
        whole(open_slide(svs))
    with open_slide(svs, skip_damage=True) as slide:
        intact[256:512, 256:512] = 255
        assert np.array_equal(whole(slide), intact)
        assert slide.damaged == {Box(256, 256, 512, 512)}


def test_one_failed_read_does_not_spoil_the_next(tmp_path, rgb):
    path = tmp_path / "a.svs"
    tifffile.imwrite(
        path, rgb, tile=(256, 256), compression=33005, description="Aperio|MPP = 0.5", metadata=None
    )
    expected = whole(open_slide(path))
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[4])
        file.write(bytes(200))
    with open_slide(path, skip_damage=True) as slide:
        expected[256:512, 256:512] = 255
        assert np.array_equal(whole(slide), expected)
        assert slide.damaged == {Box(256, 256, 512, 512)}


def test_a_corrupt_small_level_is_replaced_by_level_0(svs):
    window = Box(0, 0, 37, 43)
    expected = open_slide(svs).read_reduced(window, 8)
    spoil_tile(svs, 0, page=1)
    with open_slide(svs, skip_damage=True) as slide:
        assert np.abs(slide.read_reduced(window, 8).astype(int) - expected).mean() < 3
        assert not slide.damaged


@pytest.mark.parametrize("share", [0, 0.0005, 0.3, 0.9, 0.999])
def test_a_cut_off_file_is_refused(svs, share):
    data = svs.read_bytes()
    svs.write_bytes(data[: int(share * len(data))])
    with pytest.raises(SlideError, match=r"slide\.svs: the file is cut off"):
        open_slide(svs)


def test_a_real_slide_keeps_its_tile_list_after_the_pixels(shared, tmp_path):
    (tmp_path / "a.svs").write_bytes((shared / "slides/CMU-1-Small-Region.svs").read_bytes()[:600_000])
    with pytest.raises(SlideError, match="cut off at byte 600,000"):
        open_slide(tmp_path / "a.svs")


def test_a_cut_off_file_names_the_place_and_can_be_read_in_part(svs):
    with tifffile.TiffFile(svs) as tiff:
        end = tiff.pages[0].dataoffsets[7] + 10
    svs.write_bytes(svs.read_bytes()[:end])
    with pytest.raises(SlideError, match="level 0 is lost from x=256, y=512"):
        open_slide(svs)
    with open_slide(svs, skip_damage=True) as slide:
        whole(slide)
        assert slide.damaged == {Box(512, 256, 600, 512), Box(512, 512, 600, 700)}


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_cut_off_picture_is_refused(tmp_path, rgb, name):
    Image.fromarray(rgb).save(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20_000])
    with pytest.raises(SlideError, match="corrupt or cut off"):
        whole(open_slide(tmp_path / name, 0.5))


REFUSED = {
    "grey.png": (lambda p, a: Image.fromarray(a[..., 0]).save(p), "greyscale"),
    "grey.tif": (lambda p, a: tifffile.imwrite(p, a[..., 0]), "greyscale"),
    "five.ome.tif": (lambda p, a: write_ome(p, planar(a)[[0, 1, 2, 0, 1]], "CYX"), "fluorescence"),
    "float.tif": (lambda p, a: tifffile.imwrite(p, a.astype("f4"), photometric="rgb"), "8-bit RGB"),
    "cmyk.tif": (lambda p, a: Image.fromarray(a).convert("CMYK").save(p), "as RGB"),
    "preview.mrxs": (lambda p, a: Image.fromarray(a).save(p, "JPEG"), "folder 'preview'"),
    "text.svs": (lambda p, a: p.write_text("<html>Sign in</html>"), "not a slide"),
    "absent.svs": (lambda p, a: None, "No such file"),
    "plain.zarr": (lambda p, a: zarr.create_group(p), "no OME-Zarr image"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_a_colour_slide_is_refused(tmp_path, rgb, name):
    write, cause = REFUSED[name]
    write(tmp_path / name, rgb)
    with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
        open_slide(tmp_path / name, 0.5)


@pytest.mark.parametrize(
    ("side", "options", "cause"),
    [
        (10**7, {"tile": (256, 256)}, "limit is 1,000,000"),
        (10**7, {}, "limit is 1,000,000"),
        (900_000, {}, "limit"),
    ],
)
def test_a_huge_tiff_header_is_refused(tmp_path, rgb, side, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", rgb, **options, **PER_CM)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(side)
    with pytest.raises(SlideError, match=cause):
        open_slide(tmp_path / "a.tif")


def test_a_huge_picture_header_is_refused(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg")
    data = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(
        data.replace(struct.pack(">HH", 600, 700), struct.pack(">HH", 60_000, 60_000), 1)
    )
    with pytest.raises(SlideError, match="tiled TIFF"):
        open_slide(tmp_path / "a.jpg", 0.5)


def test_randomly_damaged_files_raise_only_slide_errors(svs):
    data, random = svs.read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(0, 420, 3)] = random.integers(0, 256, 3)
        svs.write_bytes(damaged)
        try:
            with open_slide(svs) as slide:
                assert slide.read(Box(0, 0, 300, 300)).shape == (300, 300, 3)
        except SlideError:
            refused += 1
    assert 0 < refused < 60
