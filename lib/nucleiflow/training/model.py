"""The network: three scales, additive skips, and two maps out at the input's resolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 48, 64)


def convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    """A padded convolution, then batch normalisation.

    Args:
        inputs: Channels in.
        outputs: Channels out.
        side: That of the kernel.
        stride: The factor by which the image shrinks.
    """
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False), nn.BatchNorm2d(outputs)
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
        top, middle, low = WIDTHS
        self.top = nn.Sequential(convolution(3, top, 4, 2), nn.ReLU(), convolution(top, top), nn.ReLU())
        self.middle = nn.Sequential(convolution(top, middle, 3, 2), nn.ReLU(), Residual(middle))
        self.low = nn.Sequential(convolution(middle, low, 3, 2), nn.ReLU(), Residual(low), Residual(low))
        self.from_low = convolution(low, middle, 1)
        self.from_middle = nn.Sequential(Residual(middle), convolution(middle, top, 1))
        self.head = nn.Sequential(
            convolution(top, top), nn.ReLU(), nn.Conv2d(top, 2 * 4, 3, padding=1), nn.PixelShuffle(2)
        )

    def forward(self, density: Tensor) -> Tensor:
        """The logits of foreground and of depth, (n, 2, h, w).

        Args:
            density: (n, 3, h, w), pixels looked up in NETWORK_INPUT. The sides are multiples of 8.
        """
        top = self.top(density)
        middle = self.middle(top)
        middle = middle + functional.interpolate(self.from_low(self.low(middle)), scale_factor=2)
        return self.head(top + functional.interpolate(self.from_middle(middle), scale_factor=2))
