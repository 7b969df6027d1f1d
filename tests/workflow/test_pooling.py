import json

import cv2
import numpy as np
import shapely
import tifffile
from PIL import Image

from nucleiflow.demo import save_slide


def test_whole_slides_and_regions_are_pooled_together_only_when_asked(finished, put_slide):
    region = shapely.geometry.mapping(shapely.box(20, 20, 280, 220))
    (finished.root / "r.json").write_text(json.dumps([region, {"type": "Point", "coordinates": [9, 9]}]))
    put_slide(finished.slides / "b.svs", 1)
    put_slide(finished.slides / "c.svs", 2)
    finished.sheet("path,annotations", "in/a.svs,", "in/b.svs,r.json", "in/c.svs,r.json")
    finished.run()
    assert finished.cells("analysed_extent", "pooled", "flags", "unused_shapes") == {
        "a": "whole False other_extent",
        "b": "regions True shapes_unused 1 point",
        "c": "regions True shapes_unused 1 point",
    }
    assert "other_extent 1" in finished.said
    assert finished.run("report.pool_whole_with_regions=true") == {}
    assert set(finished.cells("pooled").values()) == {"True"}


def test_a_slide_whose_numbers_cannot_be_trusted_is_not_pooled(finished):
    rgb = tifffile.imread(finished.slides / "a.svs")
    save_slide(finished.slides / "blurred.svs", cv2.GaussianBlur(rgb, (0, 0), 10), 0.25)
    save_slide(finished.slides / "blank.svs", np.full_like(rgb, 243), 0.25)
    Image.fromarray(rgb).save(finished.slides / "squeezed.jpg", quality=15, dpi=(50_800, 50_800))
    finished.run()
    assert finished.cells("pooled", "flags") == {
        "a": "True",
        "blank": "False no_tissue",
        "blurred": "False out_of_focus;little_usable",
        "squeezed": "False compressed",
    }
