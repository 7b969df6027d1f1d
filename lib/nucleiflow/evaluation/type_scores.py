"""How well nuclei are typed, with those that were missed or made up counted too."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nucleiflow.cell_types.names import Agreement
from nucleiflow.evaluation.centres import Detection
from nucleiflow.evaluation.scores import ratio

NONE = ""  # the labelled type of a nucleus that has no point, and the called type of one that was missed
CONFIDENCE_BINS = 10


class Verdict(NamedTuple):
    """On one nucleus."""

    labelled: str
    called: str
    confidence: float


class ConfidenceBin(NamedTuple):
    """The matched nuclei whose confidence is from `low` up to `high`."""

    low: float
    high: float
    nuclei: int
    confidence: float
    right: float


class TypeScores(NamedTuple):
    confusion: Counter[tuple[str, str]]
    """By labelled and then called type. Either may be `NONE`."""
    by_type: dict[str, Detection]
    """A nucleus counts as matched only if its type is right."""
    mean_f1: float
    """Over the types that have a labelled nucleus."""
    accuracy: float
    """The share of matched nuclei that are typed right."""
    calibration: list[ConfidenceBin]
    calibration_error: float
    """The gap between confidence and the share that is right, averaged over the bins by their size."""


def verdicts(
    labelled: Sequence[str], partners: np.ndarray, chances: np.ndarray, agreement: Agreement
) -> list[Verdict]:
    """One for each nucleus, labelled or found, but for those whose labelled type is not scored.

    Args:
        labelled: The type of each labelled point.
        partners: The row of `chances` that each is matched with, or -1.
        chances: (found nuclei, the model's types).
        agreement: What those types count as. Where several count as one, their chances add up.
    """
    names = np.array(list(agreement.called.values()), object)
    called = names[chances.argmax(1)]
    confidence = (chances * (called[:, None] == names)).sum(1)
    calls = [*zip(called.tolist(), confidence.tolist(), strict=True), (NONE, np.nan)]
    unmatched = np.setdiff1d(np.arange(len(chances)), partners)
    pairs = zip(labelled, partners.tolist(), strict=True)
    return [
        *(Verdict(name, *calls[partner]) for name, partner in pairs if name in agreement.scored),
        *(Verdict(NONE, *calls[row]) for row in unmatched),
    ]


def score_types(pooled: Sequence[Verdict], names: Sequence[str]) -> TypeScores:
    """The scores of the types `names`, from the verdicts of any number of fields, `pooled`."""
    confusion = Counter(verdict[:2] for verdict in pooled)
    labelled, called = Counter(v.labelled for v in pooled), Counter(v.called for v in pooled)
    by_type = {name: Detection(labelled[name], called[name], confusion[name, name]) for name in names}
    f1s = [counts.f1 for counts in by_type.values() if counts.labelled]
    matched = [verdict for verdict in pooled if NONE not in verdict[:2]]
    is_right = np.array([verdict.labelled == verdict.called for verdict in matched])
    bins = _calibration(np.array([verdict.confidence for verdict in matched]), is_right)
    gaps = sum(one.nuclei * abs(one.confidence - one.right) for one in bins)
    return TypeScores(
        confusion,
        by_type,
        ratio(sum(f1s), len(f1s)),
        ratio(is_right.sum(), len(matched)),
        bins,
        ratio(gaps, len(matched)),
    )


def _calibration(confidence: np.ndarray, is_right: np.ndarray) -> list[ConfidenceBin]:
    places = np.minimum(confidence * CONFIDENCE_BINS // 1, CONFIDENCE_BINS - 1)
    bins = []
    for place in np.unique(places).tolist():
        among, low, high = places == place, place / CONFIDENCE_BINS, (place + 1) / CONFIDENCE_BINS
        bins.append(
            ConfidenceBin(low, high, int(among.sum()), confidence[among].mean(), is_right[among].mean())
        )
    return bins
