"""The low-power pictures of a slide's page: what was analysed, and how dense its nuclei are."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from nucleiflow.report import pictures
from nucleiflow.report.scan import Tally
from nucleiflow.tissue.regions import Annotation

# For each mask: its label, its colour, and whether it is filled rather than outlined.
MASKS = {
    "tissue": ("Analysed tissue", (0, 170, 90), False),
    "ink": ("Ink", (255, 140, 0), True),
    "excluded": ("Left out by annotations", (110, 110, 110), True),
    "damaged": ("Unreadable", (220, 30, 30), True),
    "out_of_focus": ("Out of focus", (0, 150, 255), True),
    "fold": ("Folds", (255, 225, 0), True),
}
_DENSITY_COLOURS = cv2.applyColorMap(np.arange(255, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[
    :, ::-1
]
_DENSITY_SMOOTHING_UM = 20
_OUTLINED_PX = 700
_MAX_LABELS = 60


class MaskOverlay(NamedTuple):
    """One mask, to lay over the overview. `colour` is CSS, and `picture` a data URI."""

    name: str
    label: str
    colour: str
    picture: str


class DensityMap(NamedTuple):
    """The map and its colour ramp, as data URIs. The ramp runs from 0 to `top_per_mm2`."""

    picture: str
    top_per_mm2: int
    ramp: str


def mask_layers(masks: dict[str, np.ndarray]) -> list[MaskOverlay]:
    """An overlay for each of the overview's `masks` that is not empty."""
    layers = []
    for name, (label, colour, filled) in MASKS.items():
        if masks[name].any():
            mask = masks[name] if filled else _border(masks[name])
            layers.append(
                MaskOverlay(
                    name, label, f"rgb{colour}", pictures.overlay(mask, [colour], 0.5 if filled else 1)
                )
            )
    return layers


def density_map(nuclei: Tally, coverage: np.ndarray, um_per_px: float) -> DensityMap:
    """Nuclei per mm2 of analysed tissue.

    Args:
        nuclei: Their counts, in bins that are the pixels of `coverage`.
        coverage: The share of each pixel that was analysed. Some must have been.
        um_per_px: The size of its pixels.
    """
    analysed = coverage > 0
    counts = nuclei.sums[: analysed.shape[0], : analysed.shape[1]].astype(np.float32)
    sigma = max(_DENSITY_SMOOTHING_UM / um_per_px, max(analysed.shape) / 300)
    near_nuclei, near_tissue = (
        cv2.GaussianBlur(image, (0, 0), sigma)[analysed] for image in (counts, coverage.astype(np.float32))
    )
    per_mm2 = near_nuclei / near_tissue / (um_per_px / 1000) ** 2
    top = 500 * max(int(np.ceil(np.quantile(per_mm2[:: len(per_mm2) // 10**5 + 1], 0.995) / 500)), 1)
    codes = np.zeros(analysed.shape, np.uint8)
    codes[analysed] = 1 + 254 * np.minimum(per_mm2 / top, 1)
    ramp = pictures.overlay(np.arange(1, 256)[None], _DENSITY_COLOURS, 1)
    return DensityMap(pictures.overlay(codes, _DENSITY_COLOURS, 1), top, ramp)


def region_labels(regions: Sequence[Annotation], frame_px: Sequence[float]) -> list[tuple[str, float, float]]:
    """The name of each of the largest `regions`, with its level-0 x and y on a slide of shape `frame_px`."""
    largest = sorted(regions, key=lambda region: -region.geometry.area)[:_MAX_LABELS]
    frame, labels = shapely.box(0, 0, frame_px[1], frame_px[0]), []
    shapes = shapely.intersection(
        shapely.simplify([one.geometry for one in largest], frame_px[1] / 500), frame
    )
    for i, region in enumerate(largest):
        # A smaller region inside this one would else get both names.
        own = shapely.difference(shapes[i], shapely.union_all(shapes[i + 1 :]))
        if (name := region.name or region.class_name) and own.area:
            point = own.representative_point()
            labels.append((name, point.x, point.y))
    return labels


def _border(mask: np.ndarray) -> np.ndarray:
    """About two screen pixels wide, whatever the mask's size."""
    zoom = -(-_OUTLINED_PX // max(mask.shape))
    large = mask.repeat(zoom, 0).repeat(zoom, 1).view(np.uint8)
    width = 2 * round(2 * max(large.shape) / _OUTLINED_PX) + 1
    return large - cv2.erode(large, np.ones((width, width), np.uint8), borderValue=0)
