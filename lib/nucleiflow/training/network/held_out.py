"""Keeps some fields out of training, and compares two networks on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nucleiflow.api.segment import segment
from nucleiflow.core.progress import with_progress
from nucleiflow.evaluation.corrections import CorrectedField
from nucleiflow.evaluation.printout import TITLES, aligned, shown
from nucleiflow.evaluation.scores import Scores, mean_scores, score
from nucleiflow.settings import Settings
from nucleiflow.training.network.user_fields import UserField

_FORMS = {"aji": ".3f", "pq": ".3f", "f1": ".3f", "count_error": "+.1%", "area_bias": "+.1%"}


class Trial(NamedTuple):
    """How one network did on the held-out fields."""

    means: Scores
    labelled: int
    found: int

    @property
    def merit(self) -> float:
        """PQ, as it is printed. Finding nothing where there is nothing is perfect."""
        return round(float(np.nan_to_num(self.means.pq, nan=1)), 3)


def split(fields: Sequence[UserField], share: float) -> tuple[list[UserField], list[UserField]]:
    """Those of `fields` to train on, and about `share` of them, evenly spaced, to hold out.

    Fields with and without nuclei are shared out apart, so that training has each kind that the user gave.
    """
    has_nuclei, held = np.array([_has_nuclei(field) for field in fields]), set[int]()
    for kind, fewest in ((has_nuclei, int(share > 0)), (~has_nuclei, 0)):
        indices = np.flatnonzero(kind)
        count = min(max(round(share * len(indices)), fewest), len(indices) - 1)
        held |= {int(indices[(2 * k + 1) * len(indices) // (2 * count)]) for k in range(count)}
    return [f for i, f in enumerate(fields) if i not in held], [fields[i] for i in sorted(held)]


def name_of(field: UserField) -> str:
    """What the user knows `field` as."""
    return field.name if isinstance(field, CorrectedField) else field.image.name


def try_on(fields: Sequence[UserField], settings: Settings) -> Trial:
    """Finds the nuclei of `fields` as a run with `settings` would, and scores them."""
    scores, counts = [], np.zeros(2, int)
    for field in with_progress(fields, "Scoring"):
        if isinstance(field, CorrectedField):
            truth, found = field.compared(settings)
        else:
            rgb, truth = field.read()
            found = segment(rgb, field.mpp, settings=settings)
        scores.append(score(truth, found))
        counts += [np.count_nonzero(np.unique(labels)) for labels in (truth, found)]
    return Trial(mean_scores(scores), *counts.tolist())


def comparison(before: Trial, after: Trial) -> Iterator[str]:
    """The lines of a table with a column for each of `before` and `after`."""
    rows = [
        [TITLES[name], *(shown(getattr(trial.means, name), form) for trial in (before, after))]
        for name, form in _FORMS.items()
    ]
    counts = [f"Nuclei ({before.labelled:,} labelled)", f"{before.found:,}", f"{after.found:,}"]
    yield from aligned([["Held-out fields", "Before", "After"], *rows, counts])


def _has_nuclei(field: UserField) -> bool:
    return bool(
        field.slide.count_in(field.shape) if isinstance(field, CorrectedField) else field.read()[1].any()
    )
