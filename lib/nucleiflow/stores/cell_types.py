"""The model that gives a run's nuclei their types."""

from collections.abc import Mapping

import numpy as np

from nucleiflow.cell_types import load_model
from nucleiflow.features.catalogue import TYPE_COLUMNS
from nucleiflow.features.legend import legend_for
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings


class Typist:
    """Adds nothing while `types.model` is unset. It can be shared between threads."""

    def __init__(self, settings: Settings) -> None:
        """Raises InputError if the model that `settings` name cannot serve their network."""
        on_cpu = settings.segmentation.model_copy(update={"network_device": "cpu"})  # A merge needs no GPU.
        self.head = type_head(settings.model_copy(update={"segmentation": on_cpu}))
        self._model = load_model(settings.types.model, self.head) if settings.types.model else None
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
