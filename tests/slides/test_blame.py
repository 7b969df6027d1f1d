"""Damage, unsupported variants and our own faults are told apart."""

import numpy as np
import pytest
import tifffile
import zarr

from nucleiflow.core.grid import Box
from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide

CORNER = Box(0, 0, 100, 100)
VENTANA_JOINS = """<EncodeInfo Ver="2"><SlideStitchInfo>
<ImageInfo AOIScanned="1" AOIIndex="0" NumRows="1" NumCols="2" Width="256" Height="256" Pos-X="0" Pos-Y="0">
<TileJointInfo FlagJoined="1" Confidence="100" Direction="{}" Tile1="1" Tile2="2" OverlapX="0" OverlapY="0"/>
</ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>"""


def write_ventana(path, rgb, direction):
    pages = {
        "Label Image": '<iScan Magnification="20" ScanRes="0.5"/>',
        "level=0 mag=20 quality=90": VENTANA_JOINS.format(direction),
    }
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for description, xml in pages.items():
            tags = [(700, 1, len(xml), xml.encode(), False)]
            file.write(
                rgb[:256, :512], tile=(256, 256), description=description, metadata=None, extratags=tags
            )


def test_a_variant_that_openslide_refuses_is_not_called_corrupt(tmp_path, rgb):
    write_ventana(tmp_path / "right.bif", rgb, "RIGHT")
    assert open_slide(tmp_path / "right.bif").grid.mpp_x == 0.5
    write_ventana(tmp_path / "left.bif", rgb, "LEFT")
    with pytest.raises(SlideError, match=r"left\.bif: this is an unsupported variant.*LEFT.*bioformats2raw"):
        open_slide(tmp_path / "left.bif")


@pytest.mark.parametrize(
    "tags", [{"Compression": 32909}, {"Compression": 7, "PhotometricInterpretation": 6}], ids=str
)
def test_a_tiff_variant_is_not_skipped_as_damage(tmp_path, rgb, tags):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(rgb, 2, 0), photometric="rgb", compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    with pytest.raises(SlideError, match="unsupported variant"):
        open_slide(tmp_path / "a.tif", 0.5, skip_damage=True).read(CORNER)


@pytest.mark.parametrize(
    "kind", [ImportError, TypeError, AttributeError, IndexError, ValueError, MemoryError]
)
@pytest.mark.parametrize(
    "function", ["nucleiflow.slides.tiff._pyramid", "nucleiflow.slides.tiff_pages._read"]
)
@pytest.mark.parametrize("skip_damage", [False, True])
def test_our_own_faults_propagate(svs, monkeypatch, kind, function, skip_damage):
    def fail(*_):
        raise kind("ours")

    monkeypatch.setattr(function, fail)
    with pytest.raises(kind, match=r"^ours$"):
        open_slide(svs, skip_damage=skip_damage).read(CORNER)


def test_a_codec_that_cannot_be_imported_is_not_damage(tmp_path, rgb, monkeypatch):
    def missing(*_, **__):
        raise ImportError("no codec")

    tifffile.imwrite(tmp_path / "a.tif", rgb, compression="lzw")
    monkeypatch.setitem(tifffile.TIFF.DECOMPRESSORS._codecs, 5, missing)
    with pytest.raises(ImportError, match="no codec"):
        open_slide(tmp_path / "a.tif", 0.5, skip_damage=True).read(CORNER)


@pytest.mark.parametrize("scales", [[], 3, [{"datasets": []}], [{"datasets": [{"path": "gone"}]}]], ids=str)
def test_malformed_zarr_metadata_is_damage(tmp_path, scales):
    zarr.create_group(tmp_path / "a.zarr", attributes={"multiscales": scales})
    with pytest.raises(SlideError, match="corrupt"):
        open_slide(tmp_path / "a.zarr")
