"""Fits a recipe's voting weights and thresholds to labelled fields, by an evolution strategy."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.grid import Box
from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.evaluation.scores import Scores, score
from nucleiflow.segmentation.ensemble import pooled_vote
from nucleiflow.segmentation.members import Patch, Vote, voter
from nucleiflow.segmentation.pipeline import Fitted, nuclei_from
from nucleiflow.settings import Settings
from nucleiflow.settings.segmentation import Recipe
from nucleiflow.training.prepared import prepared

# These change what the members see, so the members must then fit and vote again.
SIGNAL_KEYS = (
    "eosin_weight", "residual_weight", "signal_smoothing_um", "near_background", "contrast_floor_od",
    "signal_centre", "signal_width",
)  # fmt: skip
# These change in whole pixels, so there is no slope to follow.
STEPPED_KEYS = ("hole_reach_um", "edge_level")
# Most fields say nothing of this one.
UNTUNED_KEYS = (*STEPPED_KEYS, "compression_easing")
TUNABLE_KEYS = (
    "members",
    *(k for k, value in Recipe() if isinstance(value, float) and k not in UNTUNED_KEYS),
)
PROBE = 0.12  # a probe's size, relative to a value's scale
PROBES_PER_MOVE = 12
FIRST_MOVE = 0.06
AREA_BIAS_COST = 0.1


class Trial:
    """A labelled field that keeps its members' votes, so that most changes of recipe are quick to score.

    Args:
        field: It is read at once.
        settings: What counts as tissue.
    """

    def __init__(self, field: LabelledField, settings: Settings) -> None:
        rgb, self.truth = field.read()
        self.image = InspectedImage.of(rgb, field.mpp, settings)
        self._votes: dict[str, Vote] = {}
        self._seen: tuple[list[float], Patch, Fitted] | None = None

    def labels(self, settings: Settings) -> np.ndarray:
        """The label image that the recipe of `settings` gives, with the field as one tile."""
        settings = self.image.stain_type.adapted(settings)
        recipe, signal = settings.recipe, [getattr(settings.recipe, key) for key in SIGNAL_KEYS]
        if not self._seen or self._seen[0] != signal:
            self._votes = {name: vote for name, vote in self._votes.items() if '"network"' in name}
        names = [spec.model_dump_json(exclude={"weight"}) for spec in recipe.members]
        if not self._seen or self._seen[0] != signal or not set(names) <= set(self._votes):
            fitted, patch = prepared(self.image, settings)
            self._seen = signal, patch, fitted
            for name, spec, state in zip(names, recipe.members, fitted.members, strict=True):
                if name not in self._votes:
                    self._votes[name] = voter(spec, settings.segmentation).vote(state, patch)
        _, patch, fitted = self._seen
        vote = pooled_vote(recipe.members, [self._votes[name] for name in names], patch.analysed)
        found = nuclei_from(
            vote, patch, fitted.eased(recipe), self.image.grid, Box(0, 0, *self.image.grid.shape)
        )
        return found.masks.to_labels(self.truth.shape)

    def scores(self, settings: Settings) -> Scores:
        """The scores of the labels that `settings` give."""
        return score(self.truth, self.labels(settings))


def with_recipe(settings: Settings, changes: dict[str, Any]) -> Settings:
    """A copy of `settings`, with `changes` to the keys of the chosen method's recipe."""
    given = settings.model_dump()
    given["segmentation"][settings.method] |= changes
    return Settings.model_validate(given)


def tune(
    sets: Sequence[Sequence[Trial]],
    shares: Sequence[float],
    settings: Settings,
    keys: Sequence[str],
    moves: int,
) -> Iterator[Settings]:
    """Follows a noisy estimate of the slope of AJI and PQ, and yields the settings after each move.

    Args:
        sets: The fields of each data set.
        shares: Each set's share of the probes, in any unit.
        settings: Where to start.
        keys: Those of TUNABLE_KEYS to fit. `members` stands for the members' weights.
        moves: How many to make. They shrink towards the last.
    """
    rng, recipe = np.random.default_rng(0), settings.recipe
    members = recipe.members if "members" in keys else ()
    keys = [key for key in keys if key != "members"]
    values = np.array([getattr(recipe, key) for key in keys] + [member.weight for member in members])
    scales = np.array([_scale(key, getattr(recipe, key)) for key in keys] + [2 * m.weight for m in members])
    limits = np.array([_limits(key) for key in keys] + [(1e-3, np.inf)] * len(members)).T

    def settings_at(point: np.ndarray) -> Settings:
        numbers = [float(f"{number:.3g}") for number in point.clip(*limits)]
        weighted = [
            m.model_dump() | {"weight": w} for m, w in zip(members, numbers[len(keys) :], strict=True)
        ]
        return with_recipe(
            settings, dict(zip(keys, numbers, strict=False)) | ({"members": weighted} if members else {})
        )

    trend = np.zeros(len(values))
    for move in range(moves):
        slope = np.zeros(len(values))
        for trials in (
            sets[i] for i in rng.choice(len(sets), PROBES_PER_MOVE, p=np.divide(shares, sum(shares)))
        ):
            trial, direction = trials[int(rng.integers(len(trials)))], rng.choice([-1, 1], len(values))
            up, down = (
                _merit(trial.scores(settings_at(values + s * PROBE * scales * direction))) for s in (1, -1)
            )
            slope += (up - down) * direction
        trend = 0.7 * trend + 0.3 * slope / (slope.std() + 1e-9)
        values = (values + FIRST_MOVE * (1 - move / moves) * scales * trend).clip(*limits)
        yield settings_at(values)


def _merit(scores: Scores) -> float:
    aji, pq, area_bias = np.nan_to_num([scores.aji, scores.pq, scores.area_bias])
    return (aji + pq) / 2 - AREA_BIAS_COST * area_bias**2


def _scale(key: str, value: float) -> float:
    """How far a value can usefully move."""
    if key in ("eosin_weight", "residual_weight"):
        return 1.0
    if key.endswith("_bits") or key in ("relief_weight", "marker_dip", "doubtful_misfit"):
        return 2 * value
    return 0.5 if _limits(key)[1] <= 1 else value


def _limits(key: str) -> tuple[float, float]:
    schema = Recipe.model_json_schema()["properties"][key]
    low = schema.get("minimum", schema.get("exclusiveMinimum", -np.inf) + 0.01)
    return low, schema.get("maximum", schema.get("exclusiveMaximum", np.inf) - 0.01)
