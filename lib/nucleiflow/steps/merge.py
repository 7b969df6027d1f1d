"""Streams the nuclei of all tiles into the slide's files."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nucleiflow.cohort.records.work import SUMMARY
from nucleiflow.core.files import write_text
from nucleiflow.core.masks import Masks
from nucleiflow.core.parallel import run_in_order
from nucleiflow.core.tables import csv_text
from nucleiflow.export import csv_file, geoparquet, qupath
from nucleiflow.export.appearance import appearance_writer
from nucleiflow.export.areas import write_areas
from nucleiflow.export.restoration import checkpoints_of
from nucleiflow.export.roi_archive import RoiSink
from nucleiflow.features.catalogue import TYPE_COLUMNS, Column
from nucleiflow.features.immunoscores import grade_columns
from nucleiflow.features.legend import legend_as_json
from nucleiflow.features.summary import Summary
from nucleiflow.stores.bands import plan_bands, read_band
from nucleiflow.stores.cell_types import Typist
from nucleiflow.stores.checkpoints import Checkpoints
from nucleiflow.stores.immunostain import Immunostain
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import load_classes
from nucleiflow.tissue.cellularity import has_few_nuclei
from nucleiflow.tissue.classes.palette import UNKNOWN
from nucleiflow.tissue.regions import Region

# Each thread holds a band, and more of them would only wait for the writers.
MAX_THREADS = 6


@dataclass(frozen=True)
class _Batch:
    columns: dict[str, np.ndarray]
    masks: Masks
    appearance: np.ndarray
    table: pa.Table
    csv_rows: pa.Buffer
    detections: pa.Buffer


def merge(job: SlideJob) -> None:
    """Writes nuclei.*, appearance.arrow, rois.nfroi, regions.csv and the summary of `job`'s slide."""
    inspection = Inspection.load(job)
    with checkpoints_of(job, inspection) as checkpoints:
        _write_files(job, inspection, checkpoints)


def _write_files(job: SlideJob, inspection: Inspection, checkpoints: Checkpoints) -> None:
    classes, strip_counts = load_classes(job), checkpoints.strip_counts()
    bands, regions = plan_bands(strip_counts), inspection.regions
    searched = inspection.area.with_surroundings
    typist, immunostain = (
        Typist(job.settings, inspection.stain_type),
        Immunostain(job.settings.dab, inspection),
    )
    legend, names = typist.legend, inspection.stain_type.columns
    written = (*names.values(), *(TYPE_COLUMNS.values() if legend else ()))
    whole, by_region = Summary(legend, names), defaultdict[int, Summary](lambda: Summary(legend, names))

    def prepare(index: int) -> _Batch:
        nuclei = read_band(checkpoints, bands[index], searched)
        x_px, y_px = nuclei.columns["x_px"], nuclei.columns["y_px"]
        tissue_class = classes.at(x_px, y_px) if classes else np.full(len(x_px), "", object)
        columns = {**nuclei.columns, **inspection.nucleus_columns(x_px, y_px), "tissue_class": tissue_class}
        columns |= typist.columns(columns, nuclei.appearance) | grade_columns(
            columns, job.settings.dab.thresholds_od
        )
        table = geoparquet.nucleus_table(written, columns, job.name, nuclei.outlines)
        measurements = job.settings.outputs.qupath_measurements
        detections = qupath.detections(table, nuclei.outlines, measurements, inspection.origin_px, legend)
        return _Batch(
            columns, nuclei.masks, nuclei.appearance, table, csv_file.csv_rows(written, table), detections
        )

    def summarise(batch: _Batch) -> None:
        region_ids = batch.columns["region_id"]
        whole.add(batch.columns, np.arange(len(region_ids)))
        for region_id in np.unique(region_ids[region_ids > 0]).tolist():
            by_region[region_id].add(batch.columns, np.flatnonzero(region_ids == region_id))
        immunostain.add(batch.columns)
        job.progress(whole.all.nuclei, sum(strip_counts.values()))

    with ExitStack() as files:
        writers = [*_open_writers(job, inspection, written, typist, files), summarise]
        run_in_order(prepare, len(bands), writers, min(job.threads, MAX_THREADS))

    write_areas(job.folders["merge"], inspection.shown_squares, inspection.findings.annotations)
    if regions:
        class_areas = classes.region_area_mm2 if classes else [{}] * len(regions)
        rows = [
            _identity(region)
            | {"area_mm2": round(region.area_mm2, 6), "usable_mm2": round(region.usable_mm2, 6)}
            | by_region[region.id].row(region.usable_mm2, areas)
            | immunostain.region_row(region.id)
            for region, areas in zip(regions, class_areas, strict=True)
        ]
        write_text(job.folders["merge"] / "regions.csv", csv_text([rows[0], *(row.values() for row in rows)]))
    summary = _slide_summary(inspection, whole, classes.area_mm2 if classes else {}) | legend_as_json(legend)
    summary |= immunostain.slide_row() | {"flags": [*summary["flags"], *immunostain.flags, *typist.flags]}
    write_text(job.folders["merge"] / SUMMARY, json.dumps(summary, allow_nan=False))


def _slide_summary(
    inspection: Inspection, whole: Summary, class_areas_mm2: dict[str, float]
) -> dict[str, Any]:
    usable_mm2, stained = inspection.summary["usable_mm2"], inspection.findings.stained_share
    summary: dict[str, Any] = inspection.summary | whole.row(usable_mm2, class_areas_mm2)
    if has_few_nuclei(
        whole.all.usable, usable_mm2, stained, in_regions=inspection.area.region_map.restricted
    ):
        summary["flags"] = [*summary["flags"], "few_nuclei"]
    if class_areas_mm2.get(UNKNOWN, 0) > usable_mm2 / 2:
        summary["flags"] = [*summary["flags"], "unknown_tissue"]
    return summary


def _open_writers(
    job: SlideJob, inspection: Inspection, columns: Sequence[Column], typist: Typist, files: ExitStack
) -> list[Callable[[_Batch], object]]:
    """The writers are closed with `files`."""
    csv_path, parquet_path, geojson_path = (
        job.folders["merge"] / f"nuclei.{kind}" for kind in ("csv", "parquet", "geojson.gz")
    )
    text = files.enter_context(csv_path.open("wb"))
    text.write(csv_file.csv_header(columns))
    grid, regions = inspection.grid, [_identity(region) for region in inspection.regions]
    about = geoparquet.About(grid.mpp_x, grid.mpp_y, inspection.origin_px, regions)
    parquet = files.enter_context(geoparquet.open_writer(parquet_path, columns, about, typist.legend))
    append_detections = files.enter_context(qupath.feature_collection(geojson_path))
    archive = files.enter_context(RoiSink(job, inspection))
    writers: list[Callable[[_Batch], object]] = [
        lambda batch: text.write(batch.csv_rows),
        lambda batch: parquet.write_table(batch.table),
        lambda batch: append_detections(batch.detections),
        lambda batch: archive.add(batch.table, batch.masks),
    ]
    if head := typist.head:
        append = files.enter_context(appearance_writer(job.folders["merge"], head.network, len(head.weights)))
        writers.append(lambda batch: append(batch.appearance))
    if job.settings.slide.keep_tiles:
        from nucleiflow.export.ome_zarr import ZarrSink

        labels = ZarrSink(job, inspection)
        files.push(lambda error, *_: None if error else labels.close())
        writers.append(lambda batch: labels.add(batch.table, batch.masks))
    return writers


def _identity(region: Region) -> dict[str, Any]:
    return {"region_id": region.id, "region": region.name, "region_class": region.class_name}
