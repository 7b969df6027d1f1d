"""Whether the red and blue of an H&E image were swapped, which leaves it purple and pink.

Haematoxylin and eosin both absorb about half as much blue as green. They differ in red, which haematoxylin
absorbs and eosin passes. So in H&E blue follows green, red varies on its own, and nuclei stand out in red.
Swapped, each of these is the other way round.
"""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from nucleiflow.stain.density import Glass

SWAPPED = (
    "red and blue are swapped, as when a program that keeps pixels as BGR saves them as RGB. "
    "Convert the scanner's own file again, with the channels in the order red, green, blue."
)

REDUCTION = 2  # to 1 um/px
BLOB_SIGMA_PX, SURROUND_SIGMA_PX = 1.2, 4
LEAST_BLOB_OD, LEAST_STAIN_OD = 0.05, 0.1
FEWEST_BLOBS = 10
# Free blue over free red. It is about 0.3 to 0.6 in H&E, and has reached 1.33 in a small real field.
SUSPECT_FREEDOM, CERTAIN_FREEDOM = 1.4, 1.7
FLARE = 8  # grey levels, added so that noise in the darkest pixels does not outweigh the rest

Verdict = Literal["certain", "suspected"]


class Hues(NamedTuple):
    """How the colour of tissue varies. Detail is optical density against the surroundings, so it has no cast.

    A hue is red density less blue, over green: positive for haematoxylin, and negative for eosin and blood.
    """

    blobs: int  # dense spots of a nucleus's size
    blue_blob_share: float  # those whose detail is stronger in red than in blue
    brown_blob_share: float  # those that absorb more blue than green, as pigment and DAB do
    blob_hue: float
    ground_hue: float  # of the stained tissue between them
    ground_greyness: float  # its red or blue density, whichever is more, over green
    red_slope: float  # of detail, on green's
    blue_slope: float
    free_red: float  # the deviation of the detail that green's does not explain, over green's deviation
    free_blue: float
    red_slope_beside_blue: float  # on green's, with blue held fixed: over 1 for haematoxylin with DAB


def judge_swap(samples: list[tuple[np.ndarray, np.ndarray]], glass: Glass) -> Verdict | None:
    """Whether red and blue were swapped. None if there is no sign of it, as with other stains.

    Args:
        samples: Patches of the analysis grid, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
    """
    hues = measure_hues(samples, glass)
    if hues is None or _has_other_dyes(hues):
        return None
    # One dye alone has no free detail but noise, and blood absorbs as much blue as green.
    if hues.free_blue > 0.07 and hues.blue_slope < 0.95:
        freedom, nuclei_are_red = hues.free_blue / hues.free_red, hues.blue_blob_share < 0.5
        if freedom > CERTAIN_FREEDOM and nuclei_are_red and hues.blobs >= 2 * FEWEST_BLOBS:
            return "certain"
        if freedom > SUSPECT_FREEDOM and (nuclei_are_red or hues.ground_hue > 0.1):
            return "suspected"
    # With little eosin, a swap leaves only red nuclei on a paler red. Eosin alone absorbs less red than that.
    all_red = hues.blobs >= 100 and hues.blue_blob_share < 0.05 and hues.blob_hue < hues.ground_hue + 0.06
    return "suspected" if all_red and hues.red_slope > 0.3 else None


def _has_other_dyes(hues: Hues) -> bool:
    """Whether the tissue holds what swapped H&E cannot. Pigment and DAB free the blue channel too."""
    # Pigment beside two stains frees red as well. Without that, a little brown is swapped blue margin ink.
    has_pigment = hues.brown_blob_share >= (0.15 if hues.free_red < 0.125 else 0.01)
    # A third dye on pink stroma, with some blue nuclei, is pigment too faint to look brown.
    has_pigment |= hues.free_red > 0.15 and hues.ground_hue < -0.15 and hues.blue_blob_share > 0.15
    absorbs_red = hues.red_slope > 0.68 or hues.red_slope_beside_blue > 0.95  # as true haematoxylin does
    return has_pigment or absorbs_red or hues.ground_greyness > 0.9


def measure_hues(samples: list[tuple[np.ndarray, np.ndarray]], glass: Glass) -> Hues | None:
    """What `judge_swap` goes by, from the same arguments. None if there is too little tissue to tell."""
    table = np.log10(np.add(glass, FLARE) / (np.arange(256)[:, None, None] + FLARE)).astype(np.float32)
    parts = [_examine(rgb, mask, table) for rgb, mask in samples if min(mask.shape) >= 2 * REDUCTION]
    if not parts:
        return None
    detail, blob_detail, blobs, ground = (
        np.concatenate(part, dtype=float) for part in zip(*parts, strict=True)
    )
    if len(blobs) < FEWEST_BLOBS or not len(ground):
        return None
    # A little is added, as if of noise, so that equal or constant channels can be solved for.
    moments = detail.T @ detail / len(detail) + 1e-8 * np.eye(3)
    slopes = moments[1] / moments[1, 1]
    free = np.sqrt((moments.diagonal() / moments[1, 1] - slopes**2).clip(0))
    red, green, blue = ground.mean(0)
    return Hues(
        blobs=len(blobs),
        blue_blob_share=float(np.mean(blob_detail[:, 0] > blob_detail[:, 2])),
        brown_blob_share=float(np.mean(blobs[:, 2] > blobs[:, 1])),
        blob_hue=float(np.median((blobs[:, 0] - blobs[:, 2]) / blobs[:, 1].clip(LEAST_BLOB_OD))),
        ground_hue=(red - blue) / green,
        ground_greyness=max(red, blue) / green,
        red_slope=slopes[0],
        blue_slope=slopes[2],
        free_red=free[0],
        free_blue=free[2],
        red_slope_beside_blue=np.linalg.solve(moments[1:, 1:], moments[0, 1:])[0],
    )


def _examine(rgb: np.ndarray, mask: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows of red, green and blue: the tissue's detail, the blobs' detail, their density and the ground's."""
    size = mask.shape[1] // REDUCTION, mask.shape[0] // REDUCTION
    analysed = mask[::REDUCTION, ::REDUCTION][: size[1], : size[0]]
    density = cv2.LUT(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), table)
    smoothed = cv2.GaussianBlur(density, (0, 0), BLOB_SIGMA_PX)
    detail = smoothed - cv2.GaussianBlur(density, (0, 0), SURROUND_SIGMA_PX)
    strength = detail[..., 0] + detail[..., 2]  # the same whether swapped or not
    peaks = (strength == cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > LEAST_BLOB_OD)
    blobs, ground = (
        np.nonzero(analysed & peaks),
        analysed & (strength < 0) & (density[..., 1] > LEAST_STAIN_OD),
    )
    some = np.s_[::3, ::3]
    return detail[some][analysed[some]], detail[blobs], smoothed[blobs], density[some][ground[some]]
