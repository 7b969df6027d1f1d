"""Draws into a crop what is not a nucleus, and which the open sets lack.

Each function changes natural-log optical density, (3, h, w), where `outside` of the nuclei allows it.
"""

import cv2
import numpy as np

from nucleiflow.training.network.chance import Chance


def _colour(red: float, green: float, blue: float) -> np.ndarray:
    return np.array([red, green, blue], np.float32)[:, None, None]


TYPICAL_NUCLEUS = _colour(1.05, 1.35, 0.75)
EOSIN = _colour(0.2, 0.9, 0.42)
RED_CELL = _colour(0.2, 1.5, 1.15)
MELANIN, CARBON = _colour(0.55, 0.8, 1.05), _colour(1, 1, 1)
# Black, blue, green, yellow and red.
INKS = CARBON, _colour(1.5, 0.6, 0.1), _colour(1.3, 0.45, 0.8), _colour(0.1, 0.3, 1.3), _colour(0.1, 1, 1)


def cluttered(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    """`density` with things that take the stains, as `chance` has it."""
    for draw, how_often in (_fibres, 0.15), (_clefts, 0.18), (_red_cells, 0.12), (_keratin, 0.08):
        if chance.happens(how_often):
            density = draw(density, outside, chance)
    return density


def pigmented(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    """`density` with pigment or ink, as `chance` has it. Their colours do not follow the stains'."""
    for draw, how_often in (_pigment, 0.16), (_ink, 0.07):
        if chance.happens(how_often):
            density = draw(density, outside, chance)
    return density


def _ridges(chance: Chance, side: int) -> np.ndarray:
    waves = chance.noise(11, side) + 0.3 * chance.noise(5, side)
    return (1 - np.abs(waves) * chance.between(1.5, 4)).clip(min=0)


def _fibres(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    return density + chance.between(0.3, 1.3) * _ridges(chance, len(outside)) * outside * EOSIN


def _clefts(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    side = len(outside)
    holes = (3 * (chance.noise(11, side) + 0.5 * chance.noise(5, side))).clip(0, 1)
    return density * (
        1 - chance.between(0.5, 1) * outside * (holes if chance.happens(0.6) else _ridges(chance, side))
    )


def _red_cells(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    cells = (4 * (chance.noise(8, len(outside)) - 1.1)).clip(0, 1) * outside
    return density + cells * (RED_CELL * chance.colour(0.7, 1.3) - density)


def _granules(chance: Chance, side: int) -> np.ndarray:
    """Clumps of grains, each clump about as large as a nucleus or a cell."""
    fine, rng = np.zeros((2 * side, 2 * side), np.float32), chance.rng
    spread, radius, count = chance.factor(3, 14), chance.between(2, 5), int(chance.between(8, 45))
    for centre in rng.uniform(0, 2 * side, (rng.integers(6, 24), 2)):
        for place, (size, shade) in zip(
            rng.normal(centre, spread, (count, 2)), rng.random((count, 2)), strict=True
        ):
            cv2.circle(fine, place.astype(int).tolist(), round(radius * (0.5 + size)), 0.5 + shade / 2, -1)
    return cv2.pyrDown(fine)


def _pigment(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    colour = [CARBON, CARBON, CARBON, MELANIN, *INKS[:3]][chance.rng.integers(7)] * chance.colour(0.9, 1.1)
    return density + chance.factor(1.2, 5) * _granules(chance, len(outside)) * outside * colour


def _ink(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    side = len(outside)
    band = 1.2 - np.abs(chance.noise(90, side)) * chance.between(1, 6)
    lumps = 0.6 * chance.noise(chance.between(6, 16), side) + 0.3 * chance.noise(3, side)
    amount = ((band + lumps - chance.between(0.3, 1)) * chance.between(1, 3)).clip(0, 1.3)
    colour = INKS[chance.rng.choice(len(INKS), p=[0.35, 0.25, 0.2, 0.1, 0.1])] * chance.colour(0.85, 1.15)
    return density + chance.factor(0.8, 3) * amount * outside * colour


def _keratin(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    """Keratohyalin's grains, or the long flakes of the horny layer. Both take haematoxylin."""
    side = len(outside)
    patches = (chance.noise(32, side) + 0.5).clip(0, 1)
    if chance.happens(0.5):
        amount = (3 * (chance.noise(chance.between(1.5, 3), side) + 0.5 * chance.noise(11, side) - 1.2)).clip(
            0, 1
        )
    else:
        waves = np.abs(np.sin(chance.between(2, 5) * chance.noise(64, side) + 0.25 * chance.noise(8, side)))
        amount = (1.3 - waves * chance.between(1.5, 4)).clip(0, 1)
    return density + chance.between(0.6, 1.6) * amount * patches * outside * TYPICAL_NUCLEUS * chance.colour(
        0.85, 1.15
    )
