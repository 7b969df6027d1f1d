"""The open data sets that the shipped network is fitted to, as training fields."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from skimage.color import hdx_from_rgb
from skimage.measure import regionprops_table

from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.evaluation.labelled_set import VALIDATION_SPLITS, read_set
from nucleiflow.training.network.clutter import EOSIN, TYPICAL_NUCLEUS
from nucleiflow.training.network.targets import (
    STORED_MPP,
    TYPES,
    TrainingField,
    density_of,
    glass_of,
    rgb_of,
    stored,
    training_field,
)

# NuInsSeg has no types, but in these organs most nuclei of the fitting shape are of one.
EPITHELIAL_ORGANS = ("liver", "kidney", "pancreas", "salivory", "oesophagus")
LYMPHOID_ORGANS = ("spleen", "thymus", "tonsile")
STROMAL_ORGANS = ("muscle", "heart", "umbilical", "peritoneum", "subscapula")
# The types that each name in a points.csv allows. EndoNuke's stroma is left open: it looks like epithelium.
MEANINGS = {name: (name,) for name in TYPES} | {"epithelium": TYPES[:1]}


class MarkedField(NamedTuple):
    """The arguments of `point_outlines.outlined`, after the network."""

    rgb: np.ndarray
    glass: np.ndarray
    points: np.ndarray
    types: np.ndarray


def outlined_set(folder: Path, mpp: float) -> list[TrainingField]:
    """The fields of `folder`. `mpp` is the pixel size at which nuclei look ordinary."""
    listed = read_set(folder, mpp).fields
    images, outlines = zip(*(field.read() for field in listed), strict=True)
    glass = glass_of(images)
    return [
        _typed_by_organ(training_field(rgb, labels, mpp, glass), labels, field.image.name)
        for field, rgb, labels in zip(listed, images, outlines, strict=True)
    ]


def marked_set(folder: Path, other_splits: Collection[str] = VALIDATION_SPLITS) -> Iterator[MarkedField]:
    """The fields of `folder` that have points, and are of none of the `other_splits`."""
    listed, marks, _ = read_set(folder, other_splits=other_splits)
    images = [field.read_image() for field in listed]
    glass = glass_of(images)
    for field, image in zip(listed, images, strict=True):
        own, rgb = marks[field.image], stored(image, field.mpp)
        points = (own.places_px(image.shape) * field.mpp / STORED_MPP).astype(int)
        points, first = np.unique(points.clip(0, np.array(rgb.shape[1::-1]) - 1), axis=0, return_index=True)
        types = np.array([[name in MEANINGS.get(given, TYPES) for name in TYPES] for given in own.types])[
            first
        ]
        is_padded = (rgb.max(2) < 4).mean() > 0.02
        if len(points) and not is_padded:
            yield MarkedField(rgb, glass, points, types)


def unlabelled_set(images: Sequence[Path], mpp: float) -> list[TrainingField]:
    """`images` as fields without labels, which only a rehearsal can use."""
    pixels = [LabelledField(image, None, mpp).read_image() for image in images]
    glass = glass_of(pixels)
    return [training_field(rgb, np.zeros(rgb.shape[:2]), mpp, glass) for rgb in pixels]


def as_h_and_e(field: MarkedField) -> MarkedField:
    """An H-DAB `field` with its brown turned into haematoxylin, and eosin wherever there is tissue."""
    density = density_of(field.rgb, field.glass).clip(min=0)
    blue, brown = (density @ hdx_from_rgb[:, :2]).clip(min=0).transpose(2, 0, 1)
    nuclear = np.log1p(1.5 * blue + 0.6 * brown)
    nuclear /= np.median(nuclear[field.points[:, 1], field.points[:, 0]])
    tissue = np.tanh(6 * cv2.GaussianBlur(density.mean(2), (0, 0), 1))
    density = (
        nuclear[..., None] * TYPICAL_NUCLEUS.ravel()
        + 0.4 * (tissue * (1 - nuclear / 2))[..., None] * EOSIN.ravel()
    )
    return field._replace(rgb=rgb_of(density), glass=np.full(3, 255))


def _typed_by_organ(field: TrainingField, labels: np.ndarray, name: str) -> TrainingField:
    if not len(field.centres) or not any(
        o in name for o in EPITHELIAL_ORGANS + LYMPHOID_ORGANS + STROMAL_ORGANS
    ):
        return field
    shapes = regionprops_table(labels, properties=("area", "eccentricity"))
    is_round, size = shapes["eccentricity"] < 0.78, shapes["area"] / np.median(shapes["area"])
    rules = (
        (EPITHELIAL_ORGANS, is_round & (size >= 0.9)),
        (LYMPHOID_ORGANS, is_round & (size > 0.6) & (size < 1.3)),
        (STROMAL_ORGANS, shapes["eccentricity"] > 0.8),
    )
    types = field.types.copy()
    for only, (organs, fits) in zip(np.eye(len(TYPES), dtype=bool), rules, strict=True):
        if any(organ in name for organ in organs):
            types[fits] = only
    return replace(field, types=types)
