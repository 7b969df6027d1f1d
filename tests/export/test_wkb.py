import numpy as np
import pyarrow as pa
import pytest
import shapely

from nucleiflow.export.wkb import outlines_in

KINDS = {
    "plain": lambda disc: disc,
    "holed": lambda disc: disc - disc.buffer(-4),
    "parted": lambda disc: (disc - disc.buffer(-4)) | shapely.box(0, 0, 1, 1),
}


@pytest.mark.parametrize("kinds", [["plain"], ["holed"], ["parted"], ["plain", "holed"], list(KINDS)])
def test_outlines_are_shapelys_also_with_holes_and_parts(kinds):
    rng = np.random.default_rng(0)
    discs = [shapely.Point(rng.uniform(0, 9e4, 2)).buffer(9, int(rng.integers(1, 9))) for _ in range(40)]
    shapes = [KINDS[rng.choice(kinds)](disc) for disc in discs]
    found = outlines_in(pa.array(shapely.to_wkb(shapes, byte_order=1))[3:])
    _, points, starts = shapely.to_ragged_array(
        [shapely.multipolygons(shapely.get_parts(one)) for one in shapes[3:]]
    )
    assert found.points.tolist() == points.tolist()
    assert [one.tolist() for one in (found.ring_starts, found.part_starts, found.starts)] == [
        one.tolist() for one in starts
    ]
