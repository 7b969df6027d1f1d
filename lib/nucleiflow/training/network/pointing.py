"""A side task for training: each nuclear pixel points at the centre of its nucleus.

A network that learns this keeps more large nuclei whole. The pointers tell a watershed nothing that depth
does not, so the file leaves them out.
"""

from collections.abc import Sequence

import numpy as np
import torch
from skimage.measure import label
from torch import Tensor, nn
from torch.nn import functional

from nucleiflow.training.network.batches import Painter, batch_of, loss_of
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.crops import Crop, Crops
from nucleiflow.training.network.model import WIDTHS, NucleusNet, fast_arithmetic
from nucleiflow.training.network.optimise import BATCH

POINTER_WEIGHT, PEAK_WEIGHT = 2.0, 5.0
POINTER_UNIT_PX = 4.0


class PointingNet(NucleusNet):
    """A copy of `network` with a head for the side task, which gives a cell for each 2 by 2 pixels."""

    def __init__(self, network: NucleusNet) -> None:
        super().__init__()
        self.load_state_dict(network.state_dict())
        self.pointing = nn.Sequential(nn.Conv2d(WIDTHS[1], 3 * 4, 3, padding=1), nn.PixelShuffle(2))
        for parameter in self.pointing.parameters():
            nn.init.zeros_(parameter)

    def loss(self, crops: Crops, seed: int, paint: Painter) -> Tensor:
        """That of both tasks, on the batch of `crops` that follows from `seed`, as `paint` shows it."""
        chance = Chance(seed)
        drawn = [crops.draw(chance) for _ in range(BATCH)]
        batch = batch_of(drawn, chance, paint)
        with fast_arithmetic():
            logits, features = self(batch.density)
            given = self.pointing(features[0])
        return loss_of(self, logits, features, batch) + _pointing_loss(given.float(), drawn)


def _pointing_loss(given: Tensor, drawn: Sequence[Crop]) -> Tensor:
    wanted = torch.from_numpy(np.array([pointers(crop) for crop in drawn]))
    peak, pointer_say, say = wanted[:, 2:].unbind(1)
    error_px = ((POINTER_UNIT_PX * given[:, :2] - wanted[:, :2]).square().sum(1) + 0.25).sqrt()
    astray = (error_px * pointer_say).sum() / (pointer_say.count_nonzero() + 200)
    off_peak = functional.binary_cross_entropy_with_logits(2 * given[:, 2] - 2, peak, say)
    return POINTER_WEIGHT * astray + PEAK_WEIGHT * off_peak


def pointers(crop: Crop) -> np.ndarray:
    """float32 (5, h / 2, w / 2): y and x to the centre, a peak at each centre, and the say of those two."""
    # Labelled afresh, since a crop mirrors its field's edge and may show a nucleus twice.
    nuclei = label(crop.nearest * (crop.foreground > 0.5), connectivity=1)
    area_px, own = np.bincount(nuclei.ravel()).clip(1), nuclei[::2, ::2]
    dy, dx = (
        (np.bincount(nuclei.ravel(), places.ravel()) / area_px)[own] - (places[::2, ::2] + 0.5)
        for places in np.indices(nuclei.shape)
    )
    radius_px, say = np.sqrt(area_px / np.pi)[own], crop.say[::2, ::2]
    peak = np.exp(-(dy**2 + dx**2) / (2 * (0.9 + 0.2 * radius_px) ** 2)) * (own > 0) * (area_px[own] > 6)
    is_inside = (own > 0) & (own == nuclei[1::2, 1::2])
    return np.array([dy, dx, peak, is_inside * say.clip(max=1.5) / (radius_px + 3), say], np.float32)
