from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nucleiflow import segment
from nucleiflow.core.grid import Box
from nucleiflow.demo import Tissue, draw_field
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.evaluation.scores import mean_scores, score
from nucleiflow.settings import Settings
from nucleiflow.slides import open_slide

MONUSEG = Path(__file__).parents[3] / "shared/data/nuclei/monuseg-train"
methods = pytest.mark.parametrize("method", ["classical", "hybrid"])
needs_monuseg = pytest.mark.skipif(
    not MONUSEG.exists(), reason="the MoNuSeg fields are not beside the checkout"
)
field = cache(draw_field)

MEMBERS = [
    {"kind": "otsu"},
    {"kind": "dual"},
    {"kind": "kmeans", "clusters": 4, "nuclear": 2},
    {"kind": "gmm", "clusters": 6, "nuclear": 3, "update_means": False},
    {"kind": "fcm"},
    {"kind": "spatial_fcm"},
    {"kind": "sdwfcm", "neighbours": 24},
    {"kind": "dictionary"},
    {"kind": "level_set"},
    {"kind": "mean_shift"},
    {"kind": "mean_shift", "merging": "mdl"},
]


@methods
@pytest.mark.parametrize("mpp", [0.25, 0.346, 0.5])
def test_drawn_nuclei_are_found_at_any_resolution(method, mpp):
    rgb, truth = field((round(100 / mpp), round(131 / mpp)), mpp)
    labels = segment(rgb, mpp, method)
    assert labels.shape == truth.shape
    assert np.array_equal(np.unique(labels), np.arange(labels.max() + 1))
    assert score(truth, labels).f1 > 0.75


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member["kind"])
def test_each_member_finds_nuclei_alone_and_ignores_tiling(member):
    rgb, truth = field((96, 460), seed=1)
    alone = {"method": "classical", "segmentation": {"classical": {"members": [member]}}}
    labels = segment(rgb, 0.5, settings=Settings(**alone))
    assert score(truth, labels).f1 > 0.55
    assert np.array_equal(segment(rgb, 0.5, settings=Settings(tile_px=230, **alone)), labels)


@methods
@pytest.mark.parametrize("tissue", [None, Tissue.LYMPHOCYTES])
@pytest.mark.parametrize("tile_px", [128, 203])
def test_tiled_equals_untiled(method, tissue, tile_px):
    rgb = field((430, 501), tissue=tissue)[0]
    assert np.array_equal(segment(rgb, 0.5, method, Settings(tile_px=tile_px)), segment(rgb, 0.5, method))


@methods
@pytest.mark.parametrize("tissue", [Tissue.STROMA, Tissue.FAT, Tissue.GLASS])
@pytest.mark.parametrize("eosin", [0.5, 1, 1.6])
def test_tissue_without_nuclei_sprouts_none(method, tissue, eosin):
    assert not segment(field(tissue=tissue, nuclei=False, eosin=eosin)[0], 0.5, method).any()


@pytest.mark.parametrize("seed", [0, 2])
def test_purple_matrix_beside_nuclei_sprouts_next_to_none(seed):
    matrix, cellular = draw_field((800, 800), 0.5, seed, nuclei=False)[0], draw_field((800, 800), 0.5, 9)[0]
    assert len(np.unique(segment(np.vstack([matrix, cellular[:400]]), 0.5)[:770])) <= 5


@methods
@pytest.mark.parametrize("density", [(1.0, 0.6, 0.15), (1.0, 0.6, 0.5)], ids=["blue", "green"])
def test_a_nucleus_shaped_drop_of_ink_is_not_counted(method, density):
    rgb, truth = field()
    is_inked = (truth > 0) & (truth % 12 == 0)
    inked = np.where(is_inked[..., None], 243 * 10 ** -np.array(density), rgb).astype(np.uint8)
    found = segment(inked, 0.5, method) > 0
    assert found[is_inked].mean() < 0.2 < 0.7 < found[(truth > 0) & ~is_inked].mean()


@methods
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (9, 9)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_tiny_flat_images_have_no_nuclei(method, shape, level):
    assert np.array_equal(segment(np.full((*shape, 3), level, np.uint8), 0.25, method), np.zeros(shape))


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="'stardist'"):
        segment(field()[0], 0.5, "stardist")


@needs_monuseg
@methods
def test_a_slide_gives_the_same_count_as_svs_and_as_dicom(method):
    counts = []
    for name in ("CMU-1-Small-Region.svs", "CMU-1-Small-Region-dicom"):
        with open_slide(MONUSEG.parents[1] / "slides" / name) as slide:
            rgb = slide.read(Box(0, 0, slide.grid.height_px, slide.grid.width_px))
        counts.append(segment(rgb, slide.grid.mpp_x, method).max())
    assert counts[1] == pytest.approx(counts[0], rel=0.02)


def on_monuseg(settings):
    pairs = ((one.mpp, *one.read()) for one in read_fields(MONUSEG))
    return mean_scores([score(truth, segment(rgb, mpp, settings=settings)) for mpp, rgb, truth in pairs])


@needs_monuseg
@pytest.mark.parametrize(("method", "aji", "pq"), [("classical", 0.48, 0.43), ("hybrid", 0.585, 0.565)])
def test_accuracy_on_real_fields(method, aji, pq):
    scores = on_monuseg(Settings(method=method))
    assert scores.aji >= aji
    assert scores.pq >= pq
    assert on_monuseg(Settings(method=method, segmentation={method: {"snef": False}})).pq < scores.pq
