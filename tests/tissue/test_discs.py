import numpy as np
import pytest
import shapely

from nucleiflow.core.grid import Grid
from nucleiflow.features.neighbours import neighbour_features
from nucleiflow.tissue.discs import ground_of
from nucleiflow.tissue.squares import BLURRED, DAMAGED, FOLD, INK, TISSUE

GRID = Grid(1000, 1590, 0.5, 0.5)  # The last row and column of squares are cut.
NOBODY = np.empty((0, 2))


def map_with(hindrance):
    """And the sound tissue on it, in micrometres."""
    squares = np.full((63, 100), TISSUE, np.uint8)
    squares[20:30], squares[:, 40:45] = hindrance, hindrance
    return squares, shapely.box(0, 0, 795, 500) - shapely.box(0, 160, 800, 240) - shapely.box(
        320, 0, 360, 500
    )


def scattered(count, within):
    points = np.random.default_rng(0).uniform(0, (795, 500), (count, 2))
    return points[shapely.contains_xy(within, *points.T)], points


@pytest.mark.parametrize("hindrance", [0, INK, TISSUE | DAMAGED, TISSUE | BLURRED, TISSUE | FOLD])
def test_the_share_of_each_disc_agrees_with_shapely(hindrance):
    squares, tissue = map_with(hindrance)
    points, _ = scattered(300, tissue)
    for shares, radius_um in zip(ground_of(squares, GRID, points, NOBODY).shares, (20, 50), strict=True):
        discs = shapely.buffer(shapely.points(points), radius_um)
        expected = shapely.area(shapely.intersection(discs, tissue)) / shapely.area(discs)
        assert shares == pytest.approx(expected, abs=0.04) and shares.max() == 1


def test_an_even_scatter_is_as_dense_at_an_edge_as_far_from_it():
    squares, tissue = map_with(TISSUE | BLURRED)
    sound, everywhere = scattered(8000, tissue)
    points = np.unique(np.vstack([sound, everywhere[::5]]), axis=0)  # Blur hides four in five.
    found = neighbour_features(points, NOBODY, ground_of(squares, GRID, points, NOBODY))
    at_edge = shapely.contains_xy(tissue - tissue.buffer(-15), *points.T)
    per_um2 = 8000 / (795 * 500)
    assert found["local_density_per_mm2"][at_edge].mean() == pytest.approx(per_um2 * 1e6, rel=0.03)
    assert found["near_neighbours"][at_edge].mean() == pytest.approx(per_um2 * np.pi * 20**2, rel=0.03)
