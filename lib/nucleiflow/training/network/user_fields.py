"""The user's labelled fields and corrected boxes, in the colours that the network sees in a run."""

from collections.abc import Sequence

import cv2
import numpy as np

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.errors import InputError
from nucleiflow.evaluation.corrections import CorrectedField
from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.segmentation import Fitted
from nucleiflow.segmentation.members.network import restained_levels
from nucleiflow.segmentation.preparation import evened_colour
from nucleiflow.settings import Settings
from nucleiflow.slides.examination import Examination
from nucleiflow.stain_types import HE
from nucleiflow.training.network.targets import TrainingField, training_field

UserField = LabelledField | CorrectedField

CONTEXT_UM = 28  # round a box. With this much, crops are centred all over the box and not beyond it.
MAX_UNCORRECTED_PATCHES = 96

_WHITE = np.full(3, 255)


def as_training_field(field: UserField, settings: Settings) -> TrainingField:
    """`field` as a run with `settings` shows it to the network, with its targets."""
    if isinstance(field, LabelledField):
        rgb, labels = field.read()
        image = InspectedImage.of(rgb, field.mpp, settings)
        seen = _as_seen(rgb, image, image.fitted(settings), settings)
        return training_field(seen, labels, field.mpp, _WHITE)
    grid, (rgb, labels, is_known) = field.slide.grid, field.for_training(CONTEXT_UM)
    mpp = min(grid.mpp_y, grid.mpp_x)
    square_size = round(rgb.shape[1] * grid.mpp_x / mpp), round(rgb.shape[0] * grid.mpp_y / mpp)
    rgb = _as_seen(cv2.resize(rgb, square_size), field.slide.examined, field.slide.fitted(settings), settings)
    labels, known = (
        cv2.resize(plane.astype(np.int32), square_size, interpolation=cv2.INTER_NEAREST_EXACT)
        for plane in (labels, is_known)
    )
    return training_field(rgb, labels, mpp, _WHITE, known > 0)


def uncorrected_tissue(fields: Sequence[UserField]) -> list[TrainingField]:
    """Patches from all over the slides that any of `fields` lie on, without labels."""
    slides = dict.fromkeys(field.slide for field in fields if isinstance(field, CorrectedField))
    patches = [
        (rgb, slide.glass)
        for slide in slides
        for rgb, analysed in slide.examined.samples
        if analysed.mean() > 0.5
    ]
    return [
        training_field(rgb, np.zeros(rgb.shape[:2], np.int32), ANALYSIS_MPP, np.array(glass))
        for rgb, glass in patches[:: len(patches) // MAX_UNCORRECTED_PATCHES + 1]
    ]


def _as_seen(rgb: np.ndarray, examined: Examination, fitted: Fitted, settings: Settings) -> np.ndarray:
    stain_type, grid = examined.stain_type, examined.grid
    if settings.stain_type == "auto" and stain_type is not HE:
        raise InputError(
            f"Some fields have the stain {stain_type.name}, and each stain has its own network. Train on one "
            f"stain at a time, and name it: --set stain_type={stain_type.name}."
        )
    state = fitted.members[[member.kind for member in settings.recipe.members].index("network")]
    return cv2.LUT(evened_colour(rgb, grid), restained_levels(state, fitted.stain).round().astype(np.uint8))
