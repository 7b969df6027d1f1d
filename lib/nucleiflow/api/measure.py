"""`nucleiflow.measure`."""

import numpy as np
import pandas as pd

from nucleiflow.api.image import ArraySlide, InspectedImage
from nucleiflow.core.arrays import checked_glass, checked_image, checked_labels
from nucleiflow.core.grid import Box
from nucleiflow.core.masks import Masks
from nucleiflow.core.threads import one_blas_thread
from nucleiflow.errors import InputError
from nucleiflow.features.immunoscores import grade_columns
from nucleiflow.features.neighbours import neighbour_features
from nucleiflow.features.nucleus import measure_nuclei
from nucleiflow.settings import Settings
from nucleiflow.settings.dab import DabSettings
from nucleiflow.slides.survey import find_glass
from nucleiflow.stain.density import Glass
from nucleiflow.stain.reference import StainReference
from nucleiflow.stain_types import HE, STAIN_TYPES
from nucleiflow.tissue.discs import ground_of
from nucleiflow.tissue.squares import TISSUE, squares_under


@one_blas_thread()
def measure(
    rgb: np.ndarray,
    labels: np.ndarray,
    mpp: float | tuple[float, float],
    glass: Glass | None = None,
    reference: tuple[float, float] | None = None,
    stain_type: str = "auto",
) -> pd.DataFrame:
    """Measures every labelled nucleus, as the workflow does.

    Args:
        rgb: An 8-bit H&E or H-DAB image, of shape (height, width, 3).
        labels: Integers of shape (height, width): 0 for background, and any other id for a nucleus.
        mpp: Micrometres per pixel; or their height and width, if those differ.
        glass: The colour at which optical density is zero. By default, what the workflow would estimate.
        reference: The densities of haematoxylin and eosin that normalised columns are divided by. By default,
            likewise. With it, the image is taken for H&E.
        stain_type: `"he"` or `"hdab"`. By default, what the workflow would take it for.

    Returns:
        One row for each id, ascending, with the id as `nucleus_id`.
    """
    rgb, grid = checked_image(rgb, mpp)
    ids, masks = Masks.from_labels(checked_labels(labels, rgb.shape[:2]))
    analysed, window = np.ones(grid.shape, bool), Box(0, 0, *grid.shape)
    if stain_type not in ("auto", *STAIN_TYPES):
        raise InputError(f"stain_type is {stain_type!r}. Pass 'auto', or one of {', '.join(STAIN_TYPES)}.")
    if reference is None:
        inspected = InspectedImage.of(
            rgb, mpp, Settings.model_validate({"stain_type": stain_type}), to_segment=False
        )
        image, glass = inspected.rgb, inspected.glass if glass is None else checked_glass(glass)
        stain = inspected.stain_type
        # A crop may be too small to count as tissue.
        strengths = stain.reference_of(inspected.samples or [(image, analysed)], glass)
    elif stain_type in ("auto", HE.name):
        with ArraySlide(rgb, grid) as slide:
            image, glass = slide.resampled, find_glass(slide) if glass is None else checked_glass(glass)
        stain, strengths = HE, _checked_reference(reference)
    else:
        raise InputError(f"reference gives the strength of eosin, which {stain_type} lacks. Leave it out.")
    columns = measure_nuclei(masks, np.arange(len(ids)), image, analysed, window, grid, glass, strengths)
    columns |= grade_columns(columns, DabSettings().thresholds_od)
    points_um = np.column_stack([columns["x_px"] * grid.mpp_x, columns["y_px"] * grid.mpp_y])
    ground = ground_of(np.full(squares_under(window).shape, TISSUE, np.uint8), grid, points_um, points_um[:0])
    columns |= {"nucleus_id": ids.astype(np.int64), **neighbour_features(points_um, points_um[:0], ground)}
    return _as_frame({name: columns[name] for name in stain.columns if name in columns})


def _checked_reference(reference: tuple[float, float]) -> StainReference:
    densities = np.asarray(reference)
    if (
        densities.shape != (2,)
        or densities.dtype.kind not in "iuf"
        or not all(0 < od < 5 for od in densities)
    ):
        raise InputError(
            f"reference is {reference!r}. Pass the optical densities of haematoxylin and eosin, "
            "each above 0 and below 5."
        )
    return StainReference(*densities.astype(float).tolist())


def _as_frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """pandas takes one array in half the time that it takes 90, which shows on a small field."""
    frame = pd.DataFrame(np.array(list(columns.values()), float).T, columns=list(columns), copy=False)
    for place, values in enumerate(columns.values()):
        if values.dtype != float:
            frame.isetitem(place, values)
    return frame
