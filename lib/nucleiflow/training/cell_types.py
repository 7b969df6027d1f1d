"""Fits a model of cell types to marked nuclei, and tests it on those that it was not fitted to."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from nucleiflow.cell_types.model import Feature, Layer, TypeModel, inputs_of
from nucleiflow.cell_types.model_file import MAX_TYPES
from nucleiflow.cell_types.palette import type_colours
from nucleiflow.errors import InputError
from nucleiflow.training.cell_types_examples import COLUMNS, Examples
from nucleiflow.training.cell_types_folds import Folds, assign_folds

MIN_NUCLEI = 5  # of each type


class Trained(NamedTuple):
    model: TypeModel
    folds: Folds
    left_out_chances: np.ndarray
    """(examples, types), each row from a model that was fitted without its fold."""


def check_type_count(names: list[str]) -> None:
    """Raises InputError unless a model can have the types `names`."""
    if len(names) < 2:
        raise InputError(
            f"The marks have {f'only one type, {names[0]}' if names else 'no type'}, and a model needs 2 to "
            f"{MAX_TYPES}. Mark nuclei of another type too, if only as Other."
        )
    if len(names) > MAX_TYPES:
        some = ", ".join(names[: 2 * MAX_TYPES] + ["..."] * (len(names) > 2 * MAX_TYPES))
        raise InputError(
            f"The marks have {len(names)} types ({some}), and a model takes 2 to {MAX_TYPES}. "
            "Merge some with --rename OLD=NEW."
        )


def train(examples: Examples) -> Trained:
    """A model of the types of `examples`. Raises InputError if they are too few or too many."""
    table, names = examples.table, sorted(examples.ledger.marks, key=str.casefold)
    check_type_count(names)
    counts = table["type"].value_counts()
    if scarce := [name for name in names if counts.get(name, 0) < MIN_NUCLEI]:
        found = ", ".join(
            f"{n} has {counts.get(n, 0)} (from {examples.ledger.marks[n]} marks)" for n in scarce
        )
        raise InputError(
            f"Each type needs {MIN_NUCLEI} marked nuclei at least, but {found}. "
            "Mark more, or merge types with --rename OLD=NEW."
        )
    features = tuple(
        Feature(column, *np.nanpercentile(table[column], [1, 50, 99]).tolist())
        for column in COLUMNS
        if column in table and table[column].notna().any()
    )
    inputs = inputs_of(features, table, examples.appearance)
    targets, folds = table["type"].map(names.index).to_numpy(int), assign_folds(table)
    scores = np.empty((len(table), len(names)))
    for number in np.unique(folds.numbers):
        is_left_out = folds.numbers == number
        weights, biases = _fit(inputs[~is_left_out], targets[~is_left_out])
        scores[is_left_out] = inputs[is_left_out] @ weights + biases
    sharpness = _sharpness(scores, targets)
    layer = Layer(*(sharpness * part for part in _fit(inputs, targets)))
    model = TypeModel(
        tuple(names), type_colours(names, examples.colours), features, examples.network, (layer,)
    )
    return Trained(model, folds, softmax(sharpness * scores, 1))


def _fit(inputs: np.ndarray, targets: np.ndarray) -> Layer:
    scaler = StandardScaler().fit(inputs)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=0.1, class_weight="balanced").fit(scaler.transform(inputs), targets)
    weights = fitted.coef_.T / scaler.scale_[:, None]
    biases = fitted.intercept_ - scaler.mean_ @ weights
    if len(biases) == 1:  # Two types share one score.
        return Layer(np.c_[-weights, weights] / 2, np.r_[-biases, biases] / 2)
    return Layer(np.ascontiguousarray(weights), biases)


def _sharpness(scores: np.ndarray, targets: np.ndarray) -> float:
    """The factor that makes left-out `scores` likeliest. As in Platt's method, no mark is held certain."""
    count, types = scores.shape
    wanted = (np.eye(types)[targets] * count + 1) / (count + types)
    best = minimize_scalar(
        lambda factor: -(wanted * log_softmax(factor * scores, 1)).sum(), bounds=(0.01, 10)
    )
    return float(best.x)
