import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from scipy import ndimage

import nucleiflow
from nucleiflow.demo import draw_field
from nucleiflow.demo.layout import Tissue
from nucleiflow.errors import InputError

MPP = 0.62
GOLDEN = Path(__file__).parents[1] / "steps/golden"


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """A long strip with a blurred part, and far from it a fragment with one nucleus."""
    path, rgb = tmp_path_factory.mktemp("slide") / "a.png", np.full((420, 2400, 3), 243, np.uint8)
    rgb[60:360, 50:1650] = draw_field((300, 1600), MPP, seed=2)[0]
    rgb[:, 700:1000] = ndimage.gaussian_filter(rgb[:, 700:1000], (2.5, 2.5, 0))
    (full, labels), (bare, _) = (
        draw_field((160, 160), MPP, 3, tissue=Tissue.STROMA, nuclei=each) for each in (True, False)
    )
    one = ndimage.binary_dilation(
        labels == np.bincount(labels[50:110, 50:110].ravel())[1:].argmax() + 1, iterations=2
    )
    rgb[120:280, 2150:2310] = np.where(one[..., None], full, bare)
    Image.fromarray(rgb).save(path, compress_level=1)
    region = {"type": "Feature", "geometry": shapely.Point(600, 200).buffer(150).__geo_interface__}
    path.with_suffix(".geojson").write_text(json.dumps(region | {"properties": {"name": "core"}}))
    return path


@pytest.fixture(scope="module")
def written(slide):
    sheet = slide.with_name("sheet.csv")
    sheet.write_text(f"path,mpp,annotations\na.png,{MPP},a.geojson\n")
    arguments = [
        sheet,
        "--out",
        slide.with_name("out"),
        "--set=types.model=builtin",
        "--set=slide.regions=label",
    ]
    subprocess.run([sys.executable, "-m", "nucleiflow", "run", *map(str, arguments), "--cores=1"], check=True)
    return pd.read_parquet(slide.with_name("out") / "slides/a/nuclei.parquet")


def analysed(slide, box=None):
    settings = {"types.model": "builtin", "slide": {"regions": "label"}}
    return nucleiflow.analyse(
        slide, box, mpp=MPP, annotations=slide.with_suffix(".geojson"), settings=settings
    )


def part_of(table, x, y, width, height):
    rows = table.query(f"{x} <= x_px < {x + width} and {y} <= y_px < {y + height}").reset_index(drop=True)
    return rows.assign(nucleus_id=rows.index + 1)


def test_a_slide_has_the_workflows_table(slide, written):
    assert len(written) > 300 and written["out_of_focus"].any() and written["region_id"].any()
    assert written["nearest_neighbour_um"].max() > 300
    pd.testing.assert_frame_equal(analysed(slide), written, check_exact=True)


@pytest.mark.parametrize(
    "box", [(613, 101, 157, 190), (-50, -50, 201, 233), (2100, 0, 900, 900), (1900, 0, 9, 9)]
)
def test_a_box_has_the_rows_of_the_whole_slide(slide, written, box):
    pd.testing.assert_frame_equal(analysed(slide, box), part_of(written, *box), check_exact=True)


def test_a_box_has_the_tissue_classes_of_the_whole_slide():
    settings = {"method": "classical", "tissue_classes.model": GOLDEN / "tissue-model.json"}
    whole, part = (
        nucleiflow.analyse(GOLDEN / "slide.svs", box, settings=settings) for box in (None, (90, 90, 150, 150))
    )
    assert len(part) and part["tissue_class"].notna().all()
    pd.testing.assert_frame_equal(part, part_of(whole, 90, 90, 150, 150), check_exact=True)


def test_a_flag_that_spoils_the_numbers_is_a_warning(tmp_path):
    Image.new("RGB", (200, 200), (243, 243, 243)).save(tmp_path / "glass.png")
    with pytest.warns(UserWarning, match="flagged no_tissue"):
        assert nucleiflow.analyse(tmp_path / "glass.png", mpp=0.5).empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"box": (0, 0, 0, 5)}, "Give x, y, width and height"),
        ({"box": "all"}, "Give x, y, width and height"),
        ({"box": (9000, 0, 5, 5)}, "outside the slide"),
        ({"mpp": "0.5"}, "mpp is '0.5'"),
        ({"method": "best"}, "Setting method"),
        ({"settings": {"tile": 5}}, "Unknown setting tile"),
        ({"annotations": "absent.geojson"}, "Cannot read .*absent.geojson"),
        ({"slide": "absent.svs"}, "Cannot read .*absent.svs"),
        ({"slide": np.zeros((9, 9, 3))}, "use segment and measure"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        nucleiflow.analyse(**{"slide": GOLDEN / "slide.svs"} | arguments)


def test_dir_lists_the_public_names():
    assert dir(nucleiflow) == ["SNAKEFILE", "__version__", "analyse", "measure", "roi", "segment"]
    assert all(getattr(nucleiflow, name) for name in dir(nucleiflow))
