"""Times `nucleiflow.measure` beside scikit-image's `regionprops_table`, on a labelled folder.

python benchmarks/measure.py ../shared/data/nuclei/monuseg-train
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from skimage.measure import regionprops_table

import nucleiflow
from nucleiflow.evaluation.fields import read_fields

PROPERTIES = (
    *("centroid", "area", "perimeter_crofton", "solidity", "eccentricity", "orientation", "extent"),
    *("axis_major_length", "axis_minor_length", "intensity_mean", "intensity_std"),
)
Labelled = tuple[np.ndarray, np.ndarray, float]


def ours(rgb: np.ndarray, labels: np.ndarray, mpp: float) -> tuple[int, int]:
    return nucleiflow.measure(rgb, labels, mpp).shape


def theirs(rgb: np.ndarray, labels: np.ndarray, mpp: float) -> tuple[int, int]:
    table = regionprops_table(labels, rgb, PROPERTIES, spacing=(mpp, mpp))
    return len(table["area"]), len(table)


def rate(name: str, measure: Callable[..., tuple[int, int]], images: list[Labelled]) -> float:
    """Prints under `name`, and returns, the nuclei that `measure` does in `images` per CPU second."""
    start = time.process_time()
    shapes = [measure(*image) for image in images]
    per_second = sum(rows for rows, _ in shapes) / (time.process_time() - start)
    print(f"{name:<32}{per_second:>8,.0f} nuclei per CPU second, {shapes[0][1]} columns")
    return per_second


def stacked(images: list[Labelled]) -> Labelled:
    """The fields that are as wide as the first, one below another."""
    alike = [image for image in images if image[1].shape[1] == images[0][1].shape[1]]
    step = max(int(labels.max()) for _, labels, _ in alike)
    renumbered = [labels + np.int32(k * step) * (labels > 0) for k, (_, labels, _) in enumerate(alike)]
    return np.vstack([rgb for rgb, _, _ in alike]), np.vstack(renumbered), images[0][2]


if __name__ == "__main__":
    fields = [(*field.read(), field.mpp) for field in read_fields(Path(sys.argv[1]))]
    ours(*fields[0])  # Loads the kernels.
    small = rate("measure, field by field", ours, fields)
    rate("measure, as one image", ours, [stacked(fields)])
    print(f"measure is {small / rate('regionprops_table', theirs, fields[::5]):.0f} times as fast")
