"""The classes and colours of the outlines in a slide's sample fields."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nucleiflow.features.catalogue import FLAGS
from nucleiflow.features.legend import POSITIVITY


class OutlineClass(NamedTuple):
    """The nuclei that have `value` in any of these `columns`, or all if there are none. `colour` is CSS."""

    label: str
    colour: str
    columns: Sequence[str] = ()
    value: Any = True


def outline_classes(columns: Collection[str]) -> list[OutlineClass]:
    """The classes for a table that has these `columns`. A nucleus is of the first that fits it."""
    if "dab_positive" in columns:  # Those on an edge are scored too.
        signs = (OutlineClass(one.name, one.css, ["dab_positive"], i) for i, one in enumerate(POSITIVITY))
        return [OutlineClass("Out of focus, so not scored", "#ffe11f", ["out_of_focus", "in_fold"]), *signs]
    flagged = OutlineClass("Cut by an edge, out of focus or in a fold", "#ffe11f", FLAGS)
    return [flagged, OutlineClass("Nucleus", "#2dff6b")]


def class_numbers(classes: Sequence[OutlineClass], nuclei: Mapping[str, np.ndarray]) -> np.ndarray:
    """The index in `classes` of each of the `nuclei`, which have an `outline` and the classes' columns."""
    everyone = [np.ones(len(nuclei["outline"]), bool)]
    fits = [np.any([nuclei[name] == one.value for name in one.columns] or everyone, 0) for one in classes]
    return np.argmax(fits, 0)
