"""The weighted vote of a recipe's members."""

from collections.abc import Sequence

import cv2
import numpy as np

from nucleiflow.segmentation.members import Vote
from nucleiflow.settings.members import Member


def pooled_vote(members: Sequence[Member], votes: Sequence[Vote], analysed: np.ndarray) -> Vote:
    """The weighted mean of the votes. Depth is averaged over the members that give one.

    Args:
        members: Their settings, which hold the weights.
        votes: One for each member.
        analysed: Outside this mask the foreground is 0.
    """
    cast = list(zip(members, votes, strict=True))
    depths = [(member.weight, vote.depth) for member, vote in cast if vote.depth is not None]
    foreground = weighted_mean([(member.weight, vote.foreground) for member, vote in cast])
    describe = next((vote.describe for vote in votes if vote.describe), None)
    return Vote(foreground * analysed, weighted_mean(depths) if depths else None, describe)


def weighted_mean(maps: Sequence[tuple[float, np.ndarray]]) -> np.ndarray:
    """The mean of `maps`, each a weight and a uint8 image. It is rounded as each image is added."""
    total, mean = maps[0]
    for weight, image in maps[1:]:
        total += weight
        mean = cv2.addWeighted(mean, 1 - weight / total, image, weight / total, 0)
    return mean
