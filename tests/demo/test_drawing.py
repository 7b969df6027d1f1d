import numpy as np
import openslide
import pytest
from skimage.color import rgb2hed
from skimage.measure import regionprops

from nucleiflow.demo import Tissue, draw_field, write_slide


def test_a_seed_decides_the_picture():
    first, again, other = (draw_field((96, 128), seed=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_lymphocytes_have_their_size_and_stain_at_any_scale(mpp):
    rgb, labels = draw_field((256, 256), mpp, tissue=Tissue.LYMPHOCYTES)
    assert np.median([nucleus.area for nucleus in regionprops(labels)]) * mpp**2 == pytest.approx(22, abs=3)
    haematoxylin = rgb2hed(rgb)[..., 0]
    assert haematoxylin[labels > 0].mean() > 3 * haematoxylin[labels == 0].mean()


def test_openslide_finds_dark_nuclei_at_the_true_centroids(tmp_path):
    centroids = write_slide(tmp_path / "a.svs", (400, 600), mpp=0.4)
    with openslide.OpenSlide(tmp_path / "a.svs") as slide:
        assert (slide.dimensions, slide.level_count) == ((600, 400), 2)
        assert float(slide.properties["openslide.mpp-x"]) == 0.4
        red = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., 0]
    x, y = centroids.astype(int).T
    assert len(x) > 20
    assert red[y, x].max() < 170 < np.median(red)
