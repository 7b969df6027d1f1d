import numpy as np
import pytest
from PIL import Image

from nucleiflow.demo import draw_field


@pytest.fixture
def labelled(tmp_path):
    """A labelled folder of two drawn fields."""
    for seed in range(2):
        rgb, labels = draw_field((160, 160), seed=seed)
        Image.fromarray(rgb).save(tmp_path / f"{seed}.png")
        Image.fromarray(labels.astype(np.uint16)).save(tmp_path / f"{seed}.labels.png")
    (tmp_path / "index.csv").write_text("image,labels,mpp\n0.png,0.labels.png,0.5\n1.png,1.labels.png,0.5\n")
    return tmp_path
