"""The classes that the page offers for marks, before users add their own."""

from collections.abc import Mapping, Sequence

from nucleiflow.cell_types.model import Colour
from nucleiflow.cell_types.palette import BUILTIN_COLOURS
from nucleiflow.features.legend import CellType
from nucleiflow.tissue.classes.palette import CLASS_COLOURS, UNKNOWN
from nucleiflow.viewer.marks import Kind

_REGIONS = {"Tumour": (255, 220, 0), "Stroma": (0, 190, 130), "Ignore*": (150, 150, 150)}
_TISSUE = {"epithelium": CLASS_COLOURS[0], "stroma": CLASS_COLOURS[1]}


def usual_classes(
    types: Sequence[CellType], tissue: Mapping[str, Colour]
) -> dict[Kind, list[tuple[str, Colour]]]:
    """Names and colours for each kind of mark: a run's cell `types` and `tissue` classes, if it has any."""
    taught = {name: colour for name, colour in tissue.items() if name != UNKNOWN}
    return {
        "regions": list(_REGIONS.items()),
        "nuclei": [(one.name, one.colour) for one in types] or list(BUILTIN_COLOURS.items()),
        "tissue": list((taught or _TISSUE).items()),
    }
