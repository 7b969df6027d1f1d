"""Copies the tissue into the tile store. This pass over level 0 also finds blurred and damaged areas."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box
from nucleiflow.slides.slide import Slide
from nucleiflow.stain.brown import brown_in_pixels
from nucleiflow.stores.inspection import Inspection, save
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import CHUNK_PX
from nucleiflow.tissue import focus
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.squares import BLURRED, SQUARE_PX, is_analysed, occupied_blocks

TASK_CHUNKS = 8  # a side


def tile(job: SlideJob) -> None:
    """Writes the tiles to `job`'s scratch space, and the inspection with blur and damage added."""
    inspection = Inspection.load(job, after="inspect")
    inspection.tile_store.create()
    with inspection.open_slide() as slide:
        contrast, brown_od_um2 = _copy(slide, inspection, job)
    area = inspection.area
    area.squares = area.squares.copy()
    area.mark_damaged(slide.damaged)
    sharpness = _mark_blurred(area, contrast, job.settings.slide.focus_threshold)
    findings = inspection.findings.model_copy(update={"focus": sharpness, "brown_od_um2": brown_od_um2})
    save(job.folders["tile"], findings, area.squares)


def _copy(slide: Slide, inspection: Inspection, job: SlideJob) -> tuple[np.ndarray, float | None]:
    """Returns the sums that `focus` needs, for the whole slide; and its brown, if it has DAB."""
    store, dyes = inspection.tile_store, inspection.findings.staining.reference.dyes
    has_dab, brown = dyes.second_name == "dab", np.zeros(store.stored.shape)
    per_chunk = CHUNK_PX // focus.ZONE_PX
    contrast = np.zeros((*(per_chunk * side for side in store.stored.shape), focus.SUMS), np.float32)

    def copy(task: Box) -> None:
        for row, column in np.argwhere(store.stored[task.slices]) + task[:2]:
            window = scaled(Box(row, column, row + 1, column + 1), CHUNK_PX).clipped(store.shape)
            rgb = slide.read_analysis(window)
            store.write(row, column, rgb)
            contrast[scaled(window, 1 / focus.ZONE_PX).slices] = focus.contrast_sums(rgb, slide.grid)
            if has_dab:
                brown[row, column] = brown_in_pixels(rgb, inspection.analysed(window), inspection.glass, dyes)

    # A file in strips is read across, or each strip would be decoded many times.
    width = max(TASK_CHUNKS, math.ceil(slide.block_shape(ANALYSIS_MPP)[1] / CHUNK_PX))
    tasks = blocks(Box(0, 0, *store.stored.shape), max(1, TASK_CHUNKS**2 // width), width)
    tasks = [task for task in tasks if store.stored[task.slices].any()]
    with ThreadPoolExecutor(job.threads) as pool:
        for done, _ in enumerate(pool.map(copy, tasks), 1):
            job.progress(done, len(tasks))
    return contrast, round(brown.sum(), 1) if has_dab else None


def _mark_blurred(area: AnalysedArea, contrast: np.ndarray, threshold: float) -> float | None:
    """Sets BLURRED on the map, and returns the median sharpness of the analysed area."""
    per_zone = focus.ZONE_PX // SQUARE_PX
    judged = [np.empty(0, np.float32)]
    for block in occupied_blocks(area.squares):
        zones = scaled(block, 1 / per_zone)
        context = zones.grown(focus.REACH_ZONES).clipped(contrast.shape[:2])
        sharpness, blurred = (
            layer[within(zones, context)] for layer in focus.judge(contrast[context.slices], threshold)
        )
        squares = area.squares[block.slices]
        squares[blurred.repeat(per_zone, 0).repeat(per_zone, 1)[: len(squares), : squares.shape[1]]] |= (
            BLURRED
        )
        judged.append(sharpness[is_analysed(squares[::per_zone, ::per_zone]) & np.isfinite(sharpness)])
    values = np.concatenate(judged)
    return round(float(np.median(values)), 4) if len(values) else None
