"""nuclei.parquet: GeoParquet 1.1, with one schema for every slide of a run."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nucleiflow.export.text import join, join_groups, slices
from nucleiflow.features.catalogue import Column
from nucleiflow.features.legend import CellType, legend_as_json
from nucleiflow.features.outlines import Outlines

FORMAT_VERSION = 1
METADATA_KEY, TYPES_KEY = b"nucleiflow", b"nucleiflow_types"

# A null CRS says that these are not longitudes and latitudes.
_GEOMETRY = {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"], "crs": None}
GEO = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": _GEOMETRY}}
_WKB_POLYGON, _WKB_MULTIPOLYGON = b"\1\3\0\0\0", b"\1\6\0\0\0"
# Rounded values mostly repeat within a row group, so a dictionary shrinks them. In these it only costs time.
_SELDOM_REPEATED = re.compile(
    r"^(nucleus_id|[xy]_px|geometry|width_um|height_um|feret_max_um|major_axis_um|convex_area_um2)$"
    r"|perimeter|integrated|^glcm_.*(contrast|dissimilarity|entropy|variance)|^chromatin_(dense|pale)"
    r"|^haematoxylin_(mean|p\d+|median|max)_|^eosin_.*_normalised|^gradient_max"
)


class About(NamedTuple):
    """Kept as JSON in the file's metadata, so that the file needs no other."""

    mpp_x: float
    mpp_y: float
    origin_px: tuple[int, int]
    regions: list[dict[str, Any]]  # region_id, region and region_class


def nucleus_table(
    columns: Sequence[Column], values: Mapping[str, np.ndarray], slide: str, outlines: Outlines
) -> pa.Table:
    """Some nuclei as the rows of nuclei.parquet.

    Args:
        columns: The run's columns, in order. `slide` and `geometry` follow them.
        values: By column name, one for each nucleus. Empty text and NaN become null.
        slide: The slide's name.
        outlines: In level-0 pixels.
    """
    arrays = [pa.array(values[column.name], column.kind, from_pandas=True) for column in columns]
    arrays = [pc.if_else(pc.equal(a, ""), None, a) if a.type == pa.string() else a for a in arrays]
    geometry = _wkb(outlines)
    return pa.table([*arrays, pa.repeat(slide, len(geometry)), geometry], schema=_schema(columns))


def open_writer(
    path: Path, columns: Sequence[Column], about: About, legend: Sequence[CellType] = ()
) -> pq.ParquetWriter:
    """A writer to `path` for each `nucleus_table` of these `columns`. It keeps `about` and the `legend`."""
    schema = _schema(columns)
    ours = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about._asdict()})}
    if legend:  # Earlier releases refuse an `About` with more fields.
        ours[TYPES_KEY] = json.dumps(legend_as_json(legend))
    return pq.ParquetWriter(
        path,
        schema.with_metadata(schema.metadata | ours),
        compression="zstd",
        compression_level=1,
        use_dictionary=[name for name in schema.names if not _SELDOM_REPEATED.search(name)],
        write_statistics=["nucleus_id", "x_px", "y_px", "region_id", "slide"],
    )


def _schema(columns: Sequence[Column]) -> pa.Schema:
    fields = [(column.name, column.kind) for column in columns]
    return pa.schema([*fields, ("slide", "string"), ("geometry", "binary")], {"geo": json.dumps(GEO)})


def _wkb(outlines: Outlines) -> pa.Array:
    """Shapely gives the same bytes, but it makes an object of each polygon and holds the GIL."""
    rings = join(_counts(outlines.ring_starts), slices(outlines.points, outlines.ring_starts))
    parts = join(_WKB_POLYGON, _counts(outlines.part_starts), join_groups(rings, outlines.part_starts))
    joined = join_groups(parts, outlines.starts)
    multipolygons = join(_WKB_MULTIPOLYGON, _counts(outlines.starts), joined)
    return pc.if_else(np.diff(outlines.starts) > 1, multipolygons, joined).cast(pa.binary())


def _counts(starts: np.ndarray) -> pa.Array:
    return slices(np.diff(starts).astype("<u4"), np.arange(len(starts)))
