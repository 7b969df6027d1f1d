"""Scores as lines for the terminal, and as rows of a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nucleiflow.cell_types.names import Agreement
from nucleiflow.evaluation.centres import Detection, pooled_detection
from nucleiflow.evaluation.scorer import Outcome, Scorer
from nucleiflow.evaluation.scores import mean_scores
from nucleiflow.evaluation.sizes import median_area_sd_ratio, scores_by_size
from nucleiflow.evaluation.type_scores import NONE, TypeScores, score_types

TITLES = {
    "dice": "Dice",
    "aji": "AJI",
    "pq": "PQ",
    "f1": "F1",
    "count_error": "Count error",
    "area_bias": "Area bias",
    "accuracy": "Edulapuram accuracy",
}
_GROUP_TITLES = {
    "aji": "AJI",
    "pq": "PQ",
    "area_sd_ratio": "Area SD ratio",
    "centre_f1": "Centre F1",
    "mean_type_f1": "Mean type F1",
    "typed_right": "Typed right",
}


def summary(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, float]:
    """Every score that `outcomes` have, by its column's name. `names` are the scored types."""
    values: dict[str, float] = {}
    if scores := [outcome.scores for outcome in outcomes if outcome.scores]:
        values |= mean_scores(scores)._asdict()
        values["area_sd_ratio"] = median_area_sd_ratio([o.fates for o in outcomes if o.fates])
    if detections := [outcome.detection for outcome in outcomes if outcome.detection]:
        counts = pooled_detection(detections)
        values |= {f"{name}_centres": count for name, count in counts._asdict().items()}
        values |= {
            "centre_precision": counts.precision,
            "centre_recall": counts.recall,
            "centre_f1": counts.f1,
        }
    if names:
        types = _type_scores(outcomes, names)
        values |= {"mean_type_f1": types.mean_f1, "typed_right": types.accuracy}
        values["calibration_error"] = types.calibration_error
        values |= {f"f1_{name}": counts.f1 for name, counts in types.by_type.items()}
    return values


def field_rows(images: Sequence[str], outcomes: Sequence[Outcome], names: Sequence[str]) -> list[list[Any]]:
    """A header, and a row for each of `images` and its one of `outcomes`. `names` are the scored types."""
    fields = [summary([outcome], names) for outcome in outcomes]
    cells = ([x if isinstance(x, int) else f"{x:.4f}" for x in values.values()] for values in fields)
    return [["image", *fields[0]], *([image, *row] for image, row in zip(images, cells, strict=True))]


def lines(outcomes: Sequence[Outcome], scorer: Scorer) -> Iterator[str]:
    """The scores of all the `outcomes` that `scorer` gave, and its notes."""
    how = "means" if outcomes[0].scores else "pooled"
    yield f"method={scorer.settings.method}, {how} over {len(outcomes)} fields"
    values = summary(outcomes, [])
    if outcomes[0].scores:
        for name, title in TITLES.items():
            yield _line(
                title, format(values[name], "+.1%" if name in ("count_error", "area_bias") else ".3f")
            )
        yield _line("Area SD ratio", shown(values["area_sd_ratio"]))
        yield from _size_lines(outcomes)
    if outcomes[0].detection:
        yield (
            f"\nCentres within {scorer.radius_um:g} um: {values['matched_centres']:,} matched, "
            f"of {values['labelled_centres']:,} labelled and {values['found_centres']:,} found"
        )
        for name, title in {"precision": "precision", "recall": "recall", "f1": "F1"}.items():
            yield _line(f"Centre {title}", shown(values[f"centre_{name}"]))
    if names := scorer.agreement.scored:
        yield f"\nTypes by {scorer.settings.types.model}, with missed and extra nuclei counted"
        yield from _type_lines(_type_scores(outcomes, names), scorer.agreement)


def group_lines(
    title: str, groups: Sequence[str], outcomes: Sequence[Outcome], names: Sequence[str]
) -> list[str]:
    """A table with a row for each group of fields.

    Args:
        title: What the groups are.
        groups: That of each field.
        outcomes: That of each field.
        names: The scored types.
    """
    summaries = {
        group: summary([o for own, o in zip(groups, outcomes, strict=True) if own == group], names)
        for group in sorted(set(groups))
    }
    titles = _GROUP_TITLES | {f"f1_{name}": f"F1 {name}" for name in names}
    keys = [key for key in titles if key in next(iter(summaries.values()))]
    rows = (
        [group or "(empty)", str(groups.count(group)), *(shown(values[key]) for key in keys)]
        for group, values in summaries.items()
    )
    return aligned([[title, "Fields", *(titles[key] for key in keys)], *rows])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """An empty line, and then `rows` in columns: the first flush left, and the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["", *("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)]


def shown(value: float, form: str = ".3f") -> str:
    """`value` in a `form` of `format`, or a dash if it is undefined."""
    return "-" if np.isnan(value) else format(value, form)


def _line(title: str, value: str) -> str:
    return f"{title:<20} {value}"


def _type_scores(outcomes: Sequence[Outcome], names: Sequence[str]) -> TypeScores:
    return score_types([verdict for outcome in outcomes for verdict in outcome.verdicts], names)


def _size_lines(outcomes: Sequence[Outcome]) -> list[str]:
    rows = (
        [f"{size} um2", f"{nuclei:,}", shown(recall, ".1%"), shown(split, ".1%"), shown(bias, "+.1%")]
        for size, (nuclei, recall, split, bias) in scores_by_size(
            [o.fates for o in outcomes if o.fates]
        ).items()
    )
    return aligned([["Labelled size", "Nuclei", "Recall", "Split", "Bias in area"], *rows])


def _type_lines(scores: TypeScores, agreement: Agreement) -> Iterator[str]:
    yield _line("Mean type F1", shown(scores.mean_f1))
    yield _line("Typed right", f"{shown(scores.accuracy, '.1%')} of matched nuclei")
    yield _line("Calibration error", shown(scores.calibration_error))

    def rates(counts: Detection) -> list[str]:
        return [f"{counts.labelled:,}", *map(shown, (counts.precision, counts.recall, counts.f1))]

    by_type = ([name, *rates(counts)] for name, counts in scores.by_type.items())
    yield from aligned([["Type", "Labelled", "Precision", "Recall", "F1"], *by_type])
    called = [*dict.fromkeys(agreement.called.values()), NONE]
    confusion = (
        [
            row or "(no label)",
            *(f"{scores.confusion[row, name]:,}" if row or name else "-" for name in called),
        ]
        for row in [*agreement.scored, NONE]
    )
    yield from aligned([["Labelled \\ called", *called[:-1], "(missed)"], *confusion])
    bins = (
        [f"{low:.1f} to {high:.1f}", f"{nuclei:,}", f"{confidence:.1%}", f"{right:.1%}"]
        for low, high, nuclei, confidence, right in scores.calibration
    )
    yield from aligned([["Confidence", "Nuclei", "Mean", "Right"], *bins])
