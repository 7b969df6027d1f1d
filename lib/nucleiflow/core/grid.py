"""The analysis grid, and how it lies on a slide's level 0."""

import math
from dataclasses import dataclass
from typing import NamedTuple

ANALYSIS_MPP = 0.5


class Box(NamedTuple):
    """A rectangle of pixels; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        """Indexes an array that begins at (0, 0)."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin_px: int) -> "Box":
        """With `margin_px` added on every side."""
        return Box(
            self.top - margin_px, self.left - margin_px, self.bottom + margin_px, self.right + margin_px
        )

    def clipped(self, shape: tuple[int, int]) -> "Box":
        """The part inside an image of `shape`. A side of it is not positive where there is none."""
        return Box(max(self.top, 0), max(self.left, 0), min(self.bottom, shape[0]), min(self.right, shape[1]))


@dataclass(frozen=True)
class Grid:
    """Square pixels of ANALYSIS_MPP, starting at the corner of level 0.

    In both frames the first pixel's centre is (0.5, 0.5), so level-0 x is analysis x times `step_x`.
    """

    height_px: int  # of level 0
    width_px: int
    mpp_y: float
    mpp_x: float

    @property
    def step_y(self) -> float:
        """Level-0 rows per analysis pixel."""
        return ANALYSIS_MPP / self.mpp_y

    @property
    def step_x(self) -> float:
        """Level-0 columns per analysis pixel."""
        return ANALYSIS_MPP / self.mpp_x

    @property
    def shape(self) -> tuple[int, int]:
        """The analysis pixels that cover level 0."""
        return math.ceil(self.height_px / self.step_y - 1e-6), math.ceil(self.width_px / self.step_x - 1e-6)
