"""Scores cell types on the public sets in DATA, as tables of Markdown.

`builtin` scores the network's own types on each set and organ. `learning` trains on some marked nuclei of an
organ, and scores on its other patients or fields.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import f1_score

from nucleiflow.cell_types import BUILTIN, load_model
from nucleiflow.cell_types.names import agree
from nucleiflow.evaluation.labelled_set import read_set, values_of
from nucleiflow.evaluation.printout import summary
from nucleiflow.evaluation.scorer import Scorer
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings
from nucleiflow.training.cell_types.examples import Examples
from nucleiflow.training.cell_types.fields import examples_in_folder
from nucleiflow.training.cell_types.folds import assign_folds
from nucleiflow.training.cell_types.linking import Ledger
from nucleiflow.training.cell_types.model import MIN_NUCLEI, train

BREAST, COLON, ORGANS = "types/brca-m2c", "nuclei/consep", "types/ocelot"
TITLES = {BREAST: "BRCA-M2C, breast", COLON: "CoNSeP, colon", ORGANS: "OCELOT, six organs"}
MARK_COUNTS = (100, 300, None)  # None for all
MARKED_FIELDS = 6  # that a few marks are drawn from
DRAWS = 3


def builtin_rows(data: Path, settings: Settings) -> Iterator[list[str]]:
    """A header, and a row for each set and organ."""
    yield [
        "Set",
        "Fields",
        "Centre F1",
        "Mean type F1",
        "F1 of each type",
        "Typed right",
        "Calibration error",
    ]
    for folder, title in TITLES.items():
        labelled = read_set(data / folder)
        scorer = Scorer(labelled, settings)
        groups = {title: [scorer.score(field) for field in labelled.fields]}
        organs = values_of(labelled.fields, "organ") if folder == ORGANS else []
        for organ in sorted(set(organs)):
            groups[f"OCELOT, {organ}"] = [
                o for o, own in zip(groups[title], organs, strict=True) if own == organ
            ]
        for name, outcomes in groups.items():
            values = summary(outcomes, types := scorer.agreement.scored)
            yield [
                name,
                str(len(outcomes)),
                *(f"{values[key]:.2f}" for key in ("centre_f1", "mean_type_f1")),
                ", ".join(f"{values[f'f1_{one}']:.2f}" for one in types),
                f"{values['typed_right']:.0%}",
                f"{values['calibration_error']:.2f}",
            ]


def taken(examples: Examples, rows: np.ndarray) -> Examples:
    """Those `rows` of `examples`."""
    table = examples.table.iloc[rows].reset_index(drop=True)
    ledger = Ledger(Counter(table["type"]))
    return examples._replace(table=table, appearance=examples.appearance[rows], ledger=ledger)


def drawn(examples: Examples, count: int, rng: np.random.Generator) -> Examples:
    """`count` of the `examples`, from a few fields, with enough of each type."""
    slides, types = examples.table["slide"], examples.table["type"].to_numpy()
    while True:
        chosen = slides.isin(rng.permutation(slides.unique())[:MARKED_FIELDS])
        rows = rng.permutation(np.flatnonzero(chosen))[:count]
        if min(sum(types[rows] == name) for name in set(types)) >= MIN_NUCLEI:
            return taken(examples, rows)


def learnt_f1(examples: Examples, count: int | None, seed: int) -> float:
    """Mean F1 over the types of `examples`, each fold typed by a model of `count` marks from the others."""
    folds, rng = assign_folds(examples.table).numbers, np.random.default_rng(seed)
    called = np.empty(len(folds), object)
    for number in np.unique(folds):
        rest, unseen = (
            taken(examples, np.flatnonzero(among)) for among in (folds != number, folds == number)
        )
        model = train(drawn(rest, count, rng) if count else rest).model
        called[folds == number] = np.array(model.names)[model.predict(unseen.table, unseen.appearance)[0]]
    return f1_score(examples.table["type"], called, average="macro")


def learning_rows(data: Path, settings: Settings) -> Iterator[list[str]]:
    """A header, and a row for each organ."""
    yield ["Set", "builtin", *(f"{count or 'All'} marks" for count in MARK_COUNTS), "All, without appearance"]
    organs = sorted(set(values_of(read_set(data / ORGANS).fields, "organ")))
    sets = {TITLES[BREAST]: (BREAST, [("split", "val")]), TITLES[COLON]: (COLON, [])}
    for title, (folder, where) in (sets | {f"OCELOT, {o}": (ORGANS, [("organ", o)]) for o in organs}).items():
        examples = examples_in_folder(data / folder, settings, where=where)
        builtin = load_model(BUILTIN, examples.head)
        agreement = agree(sorted(examples.ledger.marks), builtin.names, {})
        examples = taken(examples, np.flatnonzero(examples.table["type"].isin(agreement.scored)))
        called = np.array([*agreement.called.values()])[builtin.predict({}, examples.appearance)[0]]
        scores = [
            f1_score(examples.table["type"], called, average="macro"),
            *(
                np.mean([learnt_f1(examples, n, seed) for seed in range(DRAWS if n else 1)])
                for n in MARK_COUNTS
            ),
            learnt_f1(examples.without_appearance(), None, 0),
        ]
        yield [title, *(f"{score:.2f}" for score in scores)]


@click.command(help=__doc__)
@click.argument("table", type=click.Choice(["builtin", "learning"]))
@click.argument("data", type=Path)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="One setting.")
def main(table: str, data: Path, overrides: tuple[str, ...]) -> None:
    settings = load_settings(None, [f"types.model={BUILTIN}", *overrides])
    for number, row in enumerate((builtin_rows if table == "builtin" else learning_rows)(data, settings)):
        print(f"| {' | '.join(row)} |" + ("" if number else "\n" + "| --- " * len(row) + "|"), flush=True)


if __name__ == "__main__":
    main()
