"""Runs a method on labelled fields, and keeps what each kind of score needs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nucleiflow.api.describe import describe_nuclei
from nucleiflow.cell_types import model_in
from nucleiflow.cell_types.names import Agreement, agree
from nucleiflow.errors import InputError
from nucleiflow.evaluation.centres import MATCHING_UM, Detection, centres_px, match_centres
from nucleiflow.evaluation.corrections import CorrectedField
from nucleiflow.evaluation.fields import POINTS, LabelledField
from nucleiflow.evaluation.labelled_set import LabelledSet
from nucleiflow.evaluation.scores import Scores, score
from nucleiflow.evaluation.sizes import Fates, fates
from nucleiflow.evaluation.type_scores import Verdict, verdicts
from nucleiflow.settings import Settings


class Outcome(NamedTuple):
    """Of one field. The first two need outlines, the third points, and the last a model of types as well."""

    scores: Scores | None
    fates: Fates | None
    detection: Detection | None
    verdicts: list[Verdict]


class Scorer:
    """Scores fields one by one. What cannot be scored raises InputError here, before any work.

    Args:
        labelled: The fields' set.
        settings: The method, and any model of types.
        renames: New names for the model's types, by the old ones in `casefold`.
        radius_um: How far a found centre may lie from its labelled point.
    """

    def __init__(
        self,
        labelled: LabelledSet,
        settings: Settings,
        renames: Mapping[str, str] | None = None,
        radius_um: float = MATCHING_UM,
    ) -> None:
        self._points, self.settings, self.radius_um = labelled.points, settings, radius_um
        self.notes, self._model = list(labelled.notes), None
        self.agreement = Agreement({}, [], [])
        if settings.types.model is None:
            return
        if not labelled.types:
            self.notes.append(f"Types are not scored: that needs a {POINTS} with a type column.")
            return
        self._model = model_in(settings)
        assert self._model
        self.agreement = agree(labelled.types, self._model.names, renames or {})
        if not self.agreement.scored:
            raise InputError(
                f"The labels' types ({', '.join(labelled.types)}) are not the model's "
                f"({', '.join(self._model.names)}). Pair them with --rename OLD=NEW, or unset types.model."
            )
        self.notes += self.agreement.describe("the model")

    def score_box(self, box: CorrectedField) -> Outcome:
        """Finds the nuclei in a `box` of a corrected slide, and compares them with its outlines."""
        (truth, found), grid = box.compared(self.settings), box.slide.grid
        if found.any() and not truth.any():
            count = np.count_nonzero(np.unique(found))
            self.notes.append(f"{box.name} should be empty. Nuclei found there: {count:,}.")
        return Outcome(score(truth, found), fates(truth, found, (grid.mpp_x * grid.mpp_y) ** 0.5), None, [])

    def score(self, field: LabelledField) -> Outcome:
        """Finds the nuclei of `field`, and compares them with its labels."""
        points, model = self._points.get(field.image), self._model
        rgb, truth = (field.read_image(), None) if points and field.labels is None else field.read()
        places_px = points.places_px(rgb.shape) if points else None
        found = describe_nuclei(rgb, field.mpp, self.settings, with_columns=bool(model and model.columns))
        outcome = Outcome(None, None, None, [])
        if truth is not None:
            outcome = Outcome(score(truth, found.labels), fates(truth, found.labels, field.mpp), None, [])
        if points is None or places_px is None:
            return outcome
        centres_um = centres_px(found.labels) * field.mpp
        partners = match_centres(places_px * field.mpp, centres_um, self.radius_um)
        if model and model.stain_type != found.stain_type:
            raise InputError(
                f"{field.image} was taken for the stain {found.stain_type}, but the model of types is for "
                f"{model.stain_type}. Unset types.model, or set stain_type if that is a mistake."
            )
        if model:
            chances = model.chances(found.columns, found.appearance)
            outcome.verdicts.extend(verdicts(points.types, partners, chances, self.agreement))
        return outcome._replace(detection=Detection(len(partners), len(centres_um), int(sum(partners >= 0))))
