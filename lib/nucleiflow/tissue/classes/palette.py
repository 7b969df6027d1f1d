"""The colours of tissue classes, the same in every page and file."""

from itertools import cycle

UNKNOWN = "unknown"  # the class of tissue unlike any that was taught
UNKNOWN_COLOUR = (20, 20, 20)

# After Okabe and Ito's and Tol's palettes for colour-blind readers.
CLASS_COLOURS = (
    (0, 114, 178),
    (240, 200, 50),
    (0, 158, 115),
    (230, 120, 40),
    (86, 180, 233),
    (204, 121, 167),
    (51, 34, 136),
    (153, 153, 51),
    (136, 34, 85),
    (68, 170, 153),
    (120, 120, 120),
    (17, 119, 51),
)


def class_colours(names: list[str]) -> list[tuple[int, int, int]]:
    """The RGB of each of the classes `names`. Unknown has its own, and the rest go by their order."""
    colours = cycle(CLASS_COLOURS)
    return [UNKNOWN_COLOUR if name == UNKNOWN else next(colours) for name in names]


def css_colours(names: list[str]) -> dict[str, str]:
    """The same for CSS, by the classes' `names`."""
    return {name: f"rgb{colour}" for name, colour in zip(names, class_colours(names), strict=True)}
