"""All that the pipeline needs to know of a stain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nucleiflow.features.catalogue import Column
from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS
from nucleiflow.settings import Settings
from nucleiflow.stain.density import Glass
from nucleiflow.stain.reference import StainReference
from nucleiflow.tissue.mask import TissueRule

Samples = list[tuple[np.ndarray, np.ndarray]]
"""Patches of the analysis grid, each as uint8 RGB and a mask of the pixels that count."""


@dataclass(frozen=True)
class StainType:
    """Haematoxylin with a second dye."""

    name: str
    """As the setting and the column `stain_type` give it."""
    resembles: Callable[[Samples, Glass], bool]
    """Whether there is enough sign of it to take a slide for it."""
    is_ruled_out: Callable[[Samples, Glass], bool]
    """Whether a slide that is analysed as this stain plainly has another."""
    reference_of: Callable[[Samples, Glass], StainReference]
    """The colours of a slide's two dyes, and their strength."""
    tissue: TissueRule
    columns: Mapping[str, Column]
    """Those of its table of nuclei, in order."""
    weights: str | None = None
    """The file of its network, if that is not H&E's."""
    recipes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each method, where its defaults differ from H&E's."""

    def adapted(self, settings: Settings) -> Settings:
        """`settings` for a slide of this stain.

        What the user tuned is taken to be for H&E, unless `stain_type` names this stain. In a mixed folder,
        H&E's weights and thresholds would drop brown or faint nuclei.
        """
        is_named, recipe = settings.stain_type == self.name, settings.recipe
        usual = Settings(method=settings.method).recipe
        changes = {
            key: value
            for key, value in self.recipes.get(settings.method, {}).items()
            if not is_named or getattr(recipe, key) == getattr(usual, key)
        }
        update: dict[str, Any] = {settings.method: recipe.model_copy(update=changes)}
        if self.weights and not (is_named and settings.segmentation.network_weights):
            update["network_weights"] = SHIPPED_WEIGHTS.with_name(self.weights)
        return settings.model_copy(update={"segmentation": settings.segmentation.model_copy(update=update)})
