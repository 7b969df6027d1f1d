"""The training loop."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from nucleiflow.training.network.model import NucleusNet
from nucleiflow.training.network.muon import Muon

BATCH = 8
WARM_UP_STEPS = 50
CHECKPOINT_STEPS = 250
# After this share of the steps the batch statistics are frozen, to fit the network as it will be run.
UNFROZEN_SHARE = 0.7


def optimise(
    network: NucleusNet, loss_at: Callable[[int], Tensor], steps: int, rate: float, checkpoint: Path
) -> Iterator[float]:
    """Trains, and yields each step's loss.

    Args:
        network: It is changed in place.
        loss_at: The network's loss on the batch of a step.
        steps: The number of batches, counting those before the checkpoint.
        rate: Muon's learning rate, before the warm-up and the linear decay scale it.
        checkpoint: Training resumes from this file if it exists, and writes it as it goes.
    """
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden = [p for p in network.parameters() if p.ndim == 4][1:-1]
    others = [p for p in network.parameters() if not any(p is weight for weight in hidden)]
    optimisers = [Muon(hidden, rate, weight_decay=0.03), torch.optim.AdamW(others, rate / 3, weight_decay=0)]
    parts: list[NucleusNet | torch.optim.Optimizer] = [network, *optimisers]
    first = 0
    if checkpoint.exists():
        first, states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for step in range(first, steps):
        torch.manual_seed(step)
        network.train(step < UNFROZEN_SHARE * steps)
        value = loss_at(step)
        network.zero_grad()
        value.backward()
        for optimiser in optimisers:
            schedule = min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * schedule
            optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save((step + 1, [part.state_dict() for part in parts]), partial)
            partial.replace(checkpoint)
        yield value.item()
