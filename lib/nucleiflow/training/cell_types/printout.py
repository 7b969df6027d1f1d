"""What `nucleiflow train types` says of a new model."""

from collections.abc import Iterator, Mapping

import numpy as np

from nucleiflow.cell_types import BUILTIN, load_model
from nucleiflow.cell_types.names import Agreement, agree
from nucleiflow.evaluation.printout import aligned, shown
from nucleiflow.evaluation.type_scores import TypeScores, score_types, verdicts
from nucleiflow.training.cell_types.examples import Examples
from nucleiflow.training.cell_types.folds import Folds
from nucleiflow.training.cell_types.model import Trained


def lines(trained: Trained, examples: Examples, renames: Mapping[str, str]) -> Iterator[str]:
    """How the model was tested, and its scores beside builtin's.

    Args:
        trained: The model.
        examples: What it was fitted to.
        renames: New names for builtin's types, by the old ones in `casefold`.
    """
    names, types = list(trained.model.names), examples.table["type"].tolist()
    slides, unit, head = examples.table["slide"].nunique(), examples.unit, examples.head
    read = "the table's columns" + (" and the network's appearance" if examples.network else " alone")
    yield f"Learnt {len(names)} types from {len(types):,} nuclei on {_several(slides, unit)}, by {read}."
    yield from _how_tested(trained.folds, unit)

    def scored(chances: np.ndarray, agreement: Agreement) -> TypeScores:
        return score_types(verdicts(types, np.arange(len(types)), chances, agreement), agreement.scored)

    own = scored(trained.left_out_chances, agree(names, names, {}))
    columns, notes = [["Type", *names, "All"], ["Nuclei", *_counts(own, names)], *_rates(own, names, "")], []
    if head and (agreement := agree(names, head.names, renames)).scored:
        builtin = scored(load_model(BUILTIN, head).chances({}, examples.appearance), agreement)
        columns, notes = columns + _rates(builtin, names, "builtin "), agreement.describe(BUILTIN)
        if not agreement.unscored and builtin.mean_f1 > own.mean_f1:
            notes.append("builtin does better on these marks. Use it, or mark more nuclei on more slides.")
    elif head:
        notes = [f"No type is builtin's ({', '.join(head.names)}), so the two are not compared."]
    elif examples.network:
        notes = [f"The model needs the network that found these nuclei ({examples.network}), which is gone."]
        notes += ["Run the slides again and retrain, or pass --without-appearance."]
    yield from aligned([*zip(*columns, strict=True)])
    yield ""
    yield from notes


def _how_tested(folds: Folds, unit: str) -> Iterator[str]:
    rounds = folds.numbers.max() + 1
    if folds.groups == 1:
        yield (
            f"With one {unit}, none can be left out. Each type's nuclei were cut into {rounds} strips, and "
            f"each strip was left out in turn. Expect lower scores on other {unit}s."
        )
        return
    group = "patient" if folds.by_patient else unit
    yield f"Scores are on {group}s left out: {folds.groups} {group}s, in {rounds} rounds."
    if folds.split_types:
        yield (
            f"Too few of them have {' or '.join(folds.split_types)}, whose nuclei were left out in strips "
            f"instead. Expect lower scores for these on other {unit}s."
        )


def _several(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count > 1)}"


def _counts(scores: TypeScores, names: list[str]) -> list[str]:
    counts = [scores.by_type[name].labelled for name in names]
    return [f"{count:,}" for count in (*counts, sum(counts))]


def _rates(scores: TypeScores, names: list[str], prefix: str) -> list[list[str]]:
    """Two columns. The last row is empty unless every type has a score, since it could not be compared."""
    rates = [
        (one.recall, one.f1) if (one := scores.by_type.get(name)) else (np.nan, np.nan) for name in names
    ]
    rates.append((scores.accuracy, scores.mean_f1) if len(scores.by_type) == len(names) else (np.nan, np.nan))
    return [
        [f"{prefix}accuracy" if prefix else "Accuracy", *(shown(right, ".1%") for right, _ in rates)],
        [f"{prefix}F1", *(shown(f1) for _, f1 in rates)],
    ]
