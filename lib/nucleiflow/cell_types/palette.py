"""The colours of cell types."""

from collections.abc import Mapping, Sequence

from nucleiflow.cell_types.model import Colour
from nucleiflow.tissue.classes.palette import CLASS_COLOURS

# From the palette for colour-blind readers, and distinct on pink and purple.
BUILTIN_COLOURS = {
    "epithelial": CLASS_COLOURS[3],
    "lymphocyte": CLASS_COLOURS[0],
    "stromal": CLASS_COLOURS[2],
}


def type_colours(names: Sequence[str], chosen: Mapping[str, Colour]) -> tuple[Colour, ...]:
    """The RGB of each of `names`: the one `chosen` by the user, else builtin's, else one not yet in use."""
    colours = {name: chosen[name] for name in names if name in chosen}
    for name in names:
        if (usual := BUILTIN_COLOURS.get(name.casefold())) and usual not in colours.values():
            colours.setdefault(name, usual)
    free = (colour for colour in CLASS_COLOURS if colour not in colours.values())
    return tuple(colours.get(name) or next(free) for name in names)
