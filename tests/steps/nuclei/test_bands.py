import numpy as np
import pytest
from scipy.spatial import KDTree

from nucleiflow.core.grid import Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.stores import bands
from nucleiflow.stores.checkpoints import Checkpoints, cut_into_pieces
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.squares import TISSUE

GRID = Grid(40_000, 40_000, 0.5, 0.25)


@pytest.mark.parametrize("band_nuclei", [1, 100, 10_000])
def test_ids_and_neighbours_are_those_of_the_whole_slide(tmp_path, monkeypatch, band_nuclei):
    random = np.random.default_rng(0)
    crowd, strays = random.integers(500, 1200, (600, 2)), random.integers(300, 39_700, (30, 2))
    corners = random.permutation(np.unique(np.vstack([crowd, strays]), axis=0))
    checkpoints = Checkpoints(tmp_path)
    checkpoints.clear()
    for number, tile in enumerate(np.array_split(corners, 5)):
        columns = {name: np.zeros(len(tile)) for name in COLUMNS}
        columns["y_px"], columns["x_px"] = tile.T + 0.5
        masks = Masks(np.hstack([tile, tile + 1]), np.ones(len(tile), np.uint8))
        pieces = cut_into_pieces(
            columns, masks, (tile % 256).astype(np.uint8), np.ones(len(tile), bool), GRID
        )
        checkpoints.add_tile(Box(number, 0, number + 1, 1), pieces)

    monkeypatch.setattr(bands, "BAND_NUCLEI", band_nuclei)
    area = AnalysedArea(np.full((2500, 1250), TISSUE, np.uint8), GRID, [], SlideSettings())
    read = [bands.read_band(checkpoints, band, area) for band in bands.plan_bands(checkpoints.strip_counts())]
    found = {name: np.concatenate([each.columns[name] for each in read]) for name in read[0].columns}

    ordered = np.unique(corners, axis=0)
    assert found["nucleus_id"].tolist() == list(range(1, len(corners) + 1))
    assert np.array_equal(np.column_stack([found["y_px"], found["x_px"]]), ordered + 0.5)
    assert np.array_equal(np.vstack([each.masks.boxes[:, :2] for each in read]), ordered)
    assert np.array_equal(np.vstack([each.appearance for each in read]), ordered % 256)
    tree = KDTree(ordered * (GRID.mpp_y, GRID.mpp_x))
    assert found["nearest_neighbour_um"] == pytest.approx(tree.query(tree.data, 2)[0][:, 1], abs=1e-3)
    within = tree.query_ball_point(tree.data, 50, return_length=True) - 1
    assert found["local_density_per_mm2"] == pytest.approx(within / (np.pi * 0.05**2), abs=0.06)
