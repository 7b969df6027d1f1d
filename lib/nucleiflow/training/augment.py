"""Makes training crops look like other laboratories' slides, and draws in what the open sets lack.

Everything works on batches of natural-log optical density, (n, 3, h, w).
"""

import imagecodecs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TYPICAL_NUCLEUS = torch.tensor([1.05, 1.35, 0.75]).view(1, 3, 1, 1)
EOSIN = torch.tensor([0.2, 0.9, 0.42]).view(1, 3, 1, 1)
RED_CELL = torch.tensor([0.2, 1.5, 1.15]).view(1, 3, 1, 1)
PIGMENT = torch.tensor([0.9, 1.5, 2.0]).view(1, 3, 1, 1)


def augmented(planes: Tensor, nuclear_density: Tensor) -> Tensor:
    """uint8 RGB (n, h, w, 3), from the `planes` and `nuclear_density` that `Crops.draw` gives."""
    density, foreground, depth = planes[:, :3], planes[:, 3:4], planes[:, 4:5]
    density = _standardised(density, nuclear_density)
    density = _vesicular(density, foreground, depth)
    density = _cluttered(density, 1 - _blurred(foreground))
    return _scanned(_restained(density))


def _uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1).uniform_(low, high)


def _sometimes(like: Tensor, chance: float) -> Tensor:
    return (_uniform(like, 0, 1) < chance).float()


def _blurred(x: Tensor) -> Tensor:
    x = functional.pad(x, (1, 1, 1, 1), mode="replicate")
    x = x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]
    return (x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :]) / 16


def _noise(like: Tensor, grain_px: int) -> Tensor:
    """Smooth noise of about unit spread."""
    side = like.shape[-1]
    coarse = torch.randn(len(like), 1, side // grain_px + 1, side // grain_px + 1)
    return 1.4 * _blurred(functional.interpolate(coarse, (side, side), mode="bilinear"))


def _standardised(density: Tensor, nuclear_density: Tensor) -> Tensor:
    """Most of the way to a typical nuclear colour, with more contrast and sharper detail."""
    density = density * (TYPICAL_NUCLEUS / nuclear_density) ** _uniform(density, 0.4, 1.3).clamp(max=1)
    mean = density.mean((2, 3), keepdim=True)
    density = mean + (density - mean) * _uniform(density, 0.8, 1.7)
    density = density + _sometimes(density, 0.6) * _uniform(density, 0, 2) * (density - _blurred(density))
    return density.clamp(min=0)


def _vesicular(density: Tensor, foreground: Tensor, depth: Tensor) -> Tensor:
    """Clears the inside of some nuclei, leaving a rim, specks of chromatin and nucleoli."""
    chosen = (2 * _noise(density, 20) + _uniform(density, 0, 2)).clamp(0, 1) * _sometimes(density, 0.55)
    inside = (4 * depth - _uniform(density, 0.4, 1.3)).clamp(0, 1)
    between_specks = (_uniform(density, 0.8, 1.5) - _noise(density, 2)).clamp(0, 1)
    nucleoli = (3 * (_noise(density, 4) + depth - 1.9)).clamp(0, 1)
    cleared = _uniform(density, 0.3, 0.9) * inside * between_specks
    rim = _uniform(density, -0.15, 0.25) * foreground * (1 - inside)
    return density * (1 + chosen * (rim + torch.lerp(-cleared, 0.4 * inside, nucleoli)))


def _cluttered(density: Tensor, outside: Tensor) -> Tensor:
    """Adds eosin, fibres, clefts, red cells and pigment between the nuclei."""
    fine, coarse, patches = _noise(density, 5), _noise(density, 11), _noise(density, 32)
    tissue = (2 * density.mean(1, keepdim=True)).clamp(max=1)
    density = density + _sometimes(density, 0.4) * _uniform(density, 0, 0.8) * tissue * EOSIN
    ridges = (1 - (coarse + 0.3 * fine).abs() * _uniform(density, 1.5, 4)).clamp(min=0) * outside
    density = density + _sometimes(density, 0.25) * _uniform(density, 0.3, 1.3) * ridges * EOSIN
    clefts = torch.lerp(ridges, (3 * (coarse + 0.5 * fine)).clamp(0, 1) * outside, _sometimes(density, 0.6))
    density = density * (1 - _sometimes(density, 0.3) * _uniform(density, 0.5, 1) * clefts)
    red_cells = (4 * (_noise(density, 8) - 1.1)).clamp(0, 1) * outside * _sometimes(density, 0.2)
    density = torch.lerp(density, RED_CELL * _uniform(density, 0.7, 1.3, 3), red_cells)
    granules = (2 * (_noise(density, 3) + 0.6 * patches - 1.8)).clamp(0, 1) * outside
    return density + _sometimes(density, 0.08) * granules * PIGMENT * _uniform(density, 0.6, 1.4, 3)


def _restained(density: Tensor) -> Tensor:
    grey = TYPICAL_NUCLEUS / TYPICAL_NUCLEUS.mean() * density.mean(1, keepdim=True)
    density = torch.lerp(grey, density, _uniform(density, 0.3, 1.5))
    mixing = torch.eye(3) + 0.09 * torch.randn(len(density), 3, 3)
    density = torch.einsum("nij,njhw->nihw", mixing, density).clamp(min=1e-3)
    density = density ** _uniform(density, -0.25, 0.3).exp() * _uniform(density, -0.65, 0.5).exp()
    return density + _uniform(density, -0.03, 0.1) + _uniform(density, -0.02, 0.02, 3)


def _scanned(density: Tensor) -> Tensor:
    light = 259 * torch.exp(-density) - 4
    light = torch.lerp(light, _blurred(light), _sometimes(light, 0.2) * _uniform(light, 0.3, 1))
    light = light + _uniform(light, 0, 4) * torch.randn_like(light[:, :1])
    rgb = light.clamp(0, 255).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
    for crop in rgb.numpy()[::4]:
        quality = int(torch.randint(45, 95, ()))
        np.copyto(crop, imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(crop, level=quality)))
    return rgb
