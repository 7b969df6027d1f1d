from pathlib import Path

import pytest
import tifffile

from nucleiflow.demo import draw_field, save_slide

SHARED = Path(__file__).parents[3] / "shared/data"

LEICA_IMAGE = """<image name="{page}"><creationDate>2020-01-01T00:00:00.00Z</creationDate>
<device model="Leica SCN400" version="1"/>
<pixels sizeX="{width}" sizeY="{height}">
<dimension sizeX="{width}" sizeY="{height}" r="0" ifd="{page}"/></pixels>
<view sizeX="{width_nm}" sizeY="{height_nm}" offsetX="{x_nm}" offsetY="{y_nm}"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
<numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>
</illuminationSettings></scanSettings></image>"""
LEICA_SLIDE = """<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection name="c" sizeX="1000000" sizeY="800000"><barcode>QQ==</barcode>{}</collection></scn>"""


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def rgb():
    return draw_field((600, 700), 0.5, seed=3)[0]


@pytest.fixture
def svs(tmp_path, rgb):
    save_slide(tmp_path / "slide.svs", rgb, 0.5)
    return tmp_path / "slide.svs"


@pytest.fixture
def write_leica(tmp_path):
    """Writes a 2000 x 1600 slide, transparent but for each scan: an x, and 700 x 600 pixels at y=400."""

    def write(*scans):
        macro = {"width": 100, "height": 80, "width_nm": 10**6, "height_nm": 800_000, "x_nm": 0, "y_nm": 0}
        scan = {"width": 700, "height": 600, "width_nm": 350_000, "height_nm": 300_000, "y_nm": 200_000}
        images = [macro, *({**scan, "x_nm": 500 * x} for x, _ in scans)]
        xml = "".join(LEICA_IMAGE.format(page=page, **image) for page, image in enumerate(images))
        options = {"tile": (256, 256), "metadata": None}
        with tifffile.TiffWriter(tmp_path / "a.scn", bigtiff=True) as tiff:
            tiff.write(scans[0][1][:80, :100], description=LEICA_SLIDE.format(xml), **options)
            for _, pixels in scans:
                tiff.write(pixels, resolution=(20_000, 20_000), resolutionunit="CENTIMETER", **options)
        return tmp_path / "a.scn"

    return write


@pytest.fixture
def leica(write_leica, rgb):
    """A 2000 x 1600 slide, transparent but for `rgb` at x=600, y=400."""
    return write_leica((600, rgb))
