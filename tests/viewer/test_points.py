import numpy as np
import pyarrow as pa
import pytest
import shapely

from nucleiflow.viewer.points import Points


@pytest.mark.parametrize("seed", range(5))
def test_points_are_shapelys_also_with_holes_and_parts(seed):
    rng = np.random.default_rng(seed)
    discs = [shapely.Point(rng.uniform(0, 9e4, 2)).buffer(9, int(rng.integers(1, 9))) for _ in range(40)]
    kinds = [lambda d: d, lambda d: d - d.buffer(-4), lambda d: d | shapely.box(0, 0, 1, 1)]
    shapes = np.array([kinds[rng.integers(min(seed + 1, 3))](disc) for disc in discs])
    chosen = rng.permutation(37)[:20]
    xy, counts = Points.from_wkb(pa.array(shapely.to_wkb(shapes, byte_order=1))[3:]).take(chosen)
    assert counts.tolist() == shapely.get_num_coordinates(shapes[3:][chosen]).tolist()
    assert xy == pytest.approx(shapely.get_coordinates(shapes[3:][chosen]), abs=0.01)
