"""A labelled field with the maps that the network is to give for it."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import relabel_sequential

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.segmentation.members.network_input import flattened

# Fields are kept finer than the analysis grid, so that turned and enlarged crops stay sharp.
STORED_MPP = ANALYSIS_MPP / 2
TYPES = ("epithelial", "lymphocyte", "stromal")
PLAIN_SAY, CONTACT_SAY = 100, 250  # a pixel's weight in the loss
CYTOPLASM_UM = 9.0


@dataclass(frozen=True)
class TrainingField:
    """A labelled field at STORED_MPP, ready to be cropped."""

    rgb: np.ndarray  # uint8 (h, w, 3)
    maps: np.ndarray  # uint8 (h, w, 4): foreground, depth, say, and the cytoplasm round each nucleus
    nearest: np.ndarray  # uint16 (h, w): each pixel's nearest nucleus, from 1
    centres: np.ndarray  # (nuclei, 2): x and y, with the first pixel's centre at 0
    types: np.ndarray  # bool (nuclei, TYPES): those that each may be
    glass: np.ndarray  # (3,), the colour at which optical density is zero
    nuclear_density: np.ndarray  # (3,): the mean natural-log optical density inside its nuclei
    is_immunostained: bool = False


def depth_map(labels: np.ndarray) -> np.ndarray:
    """0 on each outline in `labels` and 1 at each centre. Its top is flat, so that lobes make one hill."""
    share = np.zeros(labels.shape, np.float32)
    # Mirrored, so that the image's edge is not taken for an outline.
    padded = np.pad(labels, 1, mode="edge")
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            inside = padded[box[0].start : box[0].stop + 2, box[1].start : box[1].stop + 2] == label
            distance = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
            share[box] += distance / distance.max()
    return flattened(share)


def stored(image: np.ndarray, mpp: float, interpolation: int | None = None) -> np.ndarray:
    """`image`, whose pixels are `mpp` wide, at STORED_MPP. By default the `interpolation` suits pictures."""
    size = [round(side * mpp / STORED_MPP) for side in image.shape[1::-1]]
    smooth = cv2.INTER_LANCZOS4 if mpp > STORED_MPP else cv2.INTER_AREA
    return cv2.resize(image, size, interpolation=smooth if interpolation is None else interpolation)


def training_field(
    rgb: np.ndarray, labels: np.ndarray, mpp: float, glass: np.ndarray, known: np.ndarray | None = None
) -> TrainingField:
    """Resamples a labelled field, and adds the network's targets. Its nuclei may be of any type.

    Args:
        rgb: uint8 (h, w, 3).
        labels: (h, w), with 0 for background. Nuclei keep the order of their ids.
        mpp: Micrometres per pixel of both.
        glass: (3,), the colour at which optical density is zero.
        known: bool (h, w), where the labels hold. By default, everywhere.
    """
    labels = relabel_sequential(labels.astype(np.int32))[0]
    known = np.ones(labels.shape, bool) if known is None else known
    ids = labels[labels > 0]
    sums = [np.bincount(ids, along)[1:] for along in np.nonzero(labels)[::-1]]
    centres = (np.transpose(sums) / np.bincount(ids)[1:, None] + 0.5) * mpp / STORED_MPP - 0.5
    nearest, distance_um = _nearest(labels, mpp)
    border = cv2.morphologyEx(nearest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    planes = [
        255 * (labels > 0),
        255 * depth_map(labels),
        np.where(border & (distance_um < 0.75), CONTACT_SAY, PLAIN_SAY) * known,
        255 * ((CYTOPLASM_UM - distance_um) / 2).clip(0, 1) * ~border,
    ]
    maps = stored(np.dstack(planes).round().astype(np.uint8), mpp, cv2.INTER_LINEAR)
    # A field without nuclei is scaled as if it had some, twice as dense as its mean.
    nuclear = (
        density_of(rgb[labels > 0], glass).mean(0) if len(ids) else 2 * density_of(rgb, glass).mean((0, 1))
    )
    nuclear = nuclear.clip(min=0.12) * max(1, 0.35 / max(float(nuclear.mean()), 0.12))
    nearest = stored(nearest, mpp, cv2.INTER_NEAREST_EXACT)
    types = np.ones((len(centres), len(TYPES)), bool)
    return TrainingField(stored(rgb, mpp), maps, nearest, centres, types, glass, nuclear)


def glass_of(images: Iterable[np.ndarray]) -> np.ndarray:
    """The colour of glass in a set of RGB `images`. Many show none, so it is taken from the brightest."""
    return np.percentile(
        [np.percentile(rgb[::4, ::4].reshape(-1, 3), 99, axis=0) for rgb in images], 90, axis=0
    )


def density_of(rgb: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """The natural-log optical density of `rgb`, (..., 3), against `glass`, softened near black."""
    return np.log((glass.astype(np.float32) + 4) / (rgb + np.float32(4)))


def rgb_of(density: np.ndarray) -> np.ndarray:
    """The inverse of `density_of` on white glass, as uint8."""
    return (259 * np.exp(-density) - 3.5).clip(0, 255).astype(np.uint8)


def _nearest(labels: np.ndarray, mpp: float) -> tuple[np.ndarray, np.ndarray]:
    distance_px, indices = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    return labels[tuple(indices)].astype(np.uint16), distance_px * mpp
