import numpy as np
import shapely

from nucleiflow.core.polygons import border_length, polygons_by_code


def test_each_shape_is_valid_and_covers_just_its_pixels():
    codes = np.random.default_rng(0).integers(0, 3, (20, 30))
    rows, columns = np.indices(codes.shape)
    shapes = dict(polygons_by_code(codes, corner=(100, 7)))
    assert list(shapes) == [1, 2]
    for code, shape in shapes.items():
        assert shape.is_valid and shape.area == (codes == code).sum()
        assert (shapely.contains_xy(shape, columns + 100.5, rows + 7.5) == (codes == code)).all()


def test_a_shared_border_counts_once_and_an_empty_raster_has_no_shape():
    assert border_length(np.array([[1, 2]])) == 7
    assert list(polygons_by_code(np.zeros((3, 3), int))) == []
