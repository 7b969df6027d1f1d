"""Spots that look like nuclei and have no outline. They point to a field worth seeing, and are no count."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from nucleiflow.core.grid import ANALYSIS_MPP

_SPOT_SIGMA_UM, _SPOT_SPACING_UM, _BESIDE_OUTLINE_UM = 2.0, 6.0, 1.5
_LEAST_STRENGTH_QUANTILE = 0.4  # of the spots that have an outline


class Spots(NamedTuple):
    """The round, dark spots of one field."""

    strengths: np.ndarray
    is_outlined: np.ndarray


def find_spots(rgb: np.ndarray, analysed: np.ndarray, outlines: np.ndarray) -> Spots:
    """The peaks of the Hessian's determinant, which fibres and edges do not raise.

    Args:
        rgb: A field on the analysis grid.
        analysed: Where nuclei were looked for in it.
        outlines: Those that were found, in its pixels.
    """
    density = -np.log10(rgb[..., 0].clip(1), dtype=np.float32)
    smooth = cv2.GaussianBlur(density, (0, 0), _SPOT_SIGMA_UM / ANALYSIS_MPP)
    xx, yy, xy = (cv2.Sobel(smooth, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    strength = (xx * yy - xy**2) * (xx < 0)
    near = np.ones((round(_SPOT_SPACING_UM / ANALYSIS_MPP) + 1,) * 2, np.uint8)
    inside = cv2.erode(analysed.view(np.uint8), near, borderValue=0) > 0
    rows, columns = np.nonzero(inside & (strength > 0) & (strength == cv2.dilate(strength, near)))
    points = shapely.points(columns + 0.5, rows + 0.5)
    outlined, _ = shapely.STRtree(outlines).query(points, "dwithin", _BESIDE_OUTLINE_UM / ANALYSIS_MPP)
    return Spots(strength[rows, columns], np.isin(np.arange(len(rows)), outlined))


def count_misses(fields: Iterable[Spots]) -> np.ndarray:
    """How many spots in each of the `fields` lack an outline, though as strong as those that have one."""
    fields = list(fields)
    outlined = np.concatenate([[], *(one.strengths[one.is_outlined] for one in fields)])
    least = np.quantile(outlined, _LEAST_STRENGTH_QUANTILE) if len(outlined) else np.inf
    return np.array([np.count_nonzero(one.strengths[~one.is_outlined] > least) for one in fields])
