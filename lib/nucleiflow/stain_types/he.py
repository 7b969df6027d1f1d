"""Haematoxylin and eosin."""

import cv2
import numpy as np

from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.stain.density import Glass
from nucleiflow.stain.reference import estimate_reference
from nucleiflow.stain_types.base import Samples, StainType
from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.folds import find_folds
from nucleiflow.tissue.glass import estimate_glass
from nucleiflow.tissue.ink import find_ink
from nucleiflow.tissue.mask import TissueRule
from nucleiflow.tissue.morphology import grow, local_mean
from nucleiflow.tissue.staining import stained_densities


def _is_ruled_out(samples: Samples, glass: Glass) -> bool:
    """Whether little is purple or pink, or much is brown or sky blue. What is too faint to tell passes."""
    red, green, blue = stained_densities(samples, glass).T
    if not len(red):
        return False
    purple_or_pink = np.mean(
        (green > 1.08 * np.maximum(red, blue)) | ((green > 2.5 * red) & (green > 0.6 * blue))
    )
    brown = np.mean((blue > 1.05 * green) & (green > 1.05 * red) & (red > 0.35 * blue) & (blue > 0.25))
    sky_blue = np.mean((red > 1.15 * green) & (red > 1.5 * blue) & (red > 0.2))  # as trichrome's collagen is
    return bool(purple_or_pink <= 0.15 or sky_blue > 0.2 or brown >= max(0.02, 0.1 * purple_or_pink))


def _stained(colours: Colours, threshold: float) -> np.ndarray:
    """Faint H&E counts where it forms an area or a mesh; other colours only in broad, textured areas."""
    excess = colours.purple - 0.13 * colours.mean
    # Texture tells the thinnest cell walls from a tint of the glass, so rough squares need less colour.
    roughness = np.maximum(colours.roughness, local_mean(colours.roughness, 1))
    least = threshold * np.clip(0.7 / (roughness + 0.01), 0.3, 2.5)
    least += 0.04 * cv2.dilate(colours.chroma, np.ones((5, 5), np.uint8))  # JPEG smears colour over glass
    faint = (excess > least) & (colours.green > threshold)
    coloured = (colours.chroma > 2 * least + 0.15 * colours.mean) & ~colours.smooth
    broad = grow(local_mean(faint | coloured, 4) > 0.5, 4)
    stained = (excess > 3 * threshold + least) | (faint & (local_mean(faint, 4) > 0.07)) | (coloured & broad)
    # The edge of a coverslip is a dull line, often with a fringe of colour.
    dull = (colours.chroma < 0.3 * colours.mean) & (colours.mean > 0.1)
    return stained & ~(grow(dull, 1) & ~grow(local_mean(stained, 6) > 0.6, 6))


HE = StainType(
    name="he",
    resembles=lambda samples, glass: True,
    is_ruled_out=_is_ruled_out,
    reference_of=estimate_reference,
    tissue=TissueRule(estimate_glass, _stained, lambda black, overview: black, find_ink, find_folds),
    columns=COLUMNS,
)
