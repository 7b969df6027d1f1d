"""Muon (Jordan et al. 2024) for convolutions. PyTorch's own takes matrices only, in bfloat16."""

from collections.abc import Iterable

import torch
from torch import Tensor

from nucleiflow.training.network.model import fast_arithmetic


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U V^T of the singular value decomposition of `matrix`, by Newton-Schulz iteration."""
    x = matrix / (matrix.norm() + 1e-7)
    with fast_arithmetic():
        for _ in range(5):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose updates are orthogonalised.

    Args:
        weights: Each is taken as a matrix with a row for each output channel.
        lr: The learning rate.
        weight_decay: Each step shrinks the weights by this share, times the rate.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Updates the weights from their gradients."""
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - group["momentum"])
                update = orthogonalised(weight.grad.lerp(velocity, group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view(weight.shape), alpha=group["lr"])
