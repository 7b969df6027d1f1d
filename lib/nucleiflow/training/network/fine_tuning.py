"""The loss that teaches a network the user's fields, without its forgetting other tissue.

Users lack the sets that it first learnt from. So half of each batch is a *rehearsal*: crops that are made
to look like other slides, on which it must give what a frozen copy of its start gives.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nucleiflow.segmentation.members.network_file import OpenNetwork
from nucleiflow.segmentation.members.network_input import flattened
from nucleiflow.training.network.augment import augmented, scanned
from nucleiflow.training.network.batches import batch, map_loss
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.crops import Crop, Crops
from nucleiflow.training.network.drawn_fields import drawn_field
from nucleiflow.training.network.immunostain import immunostained
from nucleiflow.training.network.model import NucleusNet, fast_arithmetic
from nucleiflow.training.network.optimise import BATCH
from nucleiflow.training.network.rehearsal import Rehearsal, rehearsal_loss
from nucleiflow.training.network.targets import TrainingField

REHEARSAL_WEIGHT = 6.0
DRAWN_FIELDS, IMMUNOSTAINED_SHARE = 48, 0.15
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
        self._rehearsal = Rehearsal(network)
        self._own = _TrueToSize([fields], [1])
        drawn = [drawn_field(seed) for seed in range(min(DRAWN_FIELDS, steps))]
        real = [some for some in (fields, uncorrected) if some]
        self._other = Crops([drawn, *real], [len(real), *[1] * len(real)])

    def loss(self, step: int) -> Tensor:
        """On the batch of `step`."""
        if not self._keep:
            own = batch(self._own, BATCH, step, _as_in_a_run)
            with fast_arithmetic():
                logits, _ = self._network.eval()(own.density)
            return map_loss(logits.float().contiguous(), own.maps, own.say)

        half = BATCH // 2
        own = batch(self._own, half, step, _as_in_a_run)
        logits, old_maps, appearance = self._rehearsal.change_on(
            torch.cat([own.density, self._rehearsed(half, step)])
        )
        if self._file.has_pointed_depth:
            old_maps[:, 1] = flattened(old_maps[:, 1])
        value = map_loss(logits[:half], own.maps, own.say)
        value = value + self._keep * REHEARSAL_WEIGHT * rehearsal_loss(logits[half:], old_maps[half:])
        # Outlines teach nothing of types, so these are held still on every crop.
        return value + appearance if self._file.facts.typing else value

    def typical_inputs(self, count: int) -> Tensor:
        """`count` crops, (count, 3, h, w), of the user's tissue and of others."""
        own = batch(self._own, count // 4, 0, _as_in_a_run).density
        return torch.cat([own, self._rehearsed(count - len(own), 0)])

    def _rehearsed(self, count: int, step: int) -> Tensor:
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
