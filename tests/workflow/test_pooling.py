import json

import shapely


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
