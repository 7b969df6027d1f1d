"""The colours of tissue classes, the same in every page and file."""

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


def css_colours(names: list[str]) -> dict[str, str]:
    """A CSS colour for each of the classes `names`, by its place in the list."""
    return {name: f"rgb{CLASS_COLOURS[i % len(CLASS_COLOURS)]}" for i, name in enumerate(names)}
