"""Shows a training crop as haematoxylin and DAB. Everything works on natural-log optical density."""

import cv2
import numpy as np

from nucleiflow.training.network.augment import blurred, remixed, scanned, standardised, vesicular
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.clutter import CARBON, TYPICAL_NUCLEUS
from nucleiflow.training.network.crops import CROP_PX, Crop

# Counterstains run from purple to a greenish blue, and DAB from chestnut to a dull brown.
COUNTERSTAINS = np.array([[1.1, 1.15, 0.55], [1.2, 0.8, 0.6]], np.float32)[..., None, None]
BROWNS = np.array([[0.5, 1.05, 1.55], [0.75, 1.0, 1.25]], np.float32)[..., None, None]


def immunostained(crop: Crop, chance: Chance) -> np.ndarray:
    """`crop` as uint8 RGB, (h, w, 3). One of H&E is redrawn, and each nucleus gets its own brown."""
    if crop.field.is_immunostained:
        density = crop.density.clip(min=1e-3) ** chance.factor(0.8, 1.5) * chance.factor(0.5, 1.5)
    else:
        density = _redrawn(crop, chance)
    density = remixed(density, 0.05, chance) + chance.between(-0.02, 0.08) + chance.colour(-0.02, 0.02)
    if chance.happens(0.25):  # a camera on a microscope
        density = blurred(blurred(density))
    return scanned(density, crop.jpeg_quality, chance)


def _redrawn(crop: Crop, chance: Chance) -> np.ndarray:
    # Red light is taken up by haematoxylin, and hardly by eosin.
    structure = (standardised(crop, chance) / TYPICAL_NUCLEUS)[:2]
    structure = 0.8 * structure[0] + 0.2 * structure[1]
    if chance.happens(0.4):
        structure = structure * vesicular(crop, np.ones_like(structure, bool), chance)
    inside = blurred(crop.foreground)
    blue = structure ** chance.between(1, 1.6) * (inside + chance.between(0.35, 1) * (1 - inside))
    brown = _stray_brown(crop, structure, chance) * (1 - chance.between(0.75, 1) * inside)
    if not brown.any() or chance.happens(0.5):
        brown += _nuclear_brown(crop, structure, chance)
    counterstain, dab = (low + chance.between(0, 1) * (high - low) for low, high in (COUNTERSTAINS, BROWNS))
    unstained = chance.between(0, 0.15) * np.tanh(3 * structure) * (CARBON + dab) / 2
    return chance.factor(0.16, 1.2) * blue * counterstain + brown * dab + unstained


def _nuclear_brown(crop: Crop, structure: np.ndarray, chance: Chance) -> np.ndarray:
    count = len(crop.centres) + 1
    amounts = chance.factor(0.4, 6) * chance.rng.lognormal(0, chance.between(0.3, 0.9), count)
    amounts = (amounts * (chance.rng.random(count) < chance.between(-0.1, 1))).astype(np.float32)
    grains = np.exp(chance.between(0, 0.45) * chance.noise(chance.factor(2, 6), CROP_PX))
    brown = amounts[crop.nearest] * crop.foreground * structure ** chance.between(0.3, 1.8) * grains
    return cv2.GaussianBlur(brown, (0, 0), chance.between(0.3, 0.8))


def _stray_brown(crop: Crop, structure: np.ndarray, chance: Chance) -> np.ndarray:
    """Now and then, brown in the cytoplasm or the membranes of some cells."""
    if not chance.happens(0.35):
        return np.zeros_like(structure)
    if chance.happens(0.35):  # a thin collar, as a lymphocyte's is
        stained = (chance.rng.random(len(crop.centres) + 1) < chance.between(0.2, 1))[crop.nearest]
        collars = cv2.GaussianBlur(crop.foreground * stained, (0, 0), chance.between(1, 2.5))
        uneven = np.exp(0.35 * chance.noise(6, CROP_PX))
        return chance.factor(0.6, 3) * (3.5 * collars).clip(max=1) * uneven
    rims = cv2.morphologyEx(crop.cytoplasm, cv2.MORPH_BLACKHAT, np.ones((3, 3), np.uint8))
    where = 2.5 * rims if chance.happens(0.4) else crop.cytoplasm * structure
    return chance.factor(0.15, 2.5) * blurred(where) * (chance.noise(32, CROP_PX) + 0.7).clip(0, 1)
