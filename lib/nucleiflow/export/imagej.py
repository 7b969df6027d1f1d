"""RoiSet.zip, for the ROI Manager of ImageJ and Fiji.

The layout is that of ImageJ's RoiDecoder. roifile writes the same bytes, but in several times the time.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucleiflow.export.classes import CLASS_COLUMNS, classes_of
from nucleiflow.export.text import join, slices
from nucleiflow.features.legend import CellType
from nucleiflow.features.outlines import Outlines

_VERSION = 229
_POLYGON, _SHAPE = 0, 1
_OPTIONS = 8 | 32 | 128  # labels, backgrounds and coordinates finer than a pixel
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # Java's path segments
# The type and the offset of each field that is not zero.
_HEADER_BYTES = 64
_FIRST_HEADER = {
    "magic": ("S4", 0),
    "version": (">i2", 4),
    "kind": ("u1", 6),
    "box": ("(4,)>i2", 8),
    "points": (">u2", 16),
    "path_numbers": (">i4", 36),
    "colour": ("(4,)u1", 40),
    "options": (">i2", 50),
    "second_at": (">i4", 60),
}
_SECOND_HEADER = {
    "name_at": (">i4", 16),
    "name_letters": (">i4", 20),
    "properties_at": (">i4", 40),
    "properties_letters": (">i4", 44),
}


def write_roi_set(
    path: Path,
    batches: Iterable[tuple[pa.Table, Outlines]],
    origin_px: tuple[int, int],
    legend: Sequence[CellType] = (),
) -> None:
    """Writes one ROI for each nucleus, named by its id.

    Args:
        path: The zip file to write.
        batches: Tables with a `nucleus_id` column, each with its outlines in level-0 pixels.
        origin_px: The x and y in level 0 at which ImageJ's image starts.
        legend: The tables' cell types. Types and positivity give each ROI a colour and properties.
    """
    with ZipFile(path, "w") as archive:
        for table, outlines in batches:
            rois = _rois(table, outlines, origin_px, legend).to_pylist()
            for nucleus_id, roi in zip(table["nucleus_id"].to_pylist(), rois, strict=True):
                # A bare ZipInfo has a fixed date, so the same nuclei give the same bytes.
                archive.writestr(ZipInfo(f"{nucleus_id}.roi"), roi)


def _rois(
    table: pa.Table, outlines: Outlines, origin_px: tuple[int, int], legend: Sequence[CellType]
) -> pa.Array:
    points, rings = outlines.points - origin_px, outlines.part_starts[outlines.starts]
    starts, is_polygon = outlines.ring_starts[rings], np.diff(rings) == 1
    whole = points.round().astype(np.int32)
    corners, ends = np.minimum.reduceat(whole, starts[:-1]), np.maximum.reduceat(whole, starts[:-1]) + 1
    whole -= corners.repeat(np.diff(starts), 0)
    closings, open_starts = outlines.ring_starts[1:] - 1, starts - rings
    axes = [*whole.T.astype(">i2"), *points.T.astype(">f4")]
    polygons = join(*(slices(np.delete(axis, closings), open_starts) for axis in axes))
    paths = slices(_path_numbers(points, outlines.ring_starts), 3 * open_starts + rings)
    shapes, names = pc.if_else(is_polygon, polygons, paths), _java_texts(table["nucleus_id"].to_pylist())

    # It gets no group, since ImageJ would paint it in that group's colour.
    classes, indices = classes_of(table, legend)
    colours = np.array([(255, *one.colour) for one in classes] or [(0, 0, 0, 0)])[indices]
    properties = _properties(table, CLASS_COLUMNS if classes else ())
    shape_bytes, name_bytes, property_bytes = (
        pc.binary_length(one).to_numpy() for one in (shapes, names, properties)
    )
    name_at = 2 * _HEADER_BYTES + shape_bytes
    first = _headers(
        _FIRST_HEADER,
        len(table),
        magic=b"Iout",
        version=_VERSION,
        kind=np.where(is_polygon, _POLYGON, _SHAPE),
        box=np.c_[corners[:, ::-1], ends[:, ::-1]],
        points=np.diff(open_starts) * is_polygon,
        path_numbers=shape_bytes // 4 * ~is_polygon,
        colour=colours,
        options=_OPTIONS,
        second_at=_HEADER_BYTES + shape_bytes,
    )
    second = _headers(
        _SECOND_HEADER,
        len(table),
        name_at=name_at,
        name_letters=name_bytes // 2,
        properties_at=(name_at + name_bytes) * (property_bytes > 0),
        properties_letters=property_bytes // 2,
    )
    return join(first, shapes, second, names, properties)


def _path_numbers(points: np.ndarray, ring_starts: np.ndarray) -> np.ndarray:
    """A segment's kind, x and y for each point. A ring's last has only its kind."""
    numbers, closings = np.c_[np.full(len(points), _LINE_TO), points], ring_starts[1:] - 1
    numbers[ring_starts[:-1], 0], numbers[closings, 0] = _MOVE_TO, _CLOSE
    return np.delete(numbers, np.r_[3 * closings + 1, 3 * closings + 2]).astype(">f4")


def _headers(layout: dict[str, tuple[str, int]], count: int, **values: Any) -> pa.Array:
    formats, offsets = zip(*layout.values(), strict=True)
    fields: Any = {"names": [*layout], "formats": formats, "offsets": offsets, "itemsize": _HEADER_BYTES}
    headers = np.zeros(count, np.dtype(fields))
    for name, value in values.items():
        headers[name] = value
    return slices(headers.view(np.uint8), _HEADER_BYTES * np.arange(count + 1))


def _properties(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """Java reads these as a properties file, which takes JSON's escapes and only ASCII."""
    lines = [_java_texts([""] * len(table))]
    for name in (name for name in names if name in table.column_names):
        distinct = table[name].unique()
        texts = _java_texts(f"{name}: {_property(value)}\n" for value in distinct.to_pylist())
        lines.append(texts.take(pc.index_in(table[name], distinct).to_numpy()))
    return join(*lines)


def _property(value: str | float) -> str:
    if isinstance(value, str):
        return json.dumps(value)[1:-1]
    return f"{value:.3f}" if isinstance(value, float) else json.dumps(value)


def _java_texts(values: Iterable[object]) -> pa.Array:
    return pa.array([str(value).encode("utf-16-be") for value in values], pa.large_binary())
