"""A labelled field as the members see it."""

from nucleiflow.api.image import InspectedImage
from nucleiflow.segmentation import Fitted
from nucleiflow.segmentation.members import Patch
from nucleiflow.segmentation.preparation import evened_colour
from nucleiflow.settings import Settings


def prepared(image: InspectedImage, settings: Settings) -> tuple[Fitted, Patch]:
    """Fits the recipe of `settings` to `image` as the workflow would, and makes one patch of all of it."""
    fitted = image.fitted(settings)
    preparation = image.segmenter(fitted, settings).preparation
    return fitted, preparation.patch(evened_colour(image.rgb, image.grid), image.analysed)
