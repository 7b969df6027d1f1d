"""Finds a slide's pixel size, stain, tissue, ink and regions, and fits the ensemble to it."""

import math

import cv2
import imagecodecs
import numpy as np

from nucleiflow.cohort.records.work import FACTS, Facts
from nucleiflow.errors import SlideError
from nucleiflow.slides.annotations import Drawing, read_drawing
from nucleiflow.slides.annotations.unused import describe_unused
from nucleiflow.slides.content import slide_sha256
from nucleiflow.slides.examination import examine
from nucleiflow.slides.survey import survey
from nucleiflow.stain_types import HE
from nucleiflow.stores.findings import Findings
from nucleiflow.stores.inspection import open_job_slide, save
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.cellularity import stained_share
from nucleiflow.tissue.squares import SQUARE_UM
from nucleiflow.tissue.surroundings import Surroundings, tissue_cells
from nucleiflow.tissue.swapped_colours import SWAPPED, judge_swap

OVERVIEW_PX = 1600


def inspect(job: SlideJob) -> None:
    """Writes the findings, the map of squares and the overview of `job`'s slide."""
    with open_job_slide(job) as slide:
        annotations, unused = read_drawing(job.annotations, slide) if job.annotations else Drawing([], {})
        surveyed = survey(slide, job.settings, job.threads)
        examined = examine(slide, surveyed, job.settings, annotations, job.threads)
    overview, glass, squares, inked_mm2, stain_type = surveyed
    samples = examined.samples
    swap = judge_swap(samples, glass) if stain_type is HE else None
    if swap == "certain":
        raise SlideError(f"{job.path.name}: {SWAPPED}")

    findings = Findings(
        grid=slide.grid,
        mpp_source=slide.mpp_source,
        origin_px=slide.origin_px,
        other_scenes=slide.source.other_scenes,
        glass=glass,
        inked_tissue_mm2=inked_mm2,
        stain_type=stain_type.name,
        is_other_stain=stain_type.is_ruled_out(samples, glass),
        staining=examined.staining,
        has_doubtful_colours=swap == "suspected",
        compression_quality=examined.quality,
        stained_share=stained_share(samples, glass),
        fitted=examined.fitted(job.settings),
        annotations=[(a.name, a.class_name, a.geometry.wkb_hex, a.negative) for a in annotations],
        unused_shapes=describe_unused(unused),
        overview_step=min(math.ceil(max(squares.shape) / OVERVIEW_PX), *squares.shape),
    )
    folder = job.folders["inspect"]
    picture = _reduced(overview, findings.overview_step)
    bounds_um = np.multiply((0, 0, *picture.shape[:2]), findings.overview_step * SQUARE_UM)
    picture = Surroundings.of(tissue_cells(squares)).blanked(picture, bounds_um, glass)
    (folder / "overview.png").write_bytes(imagecodecs.png_encode(picture, level=1))
    save(folder, findings, squares)
    Facts(
        sha256=slide_sha256(job.path),
        tissue_mm2=examined.area.total.tissue_mm2,
        fitted=findings.fitted.model_dump(mode="json"),
    ).write(folder / FACTS)


def _reduced(overview: np.ndarray, step: int) -> np.ndarray:
    height, width = overview.shape[0] // step, overview.shape[1] // step
    return cv2.resize(
        overview[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA
    )
