import numpy as np

from nucleiflow.tissue.squares import DAMAGED, INK, PADDING, TISSUE
from nucleiflow.tissue.surroundings import Surroundings, tissue_cells


def test_a_map_loses_only_the_ink_and_black_that_lie_far_from_tissue():
    near = np.zeros((41, 203), np.uint8)
    near[:, :20], near[:, 20:24], near[:, 24:28], near[:, 200:] = TISSUE, INK, PADDING, DAMAGED
    squares = near.copy()
    squares[5:30, 100:110], squares[5:30, 150:160] = INK, PADDING
    assert np.array_equal(Surroundings.of(tissue_cells(squares)).without_writing(squares), near)
