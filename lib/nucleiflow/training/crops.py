"""Training crops: labelled fields turned, scaled and cut at random, with the network's targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from nucleiflow.core.grid import ANALYSIS_MPP

# Fields are kept finer than the analysis grid, so that enlarged crops stay sharp.
STORED_MPP = 0.36
CROP_PX = 128
MAX_ZOOM = 1.45
MAX_STRETCH = 1.25


@dataclass(frozen=True)
class TrainingField:
    """A labelled field at STORED_MPP, ready to be cropped."""

    planes: Tensor  # (5, h, w): natural-log optical density of R, G and B; foreground; depth
    nuclear_density: Tensor  # (3,): the mean inside its nuclei
    nuclei: int


def depth_map(labels: np.ndarray) -> np.ndarray:
    """Each pixel's distance to its outline in `labels`, as a share of the largest in that nucleus."""
    depth = np.zeros(labels.shape, np.float32)
    # Mirrored, so that the image's edge is not taken for an outline.
    padded = np.pad(labels, 1, mode="edge")
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            inside = padded[box[0].start : box[0].stop + 2, box[1].start : box[1].stop + 2] == label
            distance = ndimage.distance_transform_edt(inside)[1:-1, 1:-1]
            depth[box] += distance / distance.max()
    return depth


def training_field(rgb: np.ndarray, labels: np.ndarray, mpp: float, glass: np.ndarray) -> TrainingField:
    """Resamples a labelled field, and adds the network's targets.

    Args:
        rgb: uint8 (h, w, 3).
        labels: (h, w), with 0 for background.
        mpp: Micrometres per pixel of both.
        glass: (3,), the colour at which optical density is zero.
    """
    planes = torch.from_numpy(np.dstack([rgb, labels > 0, depth_map(labels)]).astype(np.float32))
    planes = functional.interpolate(
        planes.permute(2, 0, 1)[None], scale_factor=mpp / STORED_MPP, mode="bilinear", antialias=True
    )[0].contiguous()
    planes[:3] = torch.log(torch.tensor(glass + 4.0).view(3, 1, 1) / (planes[:3] + 4))
    # A field without nuclei is scaled as if it had some, twice as dense as its mean.
    inside = planes[3] > 0.5
    nuclear = planes[:3, inside].mean(1) if inside.any() else 2 * planes[:3].mean((1, 2))
    return TrainingField(planes, nuclear.clamp(min=0.35), len(np.unique(labels)) - 1)


class Crops:
    """Draws crops, favouring fields with many nuclei.

    Args:
        sets: The fields of each data set.
        shares: Each set's share of the crops, in any unit.
    """

    def __init__(self, sets: Sequence[Sequence[TrainingField]], shares: Sequence[float]) -> None:
        self.fields = [one for fields in sets for one in fields]
        counts = [torch.tensor([one.nuclei + 3.0 for one in fields]).sqrt() for fields in sets]
        self.chances = torch.cat([share * c / c.sum() for share, c in zip(shares, counts, strict=True)])

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` crops, (count, 5, CROP_PX, CROP_PX), and their nuclear densities, (count, 3, 1, 1)."""
        chosen = [self.fields[i] for i in torch.multinomial(self.chances, count, replacement=True)]
        nuclear = torch.stack([one.nuclear_density for one in chosen])
        return torch.cat([_cut(one.planes) for one in chosen]), nuclear[..., None, None]


def _cut(planes: Tensor) -> Tensor:
    turn, zoom, stretch, flip, x, y = (2 * torch.rand(6) - 1).tolist()
    cos, sin = math.cos(math.pi * turn), math.sin(math.pi * turn)
    reach_px = CROP_PX * ANALYSIS_MPP / STORED_MPP * MAX_ZOOM**zoom
    axes = torch.tensor([math.copysign(MAX_STRETCH**stretch, flip), MAX_STRETCH**-stretch])
    size = torch.tensor([planes.shape[2], planes.shape[1]])[:, None]
    linear = torch.tensor([[cos, -sin], [sin, cos]]) * axes * reach_px / size
    centre = torch.tensor([[x], [y]]) * (1 - 0.7 * reach_px / size).clamp(min=0.1)
    grid = functional.affine_grid(torch.cat([linear, centre], 1)[None], [1, 1, CROP_PX, CROP_PX], False)
    return functional.grid_sample(planes[None], grid, padding_mode="reflection", align_corners=False)
