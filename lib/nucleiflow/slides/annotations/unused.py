"""What a file of annotations can hold that is neither a region nor an exclusion."""

from collections.abc import Mapping
from enum import Enum

from nucleiflow.tissue.regions import Annotation


class Unused(Enum):
    """Each kind, as several of it and one of it are called."""

    POINT = "points", "point"
    LINE = "lines", "line"
    NO_AREA = "shapes with no area", "shape with no area"
    OTHER_PLANE = "regions on other planes", "region on another plane"
    MISSING_CORE = "missing TMA cores", "missing TMA core"
    DETECTION = "detections", "detection"


Drawn = Annotation | Unused
"""What a reader gives for each thing in a file."""


def describe_unused(unused: Mapping[str, int]) -> str:
    """The `unused` counts of a drawing as text, such as `3 points; 1 line`."""
    singular = dict(kind.value for kind in Unused)
    return "; ".join(f"{count} {singular[kind] if count == 1 else kind}" for kind, count in unused.items())
