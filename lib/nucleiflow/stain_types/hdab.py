"""Haematoxylin and DAB: nuclei from faint blue to black, in tissue that is otherwise nearly clear."""

import numpy as np

from nucleiflow.features.catalogue import COLUMNS, DAB_COLUMNS
from nucleiflow.settings.members import Network
from nucleiflow.stain.density import H_AND_E, Dyes, Glass
from nucleiflow.stain.reference import StainReference, estimate_reference
from nucleiflow.stain.spots import find_spots, hues
from nucleiflow.stain_types.base import Samples, StainType
from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.glass import glass_or_palest
from nucleiflow.tissue.ink import find_ink
from nucleiflow.tissue.mask import TissueRule
from nucleiflow.tissue.morphology import grow, joined_to, local_mean, without_gaps, without_specks

TEXTBOOK = Dyes(H_AND_E.haematoxylin, (0.27, 0.57, 0.78), "dab")  # Ruifrok and Johnston's
FEWEST_SPOTS, MANY_SPOTS = 16, 300
MOST_PINK, PLAINLY_PINK = 0.1, 0.4  # shares of the stain round the spots
LEAST_BROWN = 0.015  # of the area round the spots
DENSEST_OD = 0.8  # Darker spots lose their colour.
TEXTBOOK_SPOTS = 5  # The textbook's colour counts for as much as this many of the slide's spots.


def _resembles(samples: Samples, glass: Glass) -> bool:
    """Whether there are blue or brown nuclei, and no eosin. Melanin and haemosiderin come with eosin."""
    spots = find_spots(samples, glass)
    if len(spots.density) < FEWEST_SPOTS or _pink_share(spots.surroundings) > MOST_PINK:
        return False
    cool, purple = hues(spots.detail)  # A faint nucleus may be bluer than its ground, and yet not blue.
    if np.mean(_is_brown(spots.density) | ((cool > 0.08) & (purple > -0.12))) < 0.2:
        return False
    ground = np.median(spots.ground, 0)
    red, green, blue = ground
    purple_od, blueness = green - (red + blue) / 2, np.quantile(spots.density @ [1, 0, -1], 0.9)
    if red - blue > max(0.1, 0.6 * blueness) or purple_od < -0.06:  # another dye, which is blue or green
        return False
    # H&E may hold next to no eosin. It then has a purple ground, and no brown.
    is_blue = hues(ground)[0] > (0.19 if purple_od > 0.03 else 0.05) and len(spots.density) > MANY_SPOTS
    if is_blue or _is_brown(spots.surroundings).mean() > LEAST_BROWN:
        return bool(purple_od < 0.05 + 0.1 * ground.mean())
    return bool(purple_od < max(0.008, 0.16 * ground.mean()))


def _is_brown(density: np.ndarray) -> np.ndarray:
    cool, purple = hues(density)
    return (cool < -0.1) & (purple < 0.1) & (density.mean(1) > 0.2)


def _is_ruled_out(samples: Samples, glass: Glass) -> bool:
    return _pink_share(find_spots(samples, glass).surroundings) > PLAINLY_PINK


def _pink_share(density: np.ndarray) -> float:
    """How much of the stain in (n, 3) `density` absorbs more green than haematoxylin and DAB can."""
    grey, (cool, purple) = density.mean(1), hues(density)
    weights = np.minimum(grey, 0.3) * (grey > 0.04)
    return float(weights[purple > 0.14 + 0.21 * cool].sum() / max(weights.sum(), 1e-6))


def _reference_of(samples: Samples, glass: Glass) -> StainReference:
    """Black has no colour to tell it from haematoxylin, so it is left out."""
    lighter = [(rgb, mask & ~grow(rgb[..., 2] < glass[2] / 5, 4)) for rgb, mask in samples]
    return estimate_reference(lighter, glass, _dyes_of(samples, glass))


def _dyes_of(samples: Samples, glass: Glass) -> Dyes:
    """The colours of the bluer half of the blue nuclei, and of the browner half of the brown ones."""
    density = find_spots(samples, glass).density
    density = density[(density.mean(1) > 0.05) & (density.mean(1) < DENSEST_OD)]
    density = density[hues(density)[0].argsort(kind="stable")]
    blue, brown = density[hues(density)[0] > 0.03], density[_is_brown(density)]
    blue, brown = blue[len(blue) // 2 :], brown[: (len(brown) + 1) // 2]
    haematoxylin = _colour_of(blue, TEXTBOOK.haematoxylin)
    if len(blue):  # A brown nucleus holds up to as much counterstain as the others.
        held = (brown @ Dyes(haematoxylin, *TEXTBOOK[1:]).unmix[:, 0]).clip(0, np.median(blue @ haematoxylin))
        brown = brown - np.outer(held, haematoxylin)
    return Dyes(haematoxylin, _colour_of(brown, TEXTBOOK.second), TEXTBOOK.second_name)


def _colour_of(density: np.ndarray, textbook: tuple[float, float, float]) -> tuple[float, float, float]:
    directions = density / np.linalg.norm(density, axis=1, keepdims=True)
    total = directions.sum(0) + TEXTBOOK_SPOTS * np.array(textbook)
    red, green, blue = (total / np.linalg.norm(total)).round(3).tolist()
    return red, green, blue


def _stained(colours: Colours, threshold: float) -> np.ndarray:
    """A faint counterstain shows as texture, with a blue or brown nucleus here and there. Dust is grey."""
    tint = np.abs(colours.red - colours.blue) + colours.purple.clip(0)
    dyed = (tint > 1.5 * threshold + 0.1 * colours.mean) & (colours.roughness > 0.7)
    textured = (colours.roughness > 1) & (colours.mean > threshold)
    # In stroma, nothing may show but a nucleus every few squares.
    return without_gaps((dyed | textured) & grow(local_mean(dyed, 4) > 0.04, 2), 3)


def _near_brown(light: np.ndarray) -> np.ndarray:
    red, green, blue = (channel.astype(np.int16) for channel in light)
    is_brown = (red > blue + 12) & (green >= blue - 4) & (red < 2.5 * green + 30) & (green < 170)
    return local_mean(is_brown, 8) > 0.04


def _padding(black: np.ndarray, overview: np.ndarray) -> np.ndarray:
    """Black DAB lies among brown."""
    return joined_to(black & ~_near_brown(np.moveaxis(overview, 2, 0)), black) if black.any() else black


def _ink(colours: Colours) -> np.ndarray:
    """Crowded nuclei can be as blue, red or black as ink, but they have texture or lie among brown."""
    ink = find_ink(colours)
    if not ink.any():
        return ink
    no_stain = (colours.purple < -0.15) & (colours.red > colours.blue - 0.1) | (
        colours.red - colours.blue > 0.9
    )
    is_film = colours.smooth & (colours.mean > 0.05) & ~_near_brown(np.array(colours.light))
    return joined_to(without_specks(is_film | no_stain, 1) & ink, ink)


def _no_folds(colours: Colours, stained: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """A band of positive cells looks like a fold, and leaving it out would lower the index."""
    return np.zeros_like(stained)


_ANY_COLOUR = {"signal": "darkness", "min_blueness": 0.0}
# Beside black nuclei, faint ones neither stand out nor get a threshold's vote.
_HYBRID = {
    "members": (Network(),),
    "mask_level": 0.45,
    "darkness_weight": 0.055,
    "relief_smoothing_um": (0.0, 0.5),
    "marker_dip": 0.16,
    "compression_easing": 0.6,
    "ellipse_bits": 16.5,
    "misfit_bits": 0.36,
    "size_bits": 3.0,
    "overrule_bits": 5.0,
    "joining_depth": 2.0,  # off: it takes touching brown nuclei for one
    "min_agreement": 0.6,
    "min_relief": 0.45,
    "min_prominence": -100.0,
    "min_faint_agreement": 0.0,
    "outline_level": 0.5,
}
_CLASSICAL = {"contrast_floor_od": 0.3, "signal_centre": 0.1, "signal_width": 0.4, "min_prominence": 0.0}
HDAB = StainType(
    name="hdab",
    resembles=_resembles,
    is_ruled_out=_is_ruled_out,
    reference_of=_reference_of,
    tissue=TissueRule(glass_or_palest, _stained, _padding, _ink, _no_folds),
    columns={name: column for name, column in COLUMNS.items() if "eosin" not in name} | DAB_COLUMNS,
    weights="network_hdab.onnx",
    recipes={"hybrid": _ANY_COLOUR | _HYBRID, "classical": _ANY_COLOUR | _CLASSICAL},
)
