"""The columns that nuclei can be coloured and filtered by."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nucleiflow.cell_types.model import Colour
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import ANY_COLUMN, GROUPS
from nucleiflow.tissue.classes.palette import CLASS_COLOURS
from nucleiflow.viewer.nuclei import Nuclei

LEARNT_TYPE = "learnt_type"
_HISTOGRAM_BINS, _MAX_SAMPLE = 48, 200_000
_NONE, _GREY = "none", (150, 150, 150)
_FLAG = {"no": (86, 180, 233), "yes": (255, 200, 0)}
_POSITIVITY = {
    "dab_positive": {"negative": (0, 140, 255), "positive": (255, 40, 40)},
    "dab_grade": {"negative": (0, 140, 255), "1+": (255, 220, 0), "2+": (255, 140, 0), "3+": (255, 40, 40)},
}
_KINDS_OF_NUCLEUS = (LEARNT_TYPE, "cell_type", "cell_type_confidence", *_POSITIVITY)


class Values(NamedTuple):
    """A column. `numbers` are float32, with NaN for none. With `classes`, they are indices into those."""

    numbers: np.ndarray
    classes: Mapping[str, Colour] | None = None


class Choice(BaseModel, frozen=True):
    """Which nuclei the page shows, and in what colours. The fields have the same names in its address."""

    colour: str = ""
    hide: frozenset[str] = frozenset()
    filter: str = ""
    min: float = -np.inf
    max: float = np.inf


class Columns:
    """Threads may share it.

    Args:
        nuclei: The slide's.
        tissue_colours: Of its tissue classes, by name.
        learnt_types: Gives the types by a model from the user's marks, if there is one.
    """

    def __init__(
        self, nuclei: Nuclei, tissue_colours: Mapping[str, Colour], learnt_types: Callable[[], Values] | None
    ) -> None:
        self._nuclei, self._learnt_types, self._turn = nuclei, learnt_types, threading.RLock()
        self._colours = {
            "cell_type": {one.name: one.colour for one in nuclei.legend},
            "tissue_class": tissue_colours,
        }
        unused = {"region_id", "nucleus_id", "x_px", "y_px"}
        unused |= set() if nuclei.about.regions else {"region", "region_class"}
        unused |= set() if tissue_colours else {"tissue_class"}
        kinds = ({LEARNT_TYPE: pa.string()} if learnt_types else {}) | nuclei.kinds
        self._kinds = {name: kind for name, kind in kinds.items() if name not in unused}

    def described(self) -> list[dict[str, Any]]:
        """Each column's name, group, unit and meaning, and whether it holds classes."""
        groups = {column.name: title for title, group in GROUPS.items() for column in group}
        groups |= dict.fromkeys(_KINDS_OF_NUCLEUS, "Type and positivity")
        return [
            {
                "name": name,
                "group": groups.get(name, "Other"),
                "unit": ANY_COLUMN[name].unit if name in ANY_COLUMN and not self._has_classes(name) else "",
                "meaning": ANY_COLUMN[name].meaning.replace("`", "") if name in ANY_COLUMN else "",
                "has_classes": self._has_classes(name),
            }
            for name in sorted(self._kinds, key=lambda name: name not in _KINDS_OF_NUCLEUS)
        ]

    def values(self, name: str) -> Values:
        """The column `name`. Raises InputError if the slide has none."""
        if name not in self._kinds:
            raise InputError(f"This slide has no column {name!r}.")
        with self._turn:
            return _cached_values(self, name)

    def shown(self, choice: Choice) -> np.ndarray:
        """Which nuclei pass the filters of `choice`."""
        shown = np.ones(len(self._nuclei), bool)
        if choice.colour and choice.hide:
            codes, classes = self.values(choice.colour)
            for code in (code for code, name in enumerate(classes or ()) if name in choice.hide):
                shown &= codes != code
        if choice.filter and (choice.min, choice.max) != (-np.inf, np.inf):
            numbers = self.values(choice.filter).numbers
            shown &= (numbers >= np.float32(choice.min)) & (numbers <= np.float32(choice.max))
        return shown

    def legend(self, name: str, shown: np.ndarray) -> dict[str, Any]:
        """The classes of the column `name`, with counts of those `shown`; or its range and histogram."""
        numbers, classes = self.values(name)
        if classes is not None:
            counts = np.histogram(numbers[shown], len(classes), (0, len(classes)))[0].tolist()
            listed = zip(classes.items(), counts, strict=True)
            return {"classes": [{"name": key, "colour": rgb, "count": count} for (key, rgb), count in listed]}
        sample = numbers[:: len(numbers) // _MAX_SAMPLE + 1]
        known = sample[np.isfinite(sample)]
        usual = np.quantile(known, [0.01, 0.99]) if len(known) else (0, 1)
        low, high = (float(f"{end:.4g}") for end in usual)
        high = high if high > low else low + 1
        histogram, _ = np.histogram(known.astype(float).clip(low, high), _HISTOGRAM_BINS, (low, high))
        return {"low": low, "high": high, "histogram": histogram.tolist()}

    def _has_classes(self, name: str) -> bool:
        return name in _POSITIVITY or self._kinds[name] in (pa.string(), pa.bool_())

    def _read(self, name: str) -> Values:
        if name == LEARNT_TYPE and self._learnt_types:
            return self._learnt_types()
        column, classes = self._nuclei.column(name), None
        if column.type == pa.string():
            names = sorted(pc.unique(column).drop_null().to_pylist())
            classes = self._colours.get(name) or dict(zip(names, cycle(CLASS_COLOURS)))
            column = pc.index_in(column, pa.array(classes, pa.string()))
        elif self._has_classes(name):
            classes = _POSITIVITY.get(name, _FLAG)
        column = column.cast(pa.float32(), safe=False)
        if classes is not None and column.null_count:
            classes = {**classes, _NONE: classes.get(_NONE, _GREY)}
            column = column.fill_null(list(classes).index(_NONE))
        return Values(column.to_numpy(), classes)


@lru_cache(3)
def _cached_values(columns: Columns, name: str) -> Values:
    return columns._read(name)
