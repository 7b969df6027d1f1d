"""Makes a training crop look like other tissue, on another laboratory's slide.

Everything works on natural-log optical density, (3, h, w).
"""

import cv2
import imagecodecs
import numpy as np

from nucleiflow.segmentation.preparation import smoothed_colour
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.clutter import EOSIN, TYPICAL_NUCLEUS, cluttered, pigmented
from nucleiflow.training.network.crops import CROP_PX, Crop
from nucleiflow.training.network.targets import TYPES, rgb_of

PLAIN_SHARE = 0.45  # so small a network loses detail if it only ever sees tissue that was much changed
DIM_GLASS = 215  # a camera's fields, which need more contrast to look like a scanner's


def augmented(crop: Crop, chance: Chance) -> np.ndarray:
    """`crop` as uint8 RGB, (h, w, 3), changed as `chance` has it."""
    outside = 1 - blurred(crop.foreground)
    density = plain(crop, chance) if chance.happens(PLAIN_SHARE) else changed(crop, outside, chance)
    return scanned(pigmented(density, outside, chance), crop.jpeg_quality, chance)


def plain(crop: Crop, chance: Chance) -> np.ndarray:
    """The density of `crop` at about the usual strength, and otherwise hardly changed."""
    density = crop.density * (TYPICAL_NUCLEUS.mean() / crop.field.nuclear_density.mean())
    density = standardised(crop, chance) if crop.field.glass.mean() < DIM_GLASS else density
    density = remixed(density, 0.04, chance) * chance.factor(0.65, 1.25)
    return density + chance.between(0, 0.8) * (density - blurred(density))


def changed(crop: Crop, outside: np.ndarray, chance: Chance) -> np.ndarray:
    """The density of `crop` with other nuclei and stains, and other things `outside` of the nuclei."""
    density = standardised(crop, chance)
    may_be_epithelial = np.r_[False, crop.field.types[:, TYPES.index("epithelial")]][crop.nearest]
    if chance.happens(0.4 if crop.zoom < 1.5 else 0.7):
        density = density * vesicular(crop, may_be_epithelial, chance)
    if chance.happens(0.35):
        cytoplasm = blurred(crop.cytoplasm * may_be_epithelial) * outside
        density = (_cleared if chance.happens(0.55) else _basophilic)(density, cytoplasm, chance)
    if chance.happens(0.35):
        density = density + chance.between(0, 0.8) * (2 * density.mean(0)).clip(max=1) * EOSIN
    return _restained(cluttered(density, outside, chance), chance)


def blurred(image: np.ndarray) -> np.ndarray:
    """Each plane of `image`, (..., h, w), under a 3 by 3 Gaussian."""
    return (
        np.array([blurred(plane) for plane in image])
        if image.ndim > 2
        else cv2.GaussianBlur(image, (3, 3), 0)
    )


def standardised(crop: Crop, chance: Chance) -> np.ndarray:
    """The density of `crop`, most of the way to a typical nuclear colour, with more contrast and detail."""
    gain = TYPICAL_NUCLEUS / crop.field.nuclear_density[:, None, None]
    density = crop.density * gain ** min(chance.between(0.3, 1.3), 1)
    mean = density.mean((1, 2), keepdims=True)
    density = mean + (density - mean) * chance.between(0.7, 1.5)
    if chance.happens(0.6):
        density += chance.between(0, 1.8) * (density - blurred(density))
    return density.clip(min=0)


def vesicular(crop: Crop, allowed: np.ndarray, chance: Chance) -> np.ndarray:
    """A factor that clears some nuclei of `crop`, where `allowed`, leaving a rim, specks and nucleoli."""
    grain = crop.zoom**0.5
    chosen = (2 * chance.noise(20 * crop.zoom, CROP_PX) + chance.between(0, 2)).clip(0, 1) * allowed
    inside = (2.8 * grain * crop.depth - chance.between(0.5, 1.4)).clip(0, 1)
    between_specks = (chance.between(0.8, 1.5) - chance.noise(2 * grain, CROP_PX)).clip(0, 1)
    nucleoli = (3 * (chance.noise(4 * grain, CROP_PX) + crop.depth - 2.2)).clip(0, 1)
    cleared = chance.between(0.25, 0.85) * inside * between_specks
    rim = chance.between(-0.15, 0.25) * crop.foreground * (1 - inside)
    return 1 + chosen * (rim - cleared + nucleoli * (0.4 * inside + cleared))


def _cleared(density: np.ndarray, cytoplasm: np.ndarray, chance: Chance) -> np.ndarray:
    """Clear cells: only their membranes, and wisps, are left."""
    wisps = (0.5 * chance.noise(chance.between(3, 8), CROP_PX) - chance.between(0, 0.6)).clip(0, 1)
    return density * (1 - chance.between(0.5, 0.95) * cytoplasm * (1 - wisps))


def _basophilic(density: np.ndarray, cytoplasm: np.ndarray, chance: Chance) -> np.ndarray:
    """Cytoplasm that takes nearly as much haematoxylin as the nuclei do."""
    mottled = 1 + chance.between(0, 0.2) * chance.noise(chance.between(2, 6), CROP_PX)
    return density + chance.between(0.2, 0.65) * cytoplasm * (TYPICAL_NUCLEUS * mottled - density)


def remixed(density: np.ndarray, spread: float, chance: Chance) -> np.ndarray:
    """`density` with its channels mixed at random, by about `spread`."""
    return np.tensordot(
        (np.eye(3) + spread * chance.rng.standard_normal((3, 3))).astype(np.float32), density, 1
    )


def _restained(density: np.ndarray, chance: Chance) -> np.ndarray:
    """`density` with other saturation, hue, strength and glass."""
    grey = TYPICAL_NUCLEUS / TYPICAL_NUCLEUS.mean() * density.mean(0)
    density = grey + (density - grey) * chance.between(0.35, 1.5)
    density = remixed(density, 0.08, chance).clip(min=1e-3)
    density = density ** chance.factor(0.78, 1.35) * chance.factor(0.55, 1.55)
    return density + (chance.between(-0.03, 0.1) + chance.colour(-0.02, 0.02))


def scanned(density: np.ndarray, jpeg_quality: int | None, chance: Chance) -> np.ndarray:
    """`density` as uint8 RGB, (h, w, 3), with a scanner's blur and noise, at any `jpeg_quality`."""
    if chance.happens(0.2):
        density = density + chance.between(0.3, 1) * (blurred(density) - density)
    rgb = cv2.merge(list(rgb_of(density + chance.between(0, 0.03) * chance.noise(1, CROP_PX))))
    if jpeg_quality:
        top, left = chance.rng.integers(16, size=2).tolist()  # the file's blocks may lie anywhere
        padded = cv2.copyMakeBorder(rgb, top, 0, left, 0, cv2.BORDER_REFLECT)
        rgb = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(padded, level=jpeg_quality))[top:, left:]
        return smoothed_colour(rgb) if chance.happens(0.8) else rgb
    return smoothed_colour(rgb) if chance.happens(0.15) else rgb
