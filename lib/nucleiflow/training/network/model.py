"""The network: four scales with additive skips, two maps at the input's resolution, and a head for types."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nucleiflow.training.network.targets import TYPES

WIDTHS = (16, 48, 64, 128)
STRIDE_PX, REACH_PX = 16, 116
CELLS_PX = (4, 8, 16)  # of the three lower scales
APPEARANCE = 32  # the numbers that describe one nucleus


def fast_arithmetic() -> torch.autocast:
    """A context that computes in bfloat16 on CPUs that have it, where that is twice as fast."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


def convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    """A padded convolution, then batch normalisation.

    Args:
        inputs: Channels in.
        outputs: Channels out.
        side: That of the kernel.
        stride: The factor by which the image shrinks.
    """
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs, momentum=0.03),
    )


class Residual(nn.Module):
    """Two convolutions of `width` channels, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = convolution(width, width), convolution(width, width)

    def forward(self, x: Tensor) -> Tensor:
        """Keeps the shape of `x`, (n, width, h, w)."""
        return torch.relu(x + self.second(torch.relu(self.first(x))))


class NucleusNet(nn.Module):
    """The network that the `network` member runs."""

    def __init__(self) -> None:
        super().__init__()
        top, middle, low, deep = WIDTHS
        self.top = nn.Sequential(convolution(3, top, 4, 2), nn.ReLU(), convolution(top, top), nn.ReLU())
        self.middle = nn.Sequential(convolution(top, middle, 3, 2), nn.ReLU(), Residual(middle))
        self.low = nn.Sequential(convolution(middle, low, 3, 2), nn.ReLU(), Residual(low), Residual(low))
        self.deep = nn.Sequential(convolution(low, deep, 3, 2), nn.ReLU(), Residual(deep))
        self.from_deep = convolution(deep, low, 1)
        self.from_low = convolution(low, middle, 1)
        self.from_middle = nn.Sequential(Residual(middle), convolution(middle, top, 1))
        self.head = nn.Sequential(
            convolution(top, top), nn.ReLU(), nn.Conv2d(top, 2 * 4, 3, padding=1), nn.PixelShuffle(2)
        )
        self.appearance = nn.Linear(middle + low + deep, APPEARANCE)
        self.types = nn.Linear(APPEARANCE, len(TYPES))
        # So weights of format 1, which have no fourth scale, give the same maps here.
        nn.init.zeros_(self.from_deep.get_parameter("1.weight"))

    def forward(self, density: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits of foreground and of depth, (n, 2, h, w); and the features of the three lower scales.

        Args:
            density: (n, 3, h, w), pixels looked up in NETWORK_INPUT. The sides are multiples of STRIDE_PX.
        """
        top = self.top(density)
        middle = self.middle(top)
        low = self.low[:-1](middle)
        deep = self.deep(low)
        low = self.low[-1](low + _doubled(self.from_deep(deep)))
        middle = self.from_middle[0](middle + _doubled(self.from_low(low)))
        return self.head(top + _doubled(self.from_middle[1](middle))), [middle, low, deep]

    def appearance_at(self, features: list[Tensor], centres: Tensor) -> Tensor:
        """(n, nuclei, APPEARANCE), from the `features` at `centres`: (n, nuclei, 2), x and y from -1 to 1."""
        return torch.relu(self.appearance(torch.cat([_sampled(one, centres) for one in features], 2)))


def _sampled(features: Tensor, centres: Tensor) -> Tensor:
    """As `grid_sample` gives, whose gradient has a layout that slows every layer before it."""
    cells, last = features.permute(0, 2, 3, 1), torch.tensor(features.shape[:1:-1]) - 1
    places = ((centres + 1) / 2 * (last + 1) - 0.5).clamp(min=0).minimum(last)[:, :, None]
    corners = places.floor() + torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    x, y = corners.long().minimum(last).unbind(3)
    shares = (1 - (places - corners).abs()).prod(3, keepdim=True)
    return (cells[torch.arange(len(cells))[:, None, None], y, x] * shares).sum(2)


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)
