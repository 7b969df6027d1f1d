"""Batches of augmented crops, and the loss on them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from nucleiflow.segmentation.members.network_input import NETWORK_INPUT
from nucleiflow.training.network.augment import augmented
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.crops import MAX_TYPED_ZOOM, MAX_ZOOM, Crop, Crops
from nucleiflow.training.network.model import NucleusNet, fast_arithmetic

DEPTH_WEIGHT, TYPE_WEIGHT = 6.0, 0.5
TYPE_BALANCE = torch.tensor([1.0, 1.15, 0.95])
DROPOUT, DOUBT = 0.1, 0.03
Painter = Callable[[Crop, Chance], np.ndarray]


class Batch(NamedTuple):
    """Crops as the network takes them, with their targets."""

    density: Tensor  # (n, 3, h, w)
    maps: Tensor  # (n, 2, h, w): foreground and depth
    say: Tensor  # (n, 1, h, w)
    centres: Tensor  # (n, nuclei, 2): of the typed nuclei
    types: Tensor  # bool (n, nuclei, TYPES): those that each may be; none where a crop has no more nuclei


def batch(crops: Crops, size: int, seed: int, paint: Painter = augmented) -> Batch:
    """`size` of the `crops`, each as `paint` shows it. The same `seed` gives the same batch."""
    chance = Chance(seed)
    return batch_of([crops.draw(chance) for _ in range(size)], chance, paint)


def batch_of(drawn: Sequence[Crop], chance: Chance, paint: Painter) -> Batch:
    """The `drawn` crops, each as `paint` shows it by `chance`."""
    density = network_input([paint(crop, chance) for crop in drawn])
    planes = torch.from_numpy(np.array([(crop.foreground, crop.depth, crop.say) for crop in drawn]))
    centres, types = (pad_sequence(list(part), True) for part in zip(*map(_typed_nuclei, drawn), strict=True))
    return Batch(density, planes[:, :2], planes[:, 2:], centres, types)


def network_input(images: Sequence[np.ndarray]) -> Tensor:
    """(n, 3, h, w), from uint8 RGB `images` of one size."""
    return torch.from_numpy(NETWORK_INPUT.take(images)).permute(0, 3, 1, 2)


def _typed_nuclei(crop: Crop) -> tuple[Tensor, Tensor]:
    types = crop.field.types
    counts = (
        (np.abs(crop.centres) < 0.95).all(1) & ~types.all(1) & (1 / MAX_TYPED_ZOOM <= crop.zoom <= MAX_ZOOM)
    )
    return torch.from_numpy(crop.centres[counts]).float(), torch.from_numpy(types[counts])


def loss(network: NucleusNet, batch: Batch) -> Tensor:
    """How far `network` is from the targets of `batch`."""
    with fast_arithmetic():
        logits, features = network(batch.density)
    return loss_of(network, logits, features, batch)


def loss_of(network: NucleusNet, logits: Tensor, features: list[Tensor], batch: Batch) -> Tensor:
    """As `loss`, given the `logits` and `features` that `network` gave for `batch`."""
    value = map_loss(logits.float().contiguous(), batch.maps, batch.say)
    if batch.types.any():
        appearance = functional.dropout(network.appearance_at(features, batch.centres), DROPOUT)
        value += TYPE_WEIGHT * _type_loss(network.types(appearance), batch.types)
    return value


def map_loss(logits: Tensor, maps: Tensor, say: Tensor) -> Tensor:
    """Cross-entropy on both `maps` and Dice on foreground, for `logits`. Each pixel counts by its `say`."""
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, say, reduction="none").mean((0, 2, 3))
    found, true = logits[:, :1].sigmoid() * say, maps[:, :1]
    dice = 2 * (found * true).sum() / (found.sum() + (true * say).sum() + 1)
    return entropy[0] + 1 - dice + DEPTH_WEIGHT * entropy[1]


def _type_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """The surprise at each nucleus being of its `allowed` types. DOUBT caps what a wrong label can cost."""
    is_typed = allowed.any(2)
    shares = is_typed / (is_typed.sum(1, keepdim=True) + 1).sqrt()  # so that sparse tissue counts too
    balance = (allowed * TYPE_BALANCE).sum(2) / allowed.sum(2).clamp(min=1)
    surprise = -((logits.softmax(2) * allowed).sum(2) + DOUBT).log()
    return (shares * balance * surprise).sum() / (shares.sum() + 4)
