"""Centroid recall and precision on a mosaic of labelled fields: the whole slide against field by field.

    python benchmarks/slide_agreement.py RESULTS/slides/NAME/nuclei.csv TRUTH.csv LABELLED_DIR METHOD

TRUTH.csv has the true x_px and y_px of a 0.25 um/px mosaic, which uses each 40x field about equally often.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import maximum_bipartite_matching
from skimage.measure import regionprops_table
from sklearn.neighbors import NearestNeighbors

from nucleiflow import segment
from nucleiflow.evaluation.fields import read_fields

REACH_PX = 2.5 / 0.25


def counts(truth: np.ndarray, found: np.ndarray) -> tuple[int, int, int]:
    """For the centroids `truth` and `found`: one-to-one pairs within reach, true nuclei, found nuclei."""
    near = NearestNeighbors(radius=REACH_PX).fit(found).radius_neighbors_graph(truth)
    return int((maximum_bipartite_matching(near) >= 0).sum()), len(truth), len(found)


def centroids(labels: np.ndarray) -> np.ndarray:
    return np.column_stack(list(regionprops_table(labels, properties=["centroid"]).values()))


def main(nuclei: str, truth: str, folder: str, method: str) -> None:
    slide = counts(*(pd.read_csv(path, usecols=["x_px", "y_px"]).to_numpy() for path in (truth, nuclei)))
    fields = (field.read() for field in read_fields(Path(folder)) if field.mpp < 0.3)
    apart = np.sum(
        [counts(centroids(true), centroids(segment(rgb, 0.25, method))) for rgb, true in fields], 0
    )
    for name, (pairs, true, found) in {"whole slide": slide, "field by field": apart}.items():
        print(f"{name}: recall {pairs / true:.3f}, precision {pairs / found:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
