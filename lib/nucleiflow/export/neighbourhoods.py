"""Measures the neighbourhoods of a slide's published nuclei, and writes their tables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nucleiflow.core.files import write_text, written_whole
from nucleiflow.core.grid import Grid
from nucleiflow.core.tables import csv_text
from nucleiflow.errors import InputError
from nucleiflow.export.areas import SavedAreas
from nucleiflow.export.csv_file import csv_header, csv_rows
from nucleiflow.export.geoparquet import METADATA_KEY
from nucleiflow.export.selection import SavedNuclei, everywhere
from nucleiflow.features.catalogue import Column
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.spatial.analysis import Described, describe
from nucleiflow.spatial.site import estimated_site, mapped_site
from nucleiflow.spatial.sums import measures

FORMAT_VERSION = 1
_BATCH_NUCLEI = 65_536


def describe_saved(
    saved: SavedNuclei,
    areas: SavedAreas | None,
    summary: Mapping[str, Any],
    slide_settings: SlideSettings,
    settings: NeighbourhoodSettings,
) -> Described:
    """The neighbourhoods of published nuclei. Their columns start with `nucleus_id`.

    Args:
        saved: The nuclei.
        areas: The slide's map. Without one, the analysed area is estimated.
        summary, slide_settings: As its provenance has them.
        settings: What to measure.
    """
    for setting in ("lymphocytes", "epithelial") if saved.legend else ():
        if (named := getattr(settings, setting)) != getattr(NeighbourhoodSettings(), setting):
            try:
                saved.of_types(named)
            except InputError as error:
                raise InputError(f"Setting neighbourhoods.{setting}: {error}") from error
    about, names = saved.about, pa.array([one.name for one in saved.legend], pa.string())
    wanted = ["nucleus_id", "x_px", "y_px", "region_id", "out_of_focus", "in_fold"]
    table = saved.table([*wanted, "cell_type"] if saved.legend else wanted, everywhere())
    ids, x_px, y_px, regions, blurred, folded = (table[name].to_numpy() for name in wanted)
    types = pc.index_in(table["cell_type"], names).to_numpy() if saved.legend else np.zeros(len(ids), int)
    mpp = np.array([about.mpp_x, about.mpp_y])
    points_um = np.column_stack([x_px, y_px]) * mpp
    del table, x_px, y_px
    pa.default_memory_pool().release_unused()

    if areas:
        grid = Grid(summary["height_px"], summary["width_px"], about.mpp_y, about.mpp_x)
        site = mapped_site(
            points_um, areas.squares, grid, areas.annotations, slide_settings, settings.bands_um[-1]
        )
    else:
        unspoilt_mm2 = summary["tissue_mm2"] - summary["out_of_focus_mm2"] - summary["fold_mm2"]
        size_um, area_mm2 = (
            mpp * (summary["width_px"], summary["height_px"]),
            summary.get("usable_mm2", unspoilt_mm2),
        )
        site = estimated_site(points_um, ~(blurred | folded), regions, len(about.regions), size_um, area_mm2)
    classes = [region["region_class"] for region in about.regions]
    found = describe(points_um, types, regions, site, saved.legend, classes, settings)
    return found._replace(columns={"nucleus_id": ids, **found.columns})


def write_tables(folder: Path, saved: SavedNuclei, found: Described) -> list[Path]:
    """Writes what was `found` of the `saved` nuclei into `folder`, and returns the files."""
    columns = [
        Column(name, "", "", 0, "int64") if values.dtype.kind == "i" else Column(name, "", "", 2)
        for name, values in found.columns.items()
    ]
    about = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION})}
    schema = pa.schema([(column.name, column.kind) for column in columns], about)
    files = [folder / "nuclei.csv", folder / "nuclei.parquet"]
    with (
        written_whole(files[0]) as csv_path,
        written_whole(files[1]) as parquet_path,
        csv_path.open("wb") as text,
        pq.ParquetWriter(parquet_path, schema, use_dictionary=False) as parquet,
    ):
        text.write(csv_header(columns))
        for start in range(0, len(found.columns["nucleus_id"]), _BATCH_NUCLEI):
            values = (one.rounded(found.columns[one.name][start : start + _BATCH_NUCLEI]) for one in columns)
            table = pa.table([pa.array(each, from_pandas=True) for each in values], schema=schema)
            text.write(csv_rows(columns, table))
            parquet.write_table(table)

    (folder / "regions.csv").unlink(missing_ok=True)
    if saved.about.regions:
        rows = [region | measures(found.regions[region["region_id"]]) for region in saved.about.regions]
        header = [*saved.about.regions[0], *measures(found.whole)]
        files.append(folder / "regions.csv")
        write_text(files[-1], csv_text([header, *(map(row.get, header) for row in rows)]))
    return files
