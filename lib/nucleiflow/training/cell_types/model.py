"""Fits a model of cell types to marked nuclei, and tests it on those that it was not fitted to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nucleiflow.cell_types.model import Feature, TypeModel, inputs_of
from nucleiflow.cell_types.model_file import MAX_TYPES
from nucleiflow.cell_types.names import agree
from nucleiflow.cell_types.palette import type_colours
from nucleiflow.errors import InputError
from nucleiflow.segmentation import TypeHead
from nucleiflow.training.cell_types.examples import COLUMNS, Examples
from nucleiflow.training.cell_types.fitting import Lessons, fit
from nucleiflow.training.cell_types.folds import Folds, assign_folds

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


def train(examples: Examples, renames: Mapping[str, str] | None = None) -> Trained:
    """Fits a model.

    Args:
        examples: The marked nuclei.
        renames: New names for builtin's types, by the old ones in `casefold`.

    Raises:
        InputError: If the types or their nuclei are too few, or the types too many.
    """
    table, names = examples.table, sorted(examples.ledger.marks, key=str.casefold)
    check_type_count(names)
    counts = table["type"].value_counts()
    if scarce := [name for name in names if counts.get(name, 0) < MIN_NUCLEI]:
        found = ", ".join(
            f"{n} has {counts.get(n, 0)} (of {examples.ledger.marks[n]} marked)" for n in scarce
        )
        raise InputError(
            f"Each type needs {MIN_NUCLEI} nuclei at least, but {found}. "
            "Mark more, or merge types with --rename OLD=NEW."
        )
    features = tuple(
        Feature(column, *np.nanpercentile(table[column], [1, 50, 99]).tolist())
        for column in COLUMNS
        if column in table and table[column].notna().any()
    )
    inputs = inputs_of(features, table, examples.appearance)
    targets, folds = table["type"].map(names.index).to_numpy(int), assign_folds(table)
    counterparts = _counterparts(names, examples.head, renames or {})
    layer, chances = fit(Lessons(inputs, targets, len(features), examples.head, counterparts), folds)
    colours = type_colours(names, examples.colours)
    model = TypeModel(tuple(names), colours, features, examples.network, layer, examples.stain_type)
    return Trained(model, folds, chances)


def _counterparts(names: list[str], head: TypeHead | None, renames: Mapping[str, str]) -> np.ndarray:
    """(the `head`'s types, `names`): which count as which."""
    called = list(agree(names, head.names, renames).called.values()) if head else []
    return np.array(called, object)[:, None] == np.array(names, object)
