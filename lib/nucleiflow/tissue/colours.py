"""What the colour and the texture of each square say."""

from functools import cached_property

import cv2
import numpy as np

from nucleiflow.stain.density import Glass, density_table
from nucleiflow.tissue.squares import SQUARE_UM

DETAIL_PER_SQUARE = 4
DETAIL_UM = SQUARE_UM / DETAIL_PER_SQUARE
_ROUGHNESS_STEPS = 8  # for each grey level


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
    """Measures of each square. `red`, `green` and `blue` are optical densities against the glass.

    Args:
        rgb: The squares' mean colours, from `summarise`.
        roughness: Their roughness, likewise.
        glass: The colour of the slide's glass.
    """

    def __init__(self, rgb: np.ndarray, roughness: np.ndarray, glass: Glass) -> None:
        self.light = cv2.split(rgb)
        # In grey levels as if the glass were 240, so that a dim picture is no smoother than a bright one.
        self.roughness = roughness * np.float32(240 / glass[1] / _ROUGHNESS_STEPS)
        table = density_table(glass).clip(0).astype(np.float32)
        self.red, self.green, self.blue = (cv2.LUT(*pair) for pair in zip(self.light, table, strict=True))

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
