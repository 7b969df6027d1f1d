"""The loss that teaches a network the user's fields, without its forgetting other tissue.

Users lack the sets that it first learnt from. So half of each batch is a *rehearsal*: crops that are made
to look like other slides, on which it must give what a frozen copy of its start gives.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nucleiflow.segmentation.members.network_file import OpenNetwork
from nucleiflow.segmentation.members.network_input import flattened
from nucleiflow.training.network.augment import augmented, scanned
from nucleiflow.training.network.batches import DEPTH_WEIGHT, batch, map_loss
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.crops import CROP_PX, Crop, Crops
from nucleiflow.training.network.drawn_fields import drawn_field
from nucleiflow.training.network.immunostain import immunostained
from nucleiflow.training.network.model import NucleusNet, fast_arithmetic
from nucleiflow.training.network.optimise import BATCH
from nucleiflow.training.network.targets import TrainingField

REHEARSAL_WEIGHT = 6.0
DRAWN_FIELDS, IMMUNOSTAINED_SHARE = 48, 0.15
DESCRIBED_PLACES = 32  # in each crop, where appearance is held still
MAX_OWN_ZOOM = 1.25
_REHEARSAL_SEEDS = 2**32


class FineTuning:
    """Gives the loss at each step.

    Args:
        network: The one being trained, as it starts.
        fields: The user's, in the colours that the network sees in a run.
        uncorrected: More of the user's tissue, whose labels are not used. There may be none.
        steps: How many there will be.
        keep: How firmly the old behaviour is kept: 1 is usual, and 0 is not at all.
        start: Its file. If that describes nuclei, the network is to go on doing so.
    """

    def __init__(
        self,
        network: NucleusNet,
        fields: Sequence[TrainingField],
        uncorrected: Sequence[TrainingField],
        steps: int,
        keep: float,
        start: OpenNetwork,
    ) -> None:
        self._network, self._keep, self._file = network, keep, start
        self._start = copy.deepcopy(network).eval().requires_grad_(False)
        self._start.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._own = _TrueToSize([fields], [1])
        drawn = [drawn_field(seed) for seed in range(min(DRAWN_FIELDS, steps))]
        real = [some for some in (fields, uncorrected) if some]
        self._other = Crops([drawn, *real], [len(real), *[1] * len(real)])

    def loss(self, step: int) -> Tensor:
        """On the batch of `step`."""
        # A few fields must not set the batch normalisation's statistics for every slide.
        network, taught = self._network.eval(), BATCH // 2 if self._keep else BATCH
        own = batch(self._own, taught, step, _as_in_a_run)
        density = (
            torch.cat([own.density, self._rehearsal(BATCH - taught, step)]) if self._keep else own.density
        )
        with fast_arithmetic():
            logits, features = network(density)
        logits = logits.float().contiguous()
        value = map_loss(logits[:taught], own.maps, own.say)
        if not self._keep:
            return value

        with fast_arithmetic():
            old_logits, old_features = self._start(density)
        old_maps = old_logits.float().sigmoid().contiguous()
        if self._file.has_pointed_depth:
            old_maps[:, 1] = flattened(old_maps[:, 1])
        entropy = functional.binary_cross_entropy_with_logits(
            logits[taught:], old_maps[taught:], reduction="none"
        ).mean((0, 2, 3))
        value = value + self._keep * REHEARSAL_WEIGHT * (entropy[0] + DEPTH_WEIGHT * entropy[1])
        if self._file.facts.typing:  # Outlines teach nothing of types, so these are held still on every crop.
            centres = _places_by(old_maps[:, 1] ** 2)
            old = self._start.appearance_at(old_features, centres)
            change = functional.mse_loss(network.appearance_at(features, centres), old)
            value = value + change / old.var((0, 1)).mean().clamp(min=1e-3)
        return value

    def typical_inputs(self, count: int) -> Tensor:
        """`count` crops, (count, 3, h, w), of the user's tissue and of others."""
        own = batch(self._own, count // 4, 0, _as_in_a_run).density
        return torch.cat([own, self._rehearsal(count - len(own), 0)])

    def _rehearsal(self, count: int, step: int) -> Tensor:
        return batch(self._other, count, _REHEARSAL_SEEDS + step, _as_elsewhere).density


class _TrueToSize(Crops):
    """Size may be what a correction is about."""

    def draw(self, chance: Chance) -> Crop:
        while True:
            crop = super().draw(chance)
            if 1 / MAX_OWN_ZOOM <= crop.zoom <= MAX_OWN_ZOOM:
                return crop


def _as_in_a_run(crop: Crop, chance: Chance) -> np.ndarray:
    density = crop.density * chance.factor(0.8, 1.25) * chance.colour(0.93, 1.07)
    return scanned(density.clip(min=0), crop.jpeg_quality, chance)


def _as_elsewhere(crop: Crop, chance: Chance) -> np.ndarray:
    is_immunostained = chance.happens(IMMUNOSTAINED_SHARE) and len(crop.centres)
    return (immunostained if is_immunostained else augmented)(crop, chance)


def _places_by(weights: Tensor) -> Tensor:
    """Pixels drawn by their `weights`, (n, h, w), as `appearance_at` takes them."""
    pixels = torch.multinomial(weights.flatten(1) + 1e-6, DESCRIBED_PLACES, replacement=True)
    return (torch.stack([pixels % CROP_PX, pixels // CROP_PX], 2) + 0.5) / (CROP_PX / 2) - 1
