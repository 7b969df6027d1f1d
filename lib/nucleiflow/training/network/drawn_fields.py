"""Draws what the open sets lack, with exact outlines: crowded pale epithelium, and giant or lobed nuclei."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.clutter import EOSIN, TYPICAL_NUCLEUS
from nucleiflow.training.network.targets import STORED_MPP, TrainingField, rgb_of, training_field

SIDE_PX = 448
_ANGLES = np.linspace(0, math.tau, 48, endpoint=False)


class _Look(NamedTuple):
    """What the nuclei of one field share."""

    radius_px: float
    spread: float  # of the radius's logarithm
    aspect: float
    overlap: float  # the most of a nucleus that others may hide
    interior: float  # its haematoxylin, as is the rim's
    rim: float
    rim_px: float


def drawn_field(seed: int) -> TrainingField:
    """The field that follows from `seed`."""
    chance = Chance(seed)
    is_crowded = chance.happens(0.7)
    look = _Look(
        radius_px=(chance.factor(2.6, 5.2) if is_crowded else chance.factor(4, 12)) / STORED_MPP,
        spread=chance.between(0.1, 0.25) if is_crowded else chance.between(0.25, 0.5),
        aspect=chance.factor(1.15, 3.2 if is_crowded else 1.8),
        overlap=chance.between(0.05, 0.3),
        interior=chance.between(0.4, 1.1),
        rim=chance.between(0.15, 0.6),
        rim_px=chance.between(1.5, 3.5),
    )
    layers = chance.noise(181, SIDE_PX)
    tissue = layers > chance.between(-2, -0.3)
    tries = int(
        SIDE_PX**2 / look.radius_px**2 * (chance.factor(0.4, 3) if is_crowded else chance.factor(0.05, 0.6))
    )
    labels, nuclei = _nuclei(look, layers, tissue, tries, chance)
    haematoxylin, eosin = _cytoplasm(look, tissue, chance)
    inside = cv2.GaussianBlur((labels > 0).astype(np.float32), (0, 0), 0.8)
    haematoxylin = haematoxylin * (1 - inside) + nuclei
    density = haematoxylin * TYPICAL_NUCLEUS + eosin * (1 - chance.between(0.3, 1) * inside) * EOSIN
    rgb = cv2.GaussianBlur(cv2.merge(list(rgb_of(density))), (0, 0), chance.between(0.6, 1.5))
    return training_field(rgb, labels, STORED_MPP, np.full(3, 255))


def _cytoplasm(look: _Look, tissue: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """The haematoxylin and the eosin between the nuclei."""
    mottle = sum(chance.between(0.02, 0.13) * chance.noise(grain, SIDE_PX) for grain in (3, 8, 23, 64))
    vacuoles = (3 * (chance.noise(chance.factor(8, 40), SIDE_PX) - chance.between(0.8, 3))).clip(0, 0.85)
    amount = (1 + mottle) * (1 - vacuoles) * cv2.GaussianBlur(tissue.astype(np.float32), (0, 0), 2)
    return amount * look.interior * chance.between(0.3, 1), amount * chance.between(0.05, 0.6)


def _nuclei(
    look: _Look, layers: np.ndarray, tissue: np.ndarray, tries: int, chance: Chance
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and haematoxylin. Nuclei point across the `layers`, as those of a gland do."""
    labels, haematoxylin = np.zeros(tissue.shape, np.int32), np.zeros(tissue.shape, np.float32)
    direction, disorder = np.arctan2(*np.gradient(layers)), chance.factor(0.1, 1)
    chromatin = sum(chance.between(0.03, 0.22) * chance.noise(grain, SIDE_PX) for grain in (3, 5, 11))
    chromatin = np.exp(chromatin) + chance.between(0, 0.8) * (2 * (chance.noise(5, SIDE_PX) - 1.5)).clip(0, 1)
    for x, y in chance.rng.integers(SIDE_PX, size=(tries, 2)):
        if labels[y, x] or not tissue[y, x]:
            continue
        outline = _outline(look, direction[y, x] + chance.rng.normal(0, disorder), chance) + np.array([x, y])
        (left, top), (right, bottom) = (outline.min(0) - 2).clip(0), outline.max(0) + 3
        box = np.s_[top:bottom, left:right]
        mask = cv2.fillPoly(np.zeros(labels[box].shape, np.uint8), [outline - [left, top]], [1])
        free = mask & (labels[box] == 0)
        if (
            free.sum() < (1 - look.overlap) * mask.sum()
            or cv2.connectedComponents(free, connectivity=4)[0] != 2
        ):
            continue
        shown = (
            free if chance.happens(0.5) else mask
        )  # it is pressed against its neighbours, or lies under them
        stain = _stain(shown, look, chance) * chromatin[box]
        haematoxylin[box] += stain * np.where(free, 1, 0.3)
        labels[box][free > 0] = labels.max() + 1
    return labels, haematoxylin


def _outline(look: _Look, direction: float, chance: Chance) -> np.ndarray:
    """int (points, 2), round the origin. Larger nuclei are more lobed."""
    rng = chance.rng
    radius_px = min(look.radius_px * math.exp(rng.normal(0, look.spread)), 26 / STORED_MPP)
    lobing = min(0.04 + 0.003 * radius_px, 0.25) * rng.random()
    orders = np.arange(2, 7)[:, None]
    waves = rng.normal(0, 2.5 * lobing / orders) * np.cos(orders * _ANGLES + rng.uniform(0, math.tau, (5, 1)))
    ring, stretch = radius_px * np.exp(waves.sum(0) + 1j * _ANGLES), look.aspect ** chance.between(0.2, 0.6)
    ring = (ring.real * stretch + 1j * ring.imag / stretch) * np.exp(1j * direction)
    return np.column_stack([ring.real, ring.imag]).round().astype(int)


def _stain(mask: np.ndarray, look: _Look, chance: Chance) -> np.ndarray:
    """One nucleus's haematoxylin: an interior, a rim that fades on one side, and up to two nucleoli."""
    inward_px = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    fading = (0.9 + 0.35 * chance.noise(23, max(mask.shape))[: len(mask), : mask.shape[1]]).clip(min=0)
    rim = look.rim * fading * np.exp(-(((inward_px - 1) / look.rim_px) ** 2))
    stain = (look.interior * chance.factor(0.8, 1.25) + rim).astype(np.float32)
    inner = np.argwhere(inward_px > 0.5 * min(inward_px.max(), 200))
    for y, x in inner[chance.rng.integers(len(inner), size=chance.rng.integers(3))].tolist():
        radius_px = round(min(inward_px.max(), 40) * chance.between(0.08, 0.28))
        cv2.circle(stain, (x, y), radius_px, [look.interior + chance.between(0.2, 0.8)], -1)
    return stain * mask
