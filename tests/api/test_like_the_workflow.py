import gc
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nucleiflow
from nucleiflow.api.image import InspectedImage
from nucleiflow.demo import draw_field
from nucleiflow.features.catalogue import COLUMNS, GROUPS
from nucleiflow.settings import Settings
from nucleiflow.slides.survey import FIELD_PX, SAMPLE_PATCH_PX, SAMPLE_PATCHES

MPP = 0.62
# `measure` is not told which pixels were analysed.
NEED_THE_ANALYSED_AREA = {"nucleus_id", "on_edge", *(column.name for column in GROUPS["Ring"])}


@pytest.fixture(scope="module")
def rgb():
    """Scattered fragments on unevenly lit glass. The stain varies, so another sample would fit otherwise."""
    rng, fragment = np.random.default_rng(0), draw_field((150, 170), MPP, seed=2)[0] / 243
    light = np.ones((1650, 1730, 3))
    for top in range(20, 1500, 290):
        for left in range(10, 1550, 300):
            light[top : top + 150, left : left + 170] = fragment ** rng.uniform(0.5, 1.6)
    lamp = np.linspace(228, 246, light.shape[1])[:, None] + rng.normal(0, 2, light.shape)
    return (lamp * light).clip(0, 255).astype(np.uint8)


def test_the_slide_is_large_enough_to_be_sampled(rgb):
    image = InspectedImage.of(rgb, MPP, Settings())
    assert len(image.area.tiles(SAMPLE_PATCH_PX)) > SAMPLE_PATCHES >= len(image.samples)
    assert image.analysed.size > FIELD_PX


@pytest.mark.parametrize("method", ["classical", "hybrid"])
def test_segment_and_measure_give_the_workflows_table(rgb, method, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png", compress_level=1)
    arguments = [tmp_path / "a.png", "--out", tmp_path / "out", "--mpp", MPP, "--set", f"method={method}"]
    subprocess.run([sys.executable, "-m", "nucleiflow", "run", *map(str, arguments)], check=True)
    written = pd.read_parquet(tmp_path / "out/slides/a/nuclei.parquet")

    table = nucleiflow.measure(rgb, nucleiflow.segment(rgb, MPP, method), MPP)
    names = [name for name in table if name not in NEED_THE_ANALYSED_AREA]
    table = pd.DataFrame({name: COLUMNS[name].rounded(table[name].to_numpy()) for name in names})
    table = table.sort_values(["y_px", "x_px"], ignore_index=True)
    assert len(table) == len(written) > 500
    # The workflow finds neighbours from centroids that it has already rounded.
    own = [name for name in names if COLUMNS[name] not in GROUPS["Neighbours"]]
    pd.testing.assert_frame_equal(table[own], written[own], check_exact=True)


def test_the_image_is_not_kept_after_the_call():
    rgb, labels = draw_field((64, 64))
    nucleiflow.measure(rgb, nucleiflow.segment(rgb, 0.5), 0.5)  # compiling holds on to its arguments
    rgb = rgb.copy()
    alive = weakref.ref(rgb)
    gc.disable()
    try:
        nucleiflow.segment(rgb, 0.5)
        nucleiflow.measure(rgb, labels, 0.5)
        del rgb
        assert alive() is None
    finally:
        gc.enable()
