"""The speed baseline: the whole-slide script that a user would write with OpenSlide and scikit-image.

    python benchmarks/baseline.py SLIDE OUT.csv

It is for a 40x slide. It uses one thread, skips glass, lets no tiles overlap, and writes 20 columns and no
outlines.
"""

from pathlib import Path

import click
import numpy as np
import openslide
import pandas as pd
from scipy import ndimage
from skimage import color, feature, filters, measure, segmentation

TILE_PX = 1000
PALEST_TISSUE = 215
PROPERTIES = (
    *("label", "centroid", "bbox", "area", "area_convex", "perimeter"),
    *("axis_major_length", "axis_minor_length", "eccentricity", "orientation", "solidity", "extent"),
    *("intensity_mean", "intensity_std", "intensity_min", "intensity_max"),
)


def haematoxylin(rgb: np.ndarray) -> np.ndarray:
    """That of `rgb`, smoothed."""
    return filters.gaussian(color.rgb2hed(rgb)[..., 0], 2)


def otsu_and_watershed(stain: np.ndarray) -> np.ndarray:
    """The labels that Otsu's threshold and a distance watershed give for `stain`, at 40x."""
    parts = measure.label(ndimage.binary_fill_holes(stain > filters.threshold_otsu(stain)))
    mask = (parts > 0) & (np.bincount(parts.ravel()) > 50)[parts]
    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(filters.gaussian(distance, 1), min_distance=7, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distance, markers, mask=mask)


def nuclei(rgb: np.ndarray) -> pd.DataFrame:
    """The `regionprops_table` of the nuclei in the tile `rgb`."""
    stain = haematoxylin(rgb)
    return pd.DataFrame(measure.regionprops_table(otsu_and_watershed(stain), stain, PROPERTIES))


@click.command(help=__doc__)
@click.argument("path", metavar="SLIDE", type=Path)
@click.argument("out", type=Path)
def main(path: Path, out: Path) -> None:
    slide = openslide.OpenSlide(path)
    width, height = slide.dimensions
    overview = np.asarray(slide.get_thumbnail((width // TILE_PX, height // TILE_PX)))
    tables = []
    for row, column in np.argwhere(overview.min(axis=2) < PALEST_TISSUE):
        region = slide.read_region((column * TILE_PX, row * TILE_PX), 0, (TILE_PX, TILE_PX))
        tables.append(nuclei(np.asarray(region)[..., :3]))
    pd.concat(tables).to_csv(out, index=False)
    print(f"{sum(map(len, tables))} nuclei in {len(tables)} tiles")


if __name__ == "__main__":
    main()
