"""GeoJSON detections, as QuPath 0.4 and later import them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal.igzip import IGzipFile

from nucleiflow.export import geojson
from nucleiflow.export.classes import classes_of
from nucleiflow.export.text import all_bytes, format_columns, format_rows, join, join_groups
from nucleiflow.features.catalogue import ANY_COLUMN
from nucleiflow.features.legend import CellType
from nucleiflow.features.outlines import DECIMALS, Outlines

_OF_CLASSES = ("dab_mean_od", "dab_grade", "cell_type_confidence")


def detections(
    table: pa.Table,
    outlines: Outlines,
    measurements: Sequence[str],
    origin_px: tuple[int, int],
    legend: Sequence[CellType] = (),
) -> pa.Buffer:
    """A feature for each nucleus, ready to append to a `feature_collection`.

    Args:
        table: The nuclei's rows.
        outlines: Theirs, in level-0 pixels.
        measurements: The numeric columns to show in QuPath. Missing values and columns are left out.
        origin_px: The x and y in level 0 at which QuPath's frame starts.
        legend: The table's cell types. Types and positivity become classes, and are measured too.
    """
    # QuPath takes only a UUID as a feature's id, so it gets ours as a measurement.
    wanted = ["nucleus_id", *(name for name in measurements if name not in _OF_CLASSES), *_OF_CLASSES]
    names = [name for name in dict.fromkeys(wanted) if name in table.column_names]
    prefixes = ['"nucleus_id":', ',"measurements":{"nucleus_id":', *(f',"{name}":' for name in names[1:])]
    columns = [ANY_COLUMN[name] for name in ("nucleus_id", *names)]
    properties = format_columns(table, columns, prefixes, skip_missing=True)
    return all_bytes(
        join(
            geojson.BEFORE_GEOMETRY,
            _geometries(outlines, origin_px),
            geojson.BEFORE_PROPERTIES + b'{"objectType":"detection",',
            _classifications(*classes_of(table, legend)),
            properties,
            b"}}" + geojson.AFTER_PROPERTIES,
        )
    )


@contextmanager
def feature_collection(path: Path) -> Iterator[Callable[[pa.Buffer], None]]:
    """Writes `path`, compressed if it ends in .gz. Yields a function that appends `detections`."""
    with ExitStack() as stack:
        file: BufferedIOBase = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(IGzipFile("", "wb", 1, file, mtime=0))
        with geojson.collection(file) as append:
            yield lambda lines: append(memoryview(lines))


def _classifications(legend: Sequence[CellType], indices: np.ndarray) -> pa.Array | bytes:
    if not legend:
        return b""
    classes = [json.dumps({"name": one.name, "color": one.colour}, separators=(",", ":")) for one in legend]
    texts = pa.array([f'"classification":{text},'.encode() for text in classes], pa.large_binary())
    return texts.take(indices)


def _geometries(outlines: Outlines, origin_px: tuple[int, int]) -> pa.Array:
    points = format_rows(outlines.points - origin_px, [DECIMALS, DECIMALS], ["", ","])
    rings = join_groups(points, outlines.ring_starts, b"],[")
    parts = join_groups(rings, outlines.part_starts, b"]],[[")
    nuclei = join_groups(parts, outlines.starts, b"]]],[[[")
    is_multiple = (np.diff(outlines.starts) > 1).astype(np.int8)
    openings = [b'{"type":"Polygon","coordinates":[[[', b'{"type":"MultiPolygon","coordinates":[[[[']
    closings = [b"]]]}", b"]]]]}"]
    before, after = (pa.array(texts, pa.large_binary()).take(is_multiple) for texts in (openings, closings))
    return join(before, nuclei, after)
