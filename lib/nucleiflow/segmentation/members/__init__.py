"""Ensemble members. Each is a module with a `Voter`, named by the `kind` in its settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nucleiflow.settings.members import AnyMember, Member
from nucleiflow.settings.segmentation import SegmentationSettings
from nucleiflow.stain.reinhard import StainStatistics

Spec = TypeVar("Spec", bound=Member)
State = dict[str, Any]  # plain data: it is recorded in the slide's provenance


@dataclass(frozen=True)
class Patch:
    """Part of a slide on the analysis grid, as the members see it. Its sides are multiples of the stride."""

    rgb: np.ndarray  # uint8 (h, w, 3), not normalised
    analysed: np.ndarray  # bool (h, w)
    stain: StainStatistics
    haematoxylin: np.ndarray  # 8-bit, normalised slide-wide
    contrast: np.ndarray  # the same, relative to its surroundings
    signal: np.ndarray  # the contrast, stretched over the range in which outlines lie
    origin: tuple[int, int] = (0, 0)  # the row and column of its first pixel on the analysis grid


class Vote(NamedTuple):
    """What a member, or the ensemble, says of each pixel of a patch."""

    foreground: np.ndarray  # 8-bit: 255 is certainly nuclear
    depth: np.ndarray | None = None  # 8-bit: 0 on a nucleus's outline, 255 at its centre
    describe: Callable[[np.ndarray], np.ndarray] | None = None  # from nuclei's boxes to their appearance


class Sight(NamedTuple):
    """What a member needs of a window, in analysis pixels. The defaults serve every classical stage."""

    reach_px: int = 52  # a pixel's vote depends on nothing further away
    stride_px: int = 8  # windows begin on its multiples, so a pixel is treated alike in every window


@dataclass
class BaseVoter(Generic[Spec]):
    """A member of the ensemble. It keeps nothing of a slide: what it learns goes in its state.

    Args:
        spec: The member's own settings.
        settings: Those that name files and devices.
    """

    spec: Spec
    settings: SegmentationSettings

    def check(self) -> None:
        """Raises InputError if a file or a device that the settings name will not serve."""

    def sight(self) -> Sight:
        """How far the member sees, from which the tiles' halo follows."""
        return Sight()

    def fit(self, samples: Sequence[Patch]) -> State:
        """What the member learns from `samples` of a slide's tissue, of which there may be none."""
        return {}

    def vote(self, state: State, patch: Patch) -> Vote:
        """Votes on `patch`, given the `state` from `fit`.

        A pixel's vote may depend only on pixels nearby, or results would depend on tiling.
        """
        raise NotImplementedError


def voter(spec: AnyMember, settings: SegmentationSettings) -> BaseVoter:
    """The member that `spec` describes, with the files and device that `settings` name."""
    return import_module(f"{__name__}.{spec.kind}").Voter(spec, settings)
