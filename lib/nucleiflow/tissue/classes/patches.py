"""The windows that one click teaches: as they are, under other stains, and beside other classes."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.boxes import within
from nucleiflow.core.grid import Box
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.restaining import restained
from nucleiflow.tissue.classes.windows import Description
from nucleiflow.tissue.squares import SQUARE_PX

_BORDER_SQUARES = (0.5, 3)  # how far from a made border the centre of a taught window lies


@dataclass(frozen=True)
class Patch:
    """The pixels round a click. `taught` masks the squares whose windows hold it."""

    rgb: np.ndarray
    glass: Glass
    click: Box
    taught: np.ndarray
    description: Description

    @classmethod
    def around(
        cls, picture: Picture, click: Box, region: BaseGeometry | None, description: Description
    ) -> "Patch":
        """Reads a patch.

        Args:
            picture: The slide.
            click: The box of the one square that was clicked.
            region: In squares. If given, the taught windows are centred inside it.
            description: The features to give.
        """
        near = click.grown(description.window_squares // 2).clipped(picture.shape)
        seen = picture.surroundings(near, description)
        rows, columns = np.mgrid[near.slices]
        taught = np.zeros(seen.shape, bool)
        taught[within(near, seen)] = (
            shapely.contains_xy(region, columns + 0.5, rows + 0.5) if region else True
        )
        taught[within(click, seen)] = True
        top, left = click.top - seen.top, click.left - seen.left
        return cls(
            picture.pixels(seen), picture.glass, Box(top, left, top + 1, left + 1), taught, description
        )

    def under_stains(self, copies: int, rng: np.random.Generator) -> np.ndarray:
        """(windows, features), of the patch and of `copies` that are restained at random from `rng`."""
        step = self.description.window_squares // 2  # nearer windows say much the same
        down, across = self._offsets(1)
        chosen = self.taught & (down % step == 0) & (across % step == 0)
        looks = [self.rgb, *(restained(self.rgb, self.glass, rng) for _ in range(copies))]
        return np.concatenate([self.description.of(look, self.glass)[chosen] for look in looks])

    def beside(self, other: "Patch", rng: np.random.Generator) -> np.ndarray:
        """(windows, features), on this side of a straight border with `other`, at an angle drawn from `rng`.

        Without these, a window that sees a little of a striking neighbour would go to that neighbour.
        """
        angle = rng.uniform(0, 2 * np.pi)

        def depth(per_square: int) -> np.ndarray:
            down, across = self._offsets(per_square)
            return down * np.sin(angle) + across * np.cos(angle) + 1

        height, width, _ = self.rgb.shape
        theirs = np.pad(other.rgb, [(0, height), (0, width), (0, 0)], "symmetric")[:height, :width]
        collage = np.where(depth(SQUARE_PX)[..., None] > 0, self.rgb, theirs)
        chosen = self.taught & (depth(1) > _BORDER_SQUARES[0]) & (depth(1) < _BORDER_SQUARES[1])
        return self.description.of(restained(collage, self.glass, rng), self.glass)[chosen]

    def _offsets(self, per_square: int) -> tuple[np.ndarray, np.ndarray]:
        """How many squares below and right of the click each pixel lies, at `per_square` to a square."""
        rows, columns = (
            (np.arange(side * per_square) + 0.5) / per_square - 0.5 for side in self.taught.shape
        )
        return rows[:, None] - self.click.top, columns - self.click.left
