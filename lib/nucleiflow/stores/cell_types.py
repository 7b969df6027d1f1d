"""The model that gives a run's nuclei their types."""

from collections.abc import Mapping

import numpy as np

from nucleiflow.cell_types import TypeModel, model_in
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import TYPE_COLUMNS
from nucleiflow.features.legend import legend_for
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings
from nucleiflow.stain_types import HDAB, HE, StainType


class Typist:
    """Adds nothing while `types.model` is unset, or is for another stain. Threads may share it."""

    def __init__(self, settings: Settings, stain_type: StainType = HE) -> None:
        """For a slide of this `stain_type`. Raises InputError if the model in `settings` cannot serve."""
        self.head, model = type_head(stain_type.adapted(settings)), model_in(settings)
        _require_scored_types(settings, model)
        self._model = model if model and model.stain_type == stain_type.name else None
        self.flags = ["untyped"] if model and not self._model else []
        self.legend = legend_for(self._model.names, self._model.colours) if self._model else []

    def columns(self, measured: Mapping[str, np.ndarray], appearance: np.ndarray) -> dict[str, np.ndarray]:
        """The type columns of nuclei, from their `measured` columns and their `appearance`."""
        if not self._model:
            return {}
        indices, confidence = self._model.predict(measured, appearance)
        return {
            "cell_type": np.array(self._model.names, object)[indices],
            "cell_type_confidence": TYPE_COLUMNS["cell_type_confidence"].rounded(confidence),
        }


def _require_scored_types(settings: Settings, model: TypeModel | None) -> None:
    known = model.names if model and model.stain_type == HDAB.name else ()
    for name in settings.dab.cell_types:
        if name.strip().casefold() not in map(str.casefold, known):
            raise InputError(
                f"dab.cell_types names {name!r}, but types.model gives H-DAB slides no such type. "
                + (
                    f"Choose from {', '.join(known)}."
                    if known
                    else "Train one on them with `nucleiflow train types`."
                )
            )
