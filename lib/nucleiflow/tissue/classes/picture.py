"""A slide as the classifier sees it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.stain.density import Glass
from nucleiflow.tissue.classes import context, familiarity, structure
from nucleiflow.tissue.classes.model import TissueModel
from nucleiflow.tissue.classes.windows import Description
from nucleiflow.tissue.squares import SQUARE_PX, squares_under

_BATCH_SQUARES = 192  # few enough for their distances to stay in the processor's cache


@dataclass(frozen=True)
class Picture:
    """A slide on the analysis grid. Its methods take boxes of squares.

    Args:
        read: Gives the uint8 RGB pixels of a box of the analysis grid.
        shape_px: The shape of that grid.
        glass: The colour of the slide's glass.
    """

    read: Callable[[Box], np.ndarray]
    shape_px: tuple[int, int]
    glass: Glass

    @property
    def shape(self) -> tuple[int, int]:
        """In squares."""
        return squares_under(Box(0, 0, *self.shape_px)).shape

    def pixels(self, squares: Box) -> np.ndarray:
        """The RGB of the box `squares`. A square cut by the slide's edge is completed by mirroring."""
        whole = scaled(squares, SQUARE_PX)
        rgb = self.read(whole.clipped(self.shape_px))
        missing = np.subtract((*whole.shape, 3), rgb.shape)
        return np.pad(rgb, [(0, count) for count in missing], "symmetric") if missing.any() else rgb

    def surroundings(self, squares: Box, description: Description) -> Box:
        """All that the `description` of the box `squares` depends on."""
        return squares.grown(description.window_squares // 2 + structure.REACH_SQUARES).clipped(self.shape)

    def features(self, squares: Box, description: Description) -> np.ndarray:
        """The `description` of each square in the box `squares`, in its true surroundings."""
        seen = self.surroundings(squares, description)
        return description.of(self.pixels(seen), self.glass)[within(squares, seen)]

    def classify(
        self, squares: Box, model: TissueModel, wanted: Callable[[Box], np.ndarray] | None = None
    ) -> np.ndarray:
        """The class of each square. Neighbours pool their votes.

        Args:
            squares: The box to classify.
            model: The classes, and how to tell them apart.
            wanted: Gives the mask of the squares in a box that take part. By default all do.

        Returns:
            uint8 of the box's shape: from 1 in the order of `model.mapped_classes`, and 0 where not wanted.
        """
        judged = squares.grown(max(familiarity.REACH_SQUARES, context.REACH_SQUARES + 1)).clipped(self.shape)
        taking_part = wanted(judged) if wanted else np.ones(judged.shape, bool)
        features = self.features(judged, model.description)
        strange = model.familiarity.strangeness(features, taking_part)[within(squares, judged)] > 1
        projected = model.network.project(features)
        if model.version > 1:
            projected = context.with_context(projected, taking_part)

        voting = squares.grown(1).clipped(self.shape)
        voters = taking_part[within(voting, judged)]
        inputs = projected[within(voting, judged)][voters]
        batches = np.array_split(inputs, len(inputs) // _BATCH_SQUARES + 1)
        votes = np.zeros((*voting.shape, len(model.classes)), np.float32)
        votes[voters] = np.concatenate(list(map(model.network.votes, batches)))
        codes = cv2.blur(votes, (3, 3)).argmax(2)[within(squares, voting)] + 1
        codes[strange] = model.unknown_code
        return (codes * voters[within(squares, voting)]).astype(np.uint8)
