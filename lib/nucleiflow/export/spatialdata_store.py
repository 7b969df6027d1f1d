"""Nuclei as a SpatialData store: the outlines of each slide, and one table that describes them.

This writes version 0.2 of the store. The library would hold back the versions of Dask and pandas.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from nucleiflow.errors import InputError
from nucleiflow.export.anndata_file import add_categorical, put, safe_names, write_anndata
from nucleiflow.export.geoparquet import GEO
from nucleiflow.export.joined import Chosen, Joined

_FORBIDDEN = re.compile(r"[^\w.-]|^[._]+")
_AXES = [{"name": axis, "type": "space", "unit": "unit"} for axis in "xy"]


def write_spatialdata(path: Path, nuclei: Joined) -> None:
    """Writes the `nuclei` as a new folder at `path`. Several slides have a coordinate system each."""
    if not any(nuclei.counts):
        raise InputError("No nucleus was chosen, and SpatialData cannot hold none. Widen the choice.")
    root = zarr.create_group(path, overwrite=True, attributes={"spatialdata_attrs": {"version": "0.2"}})
    slides = [(one, count) for one, count in zip(nuclei.slides, nuclei.counts, strict=True) if count]
    systems = safe_names([one.name for one, _ in slides], _FORBIDDEN)
    elements = [f"{system}_nuclei" for system in systems]
    shapes = root.create_group("shapes")
    for (slide, _), system, element in zip(slides, systems, elements, strict=True):
        shapes.create_group(
            element, attributes=_placing(slide, system if len(nuclei.slides) > 1 else "global")
        )
        outlines = slide.saved.read_columns(["geometry", "nucleus_id"], slide.where)
        _write_outlines(path / "shapes" / element / "shapes.parquet", outlines)

    link = {"region": elements, "region_key": "element", "instance_key": "nucleus_id"}
    about = {"spatialdata-encoding-type": "ngff:regions_table", "version": "0.2", **link}
    table = root.create_group("tables").create_group("table", attributes=about)
    write_anndata(table, nuclei, _FORBIDDEN)
    put(table["uns"], "spatialdata_attrs", link)
    obs = table.require_group("obs")
    codes, start = add_categorical(obs, "element", elements, sum(nuclei.counts)), 0
    for code, (_, count) in enumerate(slides):
        codes[start : (start := start + count)] = code
    obs.attrs["column-order"] = [*np.array(obs.attrs["column-order"]).tolist(), "element"]


def _placing(slide: Chosen, system: str) -> dict:
    """Outlines are in level-0 pixels, and their `system` is in micrometres."""
    scale = {"type": "scale", "scale": [slide.saved.about.mpp_x, slide.saved.about.mpp_y]}
    frames = {"input": {"name": "xy", "axes": _AXES}, "output": {"name": system, "axes": _AXES}}
    return {
        "encoding-type": "ngff:shapes",
        "axes": ["x", "y"],
        "coordinateTransformations": [scale | frames],
        "spatialdata_attrs": {"version": "0.3"},
    }


def _write_outlines(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    """The table finds an outline by its index, and Parquet keeps an index as pandas' metadata."""
    import pandas as pd

    schema = pa.Schema.from_pandas(
        pd.DataFrame({"geometry": [b""], "nucleus_id": [0]}).set_index("nucleus_id"), True
    )
    with pq.ParquetWriter(path, schema.with_metadata(schema.metadata | {b"geo": json.dumps(GEO)})) as writer:
        for batch in batches:
            writer.write_batch(batch)
