"""Training crops: labelled fields turned, scaled and cut at random, with the network's targets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.targets import PLAIN_SAY, TrainingField, density_of

CROP_PX = 160
MAX_ZOOM, MAX_TYPED_ZOOM = 1.4, 1.22  # size tells types apart
MAX_STRETCH, MAX_ENLARGED_STRETCH = 1.22, 1.4
COMPRESSED_SHARE, QUALITIES = 0.33, (22, 85)
CENTRE_EMPHASIS, CONTACT_EMPHASIS = 2.0, 0.7
# Few labelled nuclei are large, and few crowded ones are small, so some crops are zoomed until they are.
ODD_ZOOMS, ODD_SHARES = ((1.4, 3.0), (0.62, 0.82)), (0.15, 0.15)
_FULL_SCALES = np.array([255, 255, PLAIN_SAY, 255], np.float32)[:, None, None]


class Crop(NamedTuple):
    """CROP_PX by CROP_PX pixels of the analysis grid. Maps are float32, and mean what the field's do."""

    density: np.ndarray  # (3, h, w): natural-log optical density
    foreground: np.ndarray
    depth: np.ndarray
    say: np.ndarray
    cytoplasm: np.ndarray
    nearest: np.ndarray
    centres: np.ndarray  # (nuclei, 2), for all of the field's: x and y, from -1 to 1 within the crop
    field: TrainingField
    zoom: float
    jpeg_quality: int | None  # at which it is to be compressed


class Crops:
    """Draws crops, favouring fields with many nuclei.

    Args:
        sets: The fields of each data set.
        shares: Each set's share of the crops, in any unit.
    """

    def __init__(self, sets: Sequence[Sequence[TrainingField]], shares: Sequence[float]) -> None:
        self.fields = [one for fields in sets for one in fields]
        counts = [np.sqrt([len(one.centres) + 3 for one in fields]) for fields in sets]
        chances = np.concatenate([share * c / c.sum() for share, c in zip(shares, counts, strict=True)])
        self.chances = chances / chances.sum()

    def pick(self, chance: Chance) -> TrainingField:
        """One of the fields, by `chance`."""
        return self.fields[chance.rng.choice(len(self.fields), p=self.chances)]

    def draw(self, chance: Chance) -> Crop:
        """One crop, of a field and at a place that `chance` picks."""
        field = self.pick(chance)
        most = MAX_ZOOM if field.types.all() else MAX_TYPED_ZOOM
        kind = chance.rng.choice(3, p=[*ODD_SHARES, 1 - sum(ODD_SHARES)])
        zoom = chance.factor(*[*ODD_ZOOMS, (1 / most, most)][kind])
        crop = cut(field, placed(field, _distortion(zoom, chance), zoom, chance), zoom)
        return _to_be_compressed(crop, chance) if chance.happens(COMPRESSED_SHARE) else crop


def _to_be_compressed(crop: Crop, chance: Chance) -> Crop:
    """Compression hides faint nuclei and contacts. These get more say, so that the count does not fall."""
    quality = int(chance.factor(*QUALITIES))
    hidden = (1 - quality / 100) * (CENTRE_EMPHASIS * crop.depth**2 + CONTACT_EMPHASIS * (crop.say > 1.5))
    return crop._replace(say=crop.say * (1 + hidden.astype(np.float32)), jpeg_quality=quality)


def rotation(radians: float) -> np.ndarray:
    """The (2, 2) matrix that turns by `radians`."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])


def _distortion(zoom: float, chance: Chance) -> np.ndarray:
    most = MAX_STRETCH if zoom <= MAX_ZOOM else MAX_ENLARGED_STRETCH
    turn, stretch = chance.between(0, math.tau), chance.factor(1 / most, most)
    return zoom * np.diag([chance.rng.choice([-1, 1]) * stretch, 1 / stretch]) @ rotation(turn)


def placed(field: TrainingField, linear: np.ndarray, zoom: float, chance: Chance) -> np.ndarray:
    """The affine map, (2, 3), from `field` to a crop at its own resolution. `linear` enlarges by `zoom`."""
    size = np.array(field.rgb.shape[1::-1])
    centre = size / 2 + chance.rng.uniform(-1, 1, 2) * np.maximum(size / 2 - 0.7 * CROP_PX / zoom, size / 20)
    return np.column_stack([linear, CROP_PX - linear @ centre])


def cut(field: TrainingField, placement: np.ndarray, zoom: float) -> Crop:
    """The crop of `field` at a `placement` from `placed`, which enlarges by `zoom`."""

    def warped(image: np.ndarray) -> np.ndarray:
        fine = cv2.warpAffine(image, placement, (2 * CROP_PX, 2 * CROP_PX), borderMode=cv2.BORDER_REFLECT)
        return np.array(cv2.split(cv2.resize(fine, (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA)))

    nearest = cv2.warpAffine(
        field.nearest, placement / 2, (CROP_PX, CROP_PX), None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT
    )
    foreground, depth, say, cytoplasm = warped(field.maps) / _FULL_SCALES
    centres = (field.centres @ placement[:, :2].T + placement[:, 2] + 0.5) / CROP_PX - 1
    density = density_of(warped(field.rgb), field.glass[:, None, None])
    return Crop(density, foreground, depth, say, cytoplasm, nearest, centres, field, zoom, None)
