"""nuclei.parquet: GeoParquet 1.1, with one schema for every slide."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nucleiflow.export.text import join, join_groups, slices
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.features.outlines import Outlines

FORMAT_VERSION = 1
METADATA_KEY = b"nucleiflow"

# A null CRS says that these are not longitudes and latitudes.
_GEOMETRY = {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"], "crs": None}
_GEO = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": _GEOMETRY}}
SCHEMA = pa.schema(
    [*((c.name, c.kind) for c in COLUMNS.values()), ("slide", "string"), ("geometry", "binary")],
    {"geo": json.dumps(_GEO)},
)
_WKB_POLYGON, _WKB_MULTIPOLYGON = b"\1\3\0\0\0", b"\1\6\0\0\0"


class About(NamedTuple):
    """Kept as JSON in the file's metadata, so that the file needs no other."""

    mpp_x: float
    mpp_y: float
    origin_px: tuple[int, int]
    regions: list[dict[str, Any]]  # region_id, region and region_class


def nucleus_table(columns: dict[str, np.ndarray], slide: str, outlines: Outlines) -> pa.Table:
    """Empty text and NaN become null."""
    arrays = {name: pa.array(columns[name], c.kind, from_pandas=True) for name, c in COLUMNS.items()}
    texts = {
        name: pc.if_else(pc.equal(arrays[name], ""), None, arrays[name])
        for name, c in COLUMNS.items()
        if c.kind == "string"
    }
    geometry = _wkb(outlines)
    return pa.table(arrays | texts | {"slide": pa.repeat(slide, len(geometry)), "geometry": geometry}, SCHEMA)


def open_writer(path: Path, about: About) -> pq.ParquetWriter:
    metadata = SCHEMA.metadata | {
        METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about._asdict()})
    }
    return pq.ParquetWriter(
        path,
        SCHEMA.with_metadata(metadata),
        compression="snappy",
        use_dictionary=[field.name for field in SCHEMA if field.type == pa.string()],
        write_statistics=["nucleus_id", "x_px", "y_px", "region_id", "slide"],
    )


def _wkb(outlines: Outlines) -> pa.Array:
    """Shapely gives the same bytes, but it makes an object of each polygon and holds the GIL."""
    rings = join(_counts(outlines.ring_starts), slices(outlines.points, outlines.ring_starts))
    parts = join(_WKB_POLYGON, _counts(outlines.part_starts), join_groups(rings, outlines.part_starts))
    joined = join_groups(parts, outlines.starts)
    multipolygons = join(_WKB_MULTIPOLYGON, _counts(outlines.starts), joined)
    return pc.if_else(np.diff(outlines.starts) > 1, multipolygons, joined).cast(pa.binary())


def _counts(starts: np.ndarray) -> pa.Array:
    return slices(np.diff(starts).astype("<u4"), np.arange(len(starts)))
