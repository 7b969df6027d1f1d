"""The weighted vote of a recipe's members."""

from collections.abc import Sequence

import cv2
import numpy as np

from nucleiflow.segmentation.members import Vote
from nucleiflow.settings.members import Member


def pooled_vote(members: Sequence[Member], votes: Sequence[Vote], analysed: np.ndarray) -> Vote:
    cast = list(zip(members, votes, strict=True))
    depths = [(member.weight, vote.depth) for member, vote in cast if vote.depth is not None]
    foreground = weighted_mean([(member.weight, vote.foreground) for member, vote in cast])
    return Vote(foreground * analysed, weighted_mean(depths) if depths else None)


def weighted_mean(maps: Sequence[tuple[float, np.ndarray]]) -> np.ndarray:
    total, mean = maps[0]
    for weight, image in maps[1:]:
        total += weight
        mean = cv2.addWeighted(mean, 1 - weight / total, image, weight / total, 0)
    return mean
