"""What the colour of each cell of an overview says."""

from functools import cached_property

import cv2
import numpy as np

from nucleiflow.stain.density import Glass, density_table
from nucleiflow.tissue.morphology import local_mean


class Colours:
    """`red`, `green` and `blue` are optical densities against the glass."""

    def __init__(self, rgb: np.ndarray, glass: Glass) -> None:
        self.light = cv2.split(rgb)
        table = density_table(glass).clip(0).astype(np.float32)
        self.red, self.green, self.blue = (cv2.LUT(*pair) for pair in zip(self.light, table, strict=True))

    @cached_property
    def mean(self) -> np.ndarray:
        return (self.red + self.green + self.blue) / 3

    @cached_property
    def least(self) -> np.ndarray:
        return np.minimum(np.minimum(self.red, self.green), self.blue)

    @cached_property
    def chroma(self) -> np.ndarray:
        return np.maximum(np.maximum(self.red, self.green), self.blue) - self.least

    @cached_property
    def purple(self) -> np.ndarray:
        """Both haematoxylin and eosin absorb green most. Dust, shade and coverslip edges are grey."""
        return self.green - (self.red + self.blue) / 2

    @cached_property
    def smooth(self) -> np.ndarray:
        """Ink has no texture. The median ignores the sharp rim of a stroke."""
        green = self.light[1]
        roughness = cv2.medianBlur(cv2.absdiff(green, cv2.blur(green, (3, 3))), 5)
        return local_mean(roughness, 1) < 0.6 + 1.5 * np.minimum(self.mean, 0.4)
