"""Keeps a network from forgetting, by holding it to what a frozen copy of its start gives."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nucleiflow.training.network.batches import DEPTH_WEIGHT
from nucleiflow.training.network.crops import CROP_PX
from nucleiflow.training.network.model import NucleusNet, fast_arithmetic

DESCRIBED_PLACES = 32  # in each crop, where appearance is held still


class Change(NamedTuple):
    """What a network gives for some crops, beside what its start gave."""

    logits: Tensor  # (n, 2, h, w)
    old_maps: Tensor  # (n, 2, h, w)
    appearance: Tensor  # the mean squared change at the start's nuclei, over the variance among them


class Rehearsal:
    """Compares `network`, as it is trained, with itself as it is now."""

    def __init__(self, network: NucleusNet) -> None:
        self._network, self._start = network, copy.deepcopy(network).eval().requires_grad_(False)
        self._start.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def change_on(self, density: Tensor) -> Change:
        """Runs both on `density`, (n, 3, h, w)."""
        # A few fields must not set the batch normalisation's statistics for every slide.
        with fast_arithmetic():
            logits, features = self._network.eval()(density)
            old_logits, old_features = self._start(density)
        old_maps = old_logits.float().sigmoid().contiguous()
        centres = _places_by(old_maps[:, 1] ** 2)
        old = self._start.appearance_at(old_features, centres)
        change = functional.mse_loss(self._network.appearance_at(features, centres), old)
        return Change(logits.float().contiguous(), old_maps, change / old.var((0, 1)).mean().clamp(min=1e-3))


def rehearsal_loss(logits: Tensor, maps: Tensor, say: Tensor | None = None) -> Tensor:
    """As `map_loss`, but least where `logits` give just these `maps`. Dice would sharpen them."""
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, say, reduction="none").mean((0, 2, 3))
    return entropy[0] + DEPTH_WEIGHT * entropy[1]


def _places_by(weights: Tensor) -> Tensor:
    """Pixels drawn by their `weights`, (n, h, w), as `appearance_at` takes them."""
    pixels = torch.multinomial(weights.flatten(1) + 1e-6, DESCRIBED_PLACES, replacement=True)
    return (torch.stack([pixels % CROP_PX, pixels // CROP_PX], 2) + 0.5) / (CROP_PX / 2) - 1
