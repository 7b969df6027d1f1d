"""Makes the nuclei that a network misses out of those that it finds: thin ones, and pale ones beside dark.

Colours are natural-log optical density, (3, h, w).
"""

import math

import cv2
import numpy as np

from nucleiflow.training.network.augment import blurred, changed, plain, scanned
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.clutter import TYPICAL_NUCLEUS, pigmented
from nucleiflow.training.network.crops import CROP_PX, Crop, Crops, cut, placed, rotation
from nucleiflow.training.network.edges import edged
from nucleiflow.training.network.targets import TYPES

SQUASHED_SHARE, SQUASHES, SQUASHED_ZOOMS = 0.25, (1.25, 1.8), (0.65, 1.1)
EDGED_SHARE, PLAIN_SHARE = 0.3, 0.6


class HardCrops(Crops):
    """Some are squashed, which makes spindle cells and columnar epithelium. Some have a specimen's edge."""

    def draw(self, chance: Chance) -> Crop:
        """One crop, of a field and at a place that `chance` picks."""
        crop = self._squashed(chance) if chance.happens(SQUASHED_SHARE) else super().draw(chance)
        return _with_edge(crop, chance) if chance.happens(EDGED_SHARE) else crop

    def _squashed(self, chance: Chance) -> Crop:
        field, zoom, squash = self.pick(chance), chance.factor(*SQUASHED_ZOOMS), chance.factor(*SQUASHES)
        before, after = (rotation(chance.between(0, math.tau)) for _ in range(2))
        linear = zoom * after @ np.diag([chance.rng.choice([-1, 1]) * squash, 1 / squash]) @ before
        return _untyped(cut(field, placed(field, linear, zoom, chance), zoom))


def _with_edge(crop: Crop, chance: Chance) -> Crop:
    crop, covered = edged(crop, chance)
    if not covered.any():
        return crop
    return _untyped(crop)._replace(
        foreground=crop.foreground.astype(np.float32),
        say=np.where(covered, np.float32(1 if crop.foreground[covered].any() else 1.5), crop.say),
        nearest=np.where(covered, 1, crop.nearest),
    )


def _untyped(crop: Crop) -> Crop:
    """Types are learnt only from the centres that lie inside a crop."""
    return crop._replace(centres=np.full_like(crop.centres, np.inf))


def with_pale_nuclei(crop: Crop, chance: Chance) -> np.ndarray:
    """As `augmented`, but more of the crops are plain, and those may have faded nuclei or blood."""
    outside = 1 - blurred(crop.foreground)
    if chance.happens(PLAIN_SHARE):
        density = plain(crop, chance)
        if chance.happens(0.4):
            density = faded(crop, density, chance)
        if chance.happens(0.4):
            mean = density.mean((1, 2), keepdims=True)
            density = (mean * chance.between(0.8, 1) + (density - mean) * chance.between(1, 1.5)).clip(0)
        if chance.happens(0.08):
            density = _bloodied(density, outside, chance)
    else:
        density = changed(crop, outside, chance)
    density = pigmented(density, outside, chance) if chance.happens(0.5) else density
    return scanned(density, crop.jpeg_quality, chance)


def faded(crop: Crop, density: np.ndarray, chance: Chance) -> np.ndarray:
    """`density` with some nuclei of `crop` hardly darker than their surroundings. Their texture stays."""
    nuclear = blurred(crop.foreground)
    inner, outer = (_local_mean(density, say, crop.zoom) for say in (nuclear, (1 - nuclear).clip(1e-3)))
    may_fade = np.r_[False, (crop.field.types != np.equal(TYPES, "lymphocyte")).any(1)]
    is_chosen = may_fade & (chance.rng.random(len(may_fade)) < chance.between(0.3, 0.9))
    fading = (is_chosen * chance.rng.uniform(0.35, 0.95, len(may_fade))).take(crop.nearest, mode="clip")
    within_rim = blurred((3 * crop.depth + chance.between(-0.5, 0.6)).clip(0, 1) * crop.foreground)
    detail = chance.between(0, 1) * nuclear * (density - blurred(density))
    return (density + fading.astype(np.float32) * (detail - within_rim * (inner - outer).clip(0))).clip(0)


def _local_mean(density: np.ndarray, say: np.ndarray, zoom: float) -> np.ndarray:
    """Over about a nucleus's radius, with each pixel counting by its `say`."""

    def spread(plane: np.ndarray) -> np.ndarray:
        small = cv2.resize(plane.astype(np.float32), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return cv2.resize(cv2.GaussianBlur(small, (0, 0), 1.2 * zoom), (CROP_PX, CROP_PX))

    return np.array([spread(plane * say) for plane in density]) / (spread(say) + 1e-3)


def _bloodied(density: np.ndarray, outside: np.ndarray, chance: Chance) -> np.ndarray:
    """Heaps of red cells, whose dark rims and pale middles look like a vesicular nucleus's."""
    rng, side = chance.rng, 2 * CROP_PX
    heaps = cv2.resize(chance.noise(50, CROP_PX), (side, side)) - chance.between(-0.3, 1)
    cover, amount = ((heaps > 0.3) & chance.happens(0.6)).astype(np.float32), np.zeros_like(heaps)
    radius_px, rim, middle = chance.between(8, 13), chance.between(1, 2), chance.between(0.2, 1)
    rim_px = int(chance.between(2, 4))
    for x, y in rng.integers(side, size=(int(chance.factor(60, 700)), 2)).tolist():
        if heaps[y, x] > 0:
            axes = 2 * radius_px * np.array([rng.uniform(0.85, 1.15), rng.uniform(0.35, 1)])
            turn, shade = rng.uniform(0, 180), rng.uniform(0.7, 1.2)
            cv2.ellipse(cover, ((x, y), tuple(axes + 4), turn), [1], -1)
            for size, tone, width_px in (1, 1, -1), (0.5, rng.uniform(middle, 1), -1), (1, rim, rim_px):
                cv2.ellipse(amount, ((x, y), tuple(size * axes), turn), [shade * tone], width_px)
    red = rng.uniform([0.15, 0.9, 0.6], [0.45, 1.5, 1.1]).astype(np.float32)[:, None, None]
    red *= chance.factor(0.7, 1.3)
    rim_colour, shown = (red + TYPICAL_NUCLEUS * chance.between(0.2, 1)) / 2, cv2.pyrDown(amount)
    blood = shown.clip(max=1) * red + (shown - 1).clip(min=0) * rim_colour
    return density + cv2.pyrDown(cover) * outside * (blood - density)
