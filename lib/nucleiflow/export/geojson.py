"""GeoJSON as QuPath 0.4 and later read it: a collection with one feature on each line."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from typing import Any

import shapely

BEFORE_GEOMETRY, BEFORE_PROPERTIES, AFTER_PROPERTIES = (
    b',\n{"type":"Feature","geometry":',
    b',"properties":',
    b"}",
)


@contextmanager
def collection(file: BufferedIOBase) -> Iterator[Callable[[bytes | memoryview], None]]:
    """Writes a collection to `file`. Yields a function that appends features, each after a comma."""
    opening = file.write(b'{"type":"FeatureCollection","features":[')

    def append(features: bytes | memoryview) -> None:
        file.write(memoryview(features)[1 if file.tell() == opening else 0 :])

    yield append
    file.write(b"\n]}\n")


def annotation(shape: shapely.Geometry, classification: dict[str, Any], **properties: Any) -> bytes:
    """One annotation, ready to append to a `collection`.

    Args:
        shape: In level-0 pixels from the corner of the slide's bounds.
        classification: The class's `name`, and perhaps its RGB `color`.
        **properties: QuPath's others, such as `name` and `isLocked`.
    """
    described = json.dumps({"objectType": "annotation", "classification": classification, **properties})
    geometry = shapely.to_geojson(shape)
    return BEFORE_GEOMETRY + geometry.encode() + BEFORE_PROPERTIES + described.encode() + AFTER_PROPERTIES
