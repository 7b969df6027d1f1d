"""The class that a nucleus is shown as in other programs: its cell type, its positivity, or both."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucleiflow.features.legend import POSITIVITY, CellType

CLASS_COLUMNS = ("cell_type", "cell_type_confidence", "dab_positive", "dab_grade", "dab_mean_od")
"""Exports carry those that a slide has."""


def classes_of(table: pa.Table, legend: Sequence[CellType]) -> tuple[list[CellType], np.ndarray]:
    """The classes, of which there may be none; and that of each row of `table`, which has this `legend`."""
    classes, indices = list(legend), np.zeros(len(table), int)
    if legend:
        indices = pc.index_in(table["cell_type"], pa.array(one.name for one in legend)).to_numpy()
    if "dab_positive" not in table.column_names:
        return classes, indices
    # As QuPath names them. A positive nucleus is red, and a negative one keeps its type's colour.
    negative, positive = POSITIVITY
    both = [
        one._replace(name=f"{one.name}: {sign.name}", colour=colour)
        for one in legend
        for sign, colour in ((negative, one.colour), (positive, positive.colour))
    ]
    return both or list(POSITIVITY), 2 * indices + table["dab_positive"].to_numpy()
