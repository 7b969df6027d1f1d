"""Writes a slide's page and thumbnail."""

import csv
import json
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from nucleiflow.cohort.records.page_note import PAGE
from nucleiflow.cohort.records.work import SUMMARY
from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import Box
from nucleiflow.features.catalogue import COLUMNS
from nucleiflow.features.legend import legend_in
from nucleiflow.report import charts, maps, pictures
from nucleiflow.report.cell_types import type_panels
from nucleiflow.report.field_choice import FIELD_UM
from nucleiflow.report.fields import sample_fields
from nucleiflow.report.flags import explain
from nucleiflow.report.gallery import gallery
from nucleiflow.report.immunostain import immunostain_panel
from nucleiflow.report.outline_classes import outline_classes
from nucleiflow.report.page import THUMBNAIL, write_page
from nucleiflow.report.scan import PLOTTED, scan
from nucleiflow.settings.loading import flattened
from nucleiflow.slides.slide import Slide
from nucleiflow.stores.inspection import Inspection, Overview
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import TissueClasses, load_classes
from nucleiflow.tissue.classes.palette import class_colours, css_colours
from nucleiflow.tissue.squares import SQUARE_UM

_MIN_OVERVIEW_PX = 450
_MAX_REGIONS = 200
_TABLES = ("*.csv", "*.parquet", "*.geojson.gz")


def report(job: SlideJob) -> None:
    """Writes report.html and the thumbnail of `job`'s slide, from its merged files."""
    inspection, classes = Inspection.load(job), load_classes(job)
    grid, overview = inspection.grid, inspection.overview()
    summary = json.loads((job.folders["merge"] / SUMMARY).read_bytes())
    analysed, legend = overview.masks["tissue"], legend_in(summary)
    extent_um = np.array(analysed.shape) * overview.um_per_px
    shown, bounds_um = inspection.surroundings, (0, 0, *extent_um)
    with pq.ParquetFile(job.folders["merge"] / "nuclei.parquet") as table, inspection.open_slide() as slide:
        found = scan(table, grid, overview.um_per_px, FIELD_UM, summary["area_um2_median"] or 0)
        outlined = outline_classes(table.schema.names)
        fields = sample_fields(slide, table, found, inspection, overview, outlined)
        rgb = shown.blanked(_sharper(overview, slide), bounds_um, inspection.glass)
        panels = type_panels(slide, table, legend, analysed, overview.um_per_px)
        immunostain = immunostain_panel(slide, table, summary, job.settings.dab, overview, inspection)

    frame_px = (extent_um / (grid.mpp_y, grid.mpp_x)).tolist()
    regions = inspection.area.region_map.named[:_MAX_REGIONS]
    (job.folders["report"] / THUMBNAIL).write_bytes(pictures.thumbnail(rgb))
    write_page(
        job.folders["report"] / PAGE,
        "slide/page.html",
        title=job.name,
        summary=summary,
        flags=[explain(flag, summary) for flag in summary["flags"]],
        tables=_tables(job),
        overview=pictures.photograph(rgb, 82),
        is_blanked=not shown.cells.all(),
        frame_px=frame_px,
        aspect=extent_um[1] / extent_um[0],
        scale=pictures.ScaleBar.across(extent_um[1]),
        layers=maps.mask_layers(overview.masks),
        density=maps.density_map(found.density, analysed, overview.um_per_px) if analysed.any() else None,
        region_outlines=pictures.svg_path([region.geometry for region in regions], grid.width_px / 2000),
        region_labels=maps.region_labels(regions, frame_px),
        regions=list(zip(regions, _region_rows(job), strict=True)) if regions else [],
        more_regions=len(inspection.area.region_map.named) - len(regions),
        classes=css_colours(list(classes.area_mm2)) if classes else {},
        class_map=_class_map(classes, overview) if classes else None,
        types=legend,
        type_panels=panels,
        immunostain=immunostain,
        fields=fields,
        outline_classes=outlined,
        gallery=gallery(job.folders["merge"] / "rois.nfroi", grid.mpp_x),
        histograms=[
            (PLOTTED[name], COLUMNS[name].unit, charts.histogram(values), summary.get(f"{name}_median"))
            for name, values in found.sample.items()
            if len(values)
        ],
        settings=dict(flattened(job.settings.model_dump(mode="json", exclude={"run", "report"}))),
        timings=job.timings,
    )


def _tables(job: SlideJob) -> list[str]:
    """Those that will be published beside the page."""
    folders = [job.folders[stage] for stage in ("merge", "classify") if stage in job.folders]
    return [path.name for folder in folders for pattern in _TABLES for path in sorted(folder.glob(pattern))]


def _sharper(overview: Overview, slide: Slide) -> np.ndarray:
    """The stored overview of a small slide has too few pixels to fill its place on the page."""
    shape = overview.rgb.shape[:2]
    zoom = min(-(-_MIN_OVERVIEW_PX // max(shape)), 16)
    if zoom == 1:
        return overview.rgb
    return slide.read_reduced(scaled(Box(0, 0, *shape), zoom), overview.um_per_px / zoom)


def _class_map(classes: TissueClasses, overview: Overview) -> str:
    step = round(overview.um_per_px / SQUARE_UM)
    codes = classes.codes[step // 2 :: step, step // 2 :: step][
        : overview.rgb.shape[0], : overview.rgb.shape[1]
    ]
    return pictures.overlay(codes, class_colours(list(classes.area_mm2)), 0.6)


def _region_rows(job: SlideJob) -> list[dict[str, Any]]:
    with (job.folders["merge"] / "regions.csv").open(encoding="utf-8", newline="") as file:
        return list(islice(csv.DictReader(file), _MAX_REGIONS))
