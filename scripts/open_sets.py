"""The open data sets that the shipped network is fitted to, as training fields."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from skimage.color import hdx_from_rgb
from skimage.measure import regionprops_table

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
    rows = list(pd.read_csv(folder / "index.csv").itertuples())
    images = [_rgb(folder / row.image) for row in rows]
    glass, fields = glass_of(images), []
    for row, rgb in zip(rows, images, strict=True):
        labels = np.array(Image.open(folder / row.labels))
        fields.append(_typed_by_organ(training_field(rgb, labels, mpp, glass), labels, row.image))
    return fields


def marked_set(folder: Path, split: str = "train") -> Iterator[MarkedField]:
    """The fields of `folder` that have points, in that `split` if it has splits."""
    index, marks = pd.read_csv(folder / "index.csv"), pd.read_csv(folder / "points.csv")
    rows = list((index[index.split == split] if "split" in index else index).itertuples())
    images = [_rgb(folder / row.image) for row in rows]
    glass = glass_of(images)
    for row, rgb in zip(rows, images, strict=True):
        own, rgb = marks[marks.image == row.image], stored(rgb, row.mpp)
        points = (own[["x_px", "y_px"]].to_numpy() * row.mpp / STORED_MPP).astype(int)
        points, first = np.unique(points.clip(0, np.array(rgb.shape[1::-1]) - 1), axis=0, return_index=True)
        types = np.array(
            [[name in MEANINGS.get(given, TYPES) for name in TYPES] for given in own.type.iloc[first]]
        )
        is_padded = (rgb.max(2) < 4).mean() > 0.02
        if len(points) and not is_padded:
            yield MarkedField(rgb, glass, points, types)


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


def _rgb(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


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
