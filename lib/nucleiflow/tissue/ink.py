"""Marker ink, on glass or over tissue."""

import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import grow, joined_to, without_specks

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
    red_ink = reddish & (warm > 0.22) & (colours.roughness < 1)  # muscle and keratin are nearly as red
    vivid = (bluish & (cool > 0.15)) | (purple < -0.04) | red_ink | (grey & (colours.least > 0.4))
    seeds = without_specks(bare & vivid, 1)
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
