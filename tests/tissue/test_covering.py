import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from nucleiflow.core.grid import Box, Grid
from nucleiflow.settings import Settings
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.covering import HALO_PX, cheapest_tiles
from nucleiflow.tissue.squares import SQUARE_PX, TISSUE


def area_of(tissue):
    """Its last squares are cut short by the slide's edge."""
    height, width = (SQUARE_PX * side - 5 for side in tissue.shape)
    return AnalysedArea(
        (tissue * TISSUE).astype(np.uint8), Grid(height, width, 0.5, 0.5), [], Settings().slide
    )


def window_pixels(tiles):
    return [np.prod(tile.grown(HALO_PX).shape) for tile in tiles]


@pytest.mark.parametrize("tile_px", [128, 203, 1024, 8192])
@pytest.mark.parametrize("seed", range(3))
def test_tiles_cover_the_tissue_once_within_a_squares_memory(tile_px, seed):
    area = area_of(gaussian_filter(np.random.default_rng(seed).normal(size=(203, 250)), 12) > 0)
    tiles, covered = cheapest_tiles(area, tile_px), np.zeros(area.grid.shape, np.uint8)
    for tile in tiles:
        assert tile == tile.clipped(area.grid.shape)
        covered[tile.slices] += 1
    assert covered.max() == 1 and covered[area.mask(Box(0, 0, *area.grid.shape))].all()
    assert max(window_pixels(tiles)) <= (tile_px + 2 * HALO_PX) ** 2
    if tile_px == 1024:
        assert sum(window_pixels(tiles)) < sum(window_pixels(area.tiles(tile_px)))


def test_each_piece_that_fits_gets_one_tile_wherever_it_lies():
    tissue = np.zeros((300, 400), bool)
    assert cheapest_tiles(area_of(tissue), 1024) == []
    tissue[40:100, 40:90] = tissue[250:260, 100:250] = True
    assert cheapest_tiles(area_of(tissue), 1024) == [Box(640, 640, 1600, 1440), Box(4000, 1600, 4160, 4000)]
