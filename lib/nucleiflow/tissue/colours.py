"""What the colour and the texture of each square say."""

from functools import cached_property

import cv2
import numpy as np

from nucleiflow.stain.density import Glass, density_table
from nucleiflow.tissue.morphology import mean_among, shrink
from nucleiflow.tissue.squares import SQUARE_UM

DETAIL_PER_SQUARE = 4
DETAIL_UM = SQUARE_UM / DETAIL_PER_SQUARE
_ROUGHNESS_STEPS = 8  # for each grey level
# Glass is whatever is this flat and this bright, over 5 x 5 squares.
ROUGHEST_GLASS, STEEPEST_GLASS_LEVELS, DENSEST_GLASS_OD = 1.0, 4, 0.07
LOCAL_GLASS_SQUARES = 24
MOST_CLIPPED_OD = 0.03


def summarise(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each square's mean RGB and roughness, as uint8, from `detail`: whole squares in pixels of DETAIL_UM."""
    size = detail.shape[1] // DETAIL_PER_SQUARE, detail.shape[0] // DETAIL_PER_SQUARE
    # Second differences, so that the slope at the side of an ink stroke does not count as texture.
    curvature = cv2.Laplacian(
        cv2.cvtColor(detail, cv2.COLOR_RGB2GRAY), cv2.CV_16S, borderType=cv2.BORDER_REPLICATE
    )
    roughness = cv2.convertScaleAbs(curvature, alpha=_ROUGHNESS_STEPS / 4)
    colour, roughness = (
        cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (detail, roughness)
    )
    return colour, roughness


class Colours:
    """Measures of each square. `red`, `green` and `blue` are optical densities against the glass nearby.

    So a tint that varies over the slide, or residue under the coverslip, is no stain.

    Args:
        rgb: The squares' mean colours, from `summarise`.
        roughness: Their roughness, likewise.
        glass: The colour of the slide's glass.
    """

    def __init__(self, rgb: np.ndarray, roughness: np.ndarray, glass: Glass) -> None:
        self.light = cv2.split(rgb)
        # In grey levels as if the glass were 240, so that a dim picture is no smoother than a bright one.
        self.roughness = roughness * np.float32(240 / glass[1] / _ROUGHNESS_STEPS)
        table = density_table(glass).astype(np.float32)
        densities = [cv2.LUT(*pair) for pair in zip(self.light, table, strict=True)]
        self.clear = (self.roughness < ROUGHEST_GLASS) & (np.maximum.reduce(densities) < DENSEST_GLASS_OD)
        slope = cv2.morphologyEx(self.light[1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        self.open_glass = shrink(self.clear & (slope <= STEEPEST_GLASS_LEVELS), 2)
        self.red, self.green, self.blue = (
            (density - mean_among(density.clip(0), self.open_glass, LOCAL_GLASS_SQUARES)).clip(0)
            for density in _unclipped(densities, glass)
        )

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean of the three densities."""
        return (self.red + self.green + self.blue) / 3

    @cached_property
    def least(self) -> np.ndarray:
        """The least of the three densities."""
        return np.minimum(np.minimum(self.red, self.green), self.blue)

    @cached_property
    def chroma(self) -> np.ndarray:
        """The greatest density less the least: 0 for grey."""
        return np.maximum(np.maximum(self.red, self.green), self.blue) - self.least

    @cached_property
    def purple(self) -> np.ndarray:
        """Green density over the mean of the others. H&E absorbs green most; dust and shade are grey."""
        return self.green - (self.red + self.blue) / 2

    @cached_property
    def smooth(self) -> np.ndarray:
        """Which squares have no texture, like ink, which lies on the coverslip and so is out of focus."""
        return self.roughness < 0.5 + 3 * np.minimum(self.mean, 0.3)


def _unclipped(densities: list[np.ndarray], glass: Glass) -> list[np.ndarray]:
    """Restores faint stain in a channel that the glass overexposes, from the channels that it does not."""
    sound = [density for density, level in zip(densities, glass, strict=True) if level < 255]
    if len(sound) in (0, 3):
        return densities
    guide, restored = np.mean(sound, 0), []
    for density, level in zip(densities, glass, strict=True):
        pale = (density > 0.003) & (guide > 0.01) & (guide < 0.12)
        if level < 255 or np.count_nonzero(pale) < 30:
            restored.append(density)
            continue
        # Density would be in proportion to the guide, but for what was clipped off.
        slope, intercept = np.polyfit(density[pale], guide[pale], 1)
        lost = np.float32(np.clip(intercept / max(slope, 0.2), 0, MOST_CLIPPED_OD))
        restored.append(density + (guide - 0.005).clip(0, lost))
    return [density.astype(np.float32) for density in restored]
