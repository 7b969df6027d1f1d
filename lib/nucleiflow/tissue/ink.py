"""Marker ink, on glass or over tissue."""

import numpy as np

from nucleiflow.tissue.colours import Colours
from nucleiflow.tissue.morphology import grow, joined_to, without_specks

RIM_CELLS = 2


def find_ink(colours: Colours) -> np.ndarray:
    """Patches of a colour that H&E never has, and what adjoins them in a weaker shade of it."""
    red, green, blue, purple = colours.red, colours.green, colours.blue, colours.purple
    cool, warm = red - blue, np.minimum(green, blue) - red
    reddish = blue > 0.62 * green
    # In the light that is left, even the darkest lymphoid tissue is purple.
    grey = (colours.light[0] / 2 + colours.light[2] / 2 - colours.light[1] < 6) | (purple < 0.12 * green)
    unlike_stain = (red > green + 0.02) | (purple < -0.01) | (reddish & (warm > 0.02))

    shades = (  # (certain, likely)
        (purple < -0.1, (purple < -0.01) & (red > green + 0.05)),  # green, yellow
        ((cool > 0.55) & (red > 0.92 * green), (cool > 0.3) & (red > 0.92 * green)),  # blue
        (reddish & (warm > 0.72), reddish & (warm > 0.55)),  # red
        (grey & (colours.least > 0.7), grey & (colours.least > 0.45)),  # black
    )
    on_glass = (
        colours.smooth & (colours.mean > 0.03) & (unlike_stain | (colours.chroma < 0.25 * colours.mean))
    )
    vivid = (cool > 0.15) & (red > green) | (purple < -0.04) | (warm > 0.25) | (colours.least > 0.4)
    ink = without_specks(on_glass & vivid, 2)
    for (certain, likely), least_radius in zip(shades, (0, 1, 2, 2), strict=True):
        ink |= joined_to(without_specks(certain | (ink & likely), least_radius), likely)
    # A stroke fades out, and its rim breaks the smoothness.
    return grow(joined_to(grow(ink, 1), on_glass), RIM_CELLS)
