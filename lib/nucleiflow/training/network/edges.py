"""Teaches a network the edges of a specimen, which the open sets lack: inked margins, and skin's surface.

An edge is drawn over part of a crop, in natural-log optical density, (3, h, w). The network is to find
nothing there, and elsewhere to give what it gave before. Bare tears and giant nuclei are drawn too, or it
would take any nucleus beside glass for ink, and coarse chromatin for keratohyalin.
"""

import cv2
import numpy as np
import torch
from torch import Tensor

from nucleiflow.training.network.augment import augmented, blurred
from nucleiflow.training.network.batches import network_input
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.clutter import EOSIN, INKS, TYPICAL_NUCLEUS
from nucleiflow.training.network.crops import CROP_PX, Crop, Crops
from nucleiflow.training.network.optimise import BATCH
from nucleiflow.training.network.rehearsal import Rehearsal, rehearsal_loss

EDGED_SHARE, GIANT_SHARE, INKED_SHARE = 0.36, 0.06, 0.65
INK_SHARES = (0.3, 0.25, 0.35, 0.05, 0.05)
HIDING_INK = 0.35  # a nucleus under a thinner coat still counts
COVERED_SAY, APPEARANCE_WEIGHT = 3.0, 0.5


def edge_loss(rehearsal: Rehearsal, crops: Crops, seed: int) -> Tensor:
    """The loss of the network in `rehearsal` on the batch of `crops` that follows from `seed`."""
    chance = Chance(seed)
    drawn, masks = zip(*(edged(crops.draw(chance), chance) for _ in range(BATCH)), strict=True)
    logits, old_maps, appearance = rehearsal.change_on(network_input([augmented(c, chance) for c in drawn]))
    covered = torch.from_numpy(np.array(masks))[:, None]
    maps = torch.from_numpy(np.array([(crop.foreground, crop.depth) for crop in drawn], np.float32))
    say = torch.where(covered, COVERED_SAY, 1.0)
    return rehearsal_loss(logits, torch.where(covered, maps, old_maps), say) + APPEARANCE_WEIGHT * appearance


def edged(crop: Crop, chance: Chance) -> tuple[Crop, np.ndarray]:
    """`crop` with an edge or a giant nucleus, as `chance` has it; and a mask of what that covers."""
    to_typical = TYPICAL_NUCLEUS / crop.field.nuclear_density[:, None, None]
    density, depth = crop.density * to_typical, np.zeros_like(crop.depth)
    if chance.happens(GIANT_SHARE):
        density, depth = _giant(density, chance)
        covered = depth > 0
    elif chance.happens(EDGED_SHARE):
        density, covered = (_margin if chance.happens(0.55) else _skin)(density, chance)
    else:
        return crop, depth > 0
    return crop._replace(
        density=(density / to_typical).astype(np.float32),
        foreground=np.where(covered, depth > 0, crop.foreground),
        depth=np.where(covered, depth, crop.depth),
        cytoplasm=crop.cytoplasm * ~covered,
    ), covered


def _giant(density: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """Lays a nucleus of 25 to 64 um over the tissue. Gives its depth too."""
    y, x = np.indices((CROP_PX, CROP_PX)) - CROP_PX / 2 - chance.rng.uniform(-20, 20, (2, 1, 1))
    places = (x + 1j * y) * np.exp(1j * chance.between(0, np.pi)) / chance.between(25, 64)
    radii = np.hypot(places.real, places.imag / chance.between(0.55, 1))
    radii += chance.between(0, 0.08) * _noise(chance, 45)
    chromatin = 1 + chance.between(0.05, 0.3) * _noise(chance, chance.factor(2, 6))
    nucleus = chance.between(0.7, 1.4) * chromatin * TYPICAL_NUCLEUS
    inside = blurred((radii < 1).astype(np.float32))
    return _blend(density, nucleus, inside), (1 - radii**2).clip(0, 1).astype(np.float32)


def _margin(density: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """Tears some of the tissue away, and may coat the tear with lumps of ink."""
    shreds = _noise(chance, 23) + chance.between(0.3, 0.8) * _noise(chance, 8)
    beyond_px = _beyond_px(_noise(chance, 90) + chance.factor(0.15, 1) * shreds, chance)
    density = density * (0.5 - beyond_px / 2).clip(0, 1)
    if not chance.happens(INKED_SHARE):
        return density, beyond_px > 2
    spread_px = np.where(beyond_px > 0, chance.factor(1, 4), chance.factor(3, 20))
    coat = np.exp(-np.abs(beyond_px + 2) / spread_px)
    lumps = _noise(chance, chance.factor(6, 16)) + chance.between(0.2, 0.8) * _noise(chance, 3)
    amount = (coat * (1.3 + lumps) - 0.25).clip(0, 2) * chance.factor(0.2, 1.2)
    first, second = (INKS[i] for i in chance.rng.choice(len(INKS), 2, p=INK_SHARES))
    colour = _blend(first, second, chance.between(0, 0.4)) * chance.colour(0.6, 1.2)
    # Cautery darkens the tissue, ink keeps some of the stains off it, and thick ink of any colour is black.
    stained = (1 + chance.between(0, 0.6) * coat) * (1 - chance.between(0, 1) * amount.clip(0, 1))
    ink = amount * colour + chance.between(0, 0.3) * amount**2
    density = density * stained + ink
    return density.clip(max=chance.between(1.7, 3.2)), (beyond_px > 0) | (amount > HIDING_INK)


def _skin(density: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """Replaces some of the tissue with a granular layer, then compact keratin, then loose flakes."""
    beyond_px = _beyond_px(_noise(chance, 181) + 0.15 * _noise(chance, 45), chance)
    granular_px = chance.factor(10, 65)
    granular = _granular_layer(beyond_px, granular_px, chance)
    streaks = _streaks(beyond_px, chance.factor(2, 6), 3, chance)
    keratin = (
        chance.between(0.3, 0.9) * np.exp(chance.between(0, 0.25) * _noise(chance, 16)) * TYPICAL_NUCLEUS
    )
    keratin = (keratin + chance.between(0.1, 1.1) * EOSIN) * np.exp(chance.between(0.08, 0.3) * streaks)
    flakes = _streaks(beyond_px, chance.factor(3, 11), chance.factor(2, 9), chance) + chance.between(
        -0.7, 0.4
    )
    loose = keratin * (chance.between(1, 3) * flakes).clip(0, 1)
    beyond_px = beyond_px + 2 * _noise(chance, 16)
    for start_px, layer in (0, granular), (granular_px, keratin), (granular_px + chance.factor(4, 40), loose):
        density = _blend(density, layer, ((beyond_px - start_px) / 5 + 0.5).clip(0, 1))
    covered = beyond_px > 0
    return _blend(density, blurred(density), covered * chance.between(0, 1)), covered


def _granular_layer(beyond_px: np.ndarray, width_px: float, chance: Chance) -> np.ndarray:
    """Purple cytoplasm, whose grains of keratohyalin crowd into flat or round cells towards the surface."""
    cytoplasm = chance.between(0.2, 0.55) * TYPICAL_NUCLEUS + chance.between(0.1, 0.5) * EOSIN
    cytoplasm = cytoplasm * (1 + 0.05 * _noise(chance, 3) + 0.06 * _streaks(beyond_px, 6, 2, chance))
    flatness = chance.between(0, 1)
    cells = flatness**0.5 * _streaks(beyond_px, chance.factor(4, 11), 2, chance)
    cells += (1 - flatness) ** 0.5 * _noise(chance, chance.factor(8, 23))
    crowding = (chance.between(0.3, 0.8) + chance.between(0.25, 0.7) * cells).clip(0, 1.1)
    crowding *= (1.6 * (beyond_px + 6) / width_px).clip(0, 1)
    grains = _noise(chance, chance.factor(1.5, 3.2)) + chance.between(1, 2.5) * crowding - 1.2
    grains = grains.clip(0, 1.5) * (3 * crowding).clip(0, 1)
    haematoxylin = chance.between(0.06, 0.45) * grains + chance.between(0.1, 0.55) * crowding
    return cytoplasm + haematoxylin * TYPICAL_NUCLEUS * chance.colour(0.9, 1.1)


def _streaks(beyond_px: np.ndarray, grain_px: float, waves_px: float, chance: Chance) -> np.ndarray:
    """Noise of unit spread that is drawn out along the edge."""
    along, across = grain_px * _noise(chance, 45), beyond_px + waves_px * _noise(chance, 32)
    return cv2.remap(_noise(chance, grain_px), along, across, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _beyond_px(heights: np.ndarray, chance: Chance) -> np.ndarray:
    """The signed distance from a contour of `heights` that about halves the crop."""
    is_beyond = heights > np.quantile(heights, chance.between(0.3, 0.65))
    outward, inward = (
        cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (is_beyond, ~is_beyond)
    )
    return outward - inward


def _noise(chance: Chance, grain_px: float) -> np.ndarray:
    return chance.noise(grain_px, CROP_PX)


def _blend(first: np.ndarray, second: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return first + share * (second - first)
