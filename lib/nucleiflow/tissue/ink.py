"""Marker ink, on glass or over tissue."""

import cv2
import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import grow, joined_to, local_mean, shrink, without_specks

FADE_SQUARES, RIM_SQUARES = 16, 2


def find_ink(colours: Colours) -> np.ndarray:
    """Which squares are ink, by their `colours`.

    Ink starts from areas that are vivid and smooth, or of a colour that H&E never has, and takes in the
    weaker shades that adjoin them.
    """
    red, green, blue, purple = colours.red, colours.green, colours.blue, colours.purple
    cool, warm = red - blue, np.minimum(green, blue) - red
    reddish, bluish = blue > 0.62 * green, red > 0.92 * green
    # Grey is judged on transmitted light too, in which even the darkest lymphoid tissue stays purple.
    light_red, light_green, light_blue = (channel.astype(np.int16) for channel in colours.light)
    grey = (light_red + light_blue - 2 * light_green < 12) | (purple < 0.12 * green)

    unlike_stain = (red > green) | (purple < 0.15 * green) | reddish
    bare = colours.smooth & unlike_stain & (colours.mean > 0.015)  # with no tissue under it
    vivid = (bluish & (cool > 0.15)) | (purple < -0.04) | (grey & (colours.least > 0.4))
    film = _film_on_glass(colours)
    bare |= grow(film, 3) | (colours.smooth & (colours.mean > 0.015) & grow(film, 5))
    seeds = without_specks(bare & vivid, 1) | film
    # For each colour: what is surely ink, the least radius of an area of it, and what is ink beside it.
    shades = (
        (purple < -0.1, 0, (purple < -0.01) & (red > green + 0.05)),  # green and yellow
        (bluish & (cool > 0.55), 1, bluish & (cool > 0.28)),
        ((blue > 0.75 * green) & (warm > 0.72), 2, reddish & (warm > 0.5)),
        (grey & (colours.least > 0.7), 2, grey & (colours.least > 0.45)),  # black
    )
    ink = seeds.copy()
    for certain, radius, likely in shades:
        ink |= joined_to(without_specks(certain, radius) | (grow(seeds, 2) & likely), likely)
    return grow(joined_to(grow(ink, 1), bare & grow(ink, FADE_SQUARES)), RIM_SQUARES)


def _film_on_glass(colours: Colours) -> np.ndarray:
    """Ink that has a colour of tissue, such as purple or faint red.

    Unlike blurred tissue, it is even along its stroke or else of one hue. Unlike colloid, it lies on glass.
    """
    green, coloured = colours.green, colours.chroma > 0.04 + 0.2 * colours.mean
    film = without_specks(colours.smooth & (coloured | (colours.mean > 0.15)), 2)
    if not film.any():
        return film
    is_plain = (_least_curvature(green) < 0.006 + 0.02 * green) | (_spread_of_hue(colours) < 0.0045)
    core = without_specks(film & is_plain, 1)
    film = joined_to(core, film & grow(core, 4))
    textured = without_specks(local_mean(~colours.smooth, 1) > 0.6, 2)  # a stroke's own edge is thinner
    shore = joined_to(shrink(colours.open_glass, 2), ~textured & grow(film, FADE_SQUARES))
    # Serum and colloid can lie open at a section's edge, so their colour is ink only well away from it.
    eosin = (colours.red < 0.3 * green) & (colours.blue > 0.15 * green) & (colours.blue < 0.62 * green)
    return joined_to(film & shore & ~(eosin & grow(textured, FADE_SQUARES)), film)


def _least_curvature(density: np.ndarray) -> np.ndarray:
    """The mean second difference over 24 um in the direction where it is least: along a stroke."""
    curvatures = []
    for y, x in ((0, 3), (1, 3), (2, 2), (3, 1), (3, 0), (3, -1), (2, -2), (1, -3)):
        weights = np.zeros((7, 7), np.float32)
        weights[3, 3], weights[3 + y, 3 + x], weights[3 - y, 3 - x] = -2, 1, 1
        curvatures.append(local_mean(np.abs(cv2.filter2D(density, -1, weights)), 3))
    return np.minimum.reduce(curvatures)


def _spread_of_hue(colours: Colours) -> np.ndarray:
    """The mean angle, in radians, between the colours of nearby squares and their common one."""
    density = np.dstack([colours.red, colours.green, colours.blue]) + np.float32(1e-3)
    own, common = (od / np.linalg.norm(od, axis=2, keepdims=True) for od in (density, local_mean(density, 3)))
    return local_mean(np.linalg.norm(own - common, axis=2), 3)
