"""A classifier of nuclei: linear scores of a nucleus's columns and its appearance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.core.products import matrix_product
from nucleiflow.errors import InputError

Colour = tuple[int, int, int]


class Layer(NamedTuple):
    """`inputs @ weights + biases`, in float64."""

    weights: np.ndarray
    biases: np.ndarray


class Feature(NamedTuple):
    """A column that a model reads. Its values are held between `low` and `high`; an empty one is `usual`."""

    column: str
    low: float
    usual: float
    high: float


@dataclass(frozen=True, eq=False)
class TypeModel:
    """Builtin, or a model from `nucleiflow train types`."""

    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    features: tuple[Feature, ...]
    network: str
    """The digest of the network whose appearance follows the features. Empty if the model reads none."""
    layer: Layer
    """Its softmax is the chance of each type."""
    stain_type: str = "he"
    """That of the slides that it can type."""

    @property
    def columns(self) -> list[str]:
        """The columns that the model reads."""
        return [feature.column for feature in self.features]

    def predict(
        self, columns: Mapping[str, np.ndarray], appearance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each nucleus's likeliest type, as an index into `names`, and its chance of being that type.

        A nucleus's result depends on its own row only, bit for bit.

        Args:
            columns: Those of nuclei.parquet. Only the model's own `columns` are read.
            appearance: uint8 (nuclei, bytes), with no bytes where there is no network.
        """
        chances = self.chances(columns, appearance)
        return chances.argmax(1), chances.max(1)

    def chances(self, columns: Mapping[str, np.ndarray], appearance: np.ndarray) -> np.ndarray:
        """(nuclei, types): the chance of each type, from `columns` and `appearance` as for `predict`."""
        values = inputs_of(self.features, columns, appearance if self.network else appearance[:, :0])
        if values.shape[1] != len(self.layer.weights):
            raise InputError(
                "These nuclei lack the appearance that types.model needs. "
                "Segment them with the network that the model was trained with."
            )
        return _softmax(matrix_product(values, self.layer.weights) + self.layer.biases)


def inputs_of(
    features: Sequence[Feature], columns: Mapping[str, np.ndarray], appearance: np.ndarray
) -> np.ndarray:
    """float64 (nuclei, inputs): the `features` of `columns`, and then `appearance`."""
    values = np.empty((len(appearance), len(features) + appearance.shape[1]))
    for place, (column, low, usual, high) in enumerate(features):
        values[:, place] = np.nan_to_num(np.asarray(columns[column], float).clip(low, high), nan=usual)
    values[:, len(features) :] = appearance
    return values


@kernel
def _softmax(scores: np.ndarray) -> np.ndarray:
    chances = np.empty_like(scores)
    for row in range(len(scores)):
        top, total = scores[row].max(), 0.0
        for unit in range(scores.shape[1]):
            chances[row, unit] = np.exp(scores[row, unit] - top)
            total += chances[row, unit]
        for unit in range(scores.shape[1]):
            chances[row, unit] /= total
    return chances
