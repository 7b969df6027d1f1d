"""The first step: pixel size, tissue and ink, regions, stain statistics, and the fitted ensemble."""

import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np

from nucleiflow.segmentation import fit
from nucleiflow.slides.annotations import read_regions
from nucleiflow.slides.slide import Slide
from nucleiflow.slides.survey import survey
from nucleiflow.stores.inspection import Findings, Inspection, folder_of, open_job_slide, save
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.flags import FLAGS
from nucleiflow.tissue.squares import is_analysed, squares_under
from nucleiflow.tissue.staining import describe_staining

__all__ = ["FLAGS", "Inspection", "inspect"]

SAMPLE_PATCHES, SAMPLE_PATCH_PX, SAMPLE_SEED = 24, 256, 0
OVERVIEW_PX = 1600


def inspect(job: SlideJob) -> None:
    if (folder_of(job) / "findings.json").exists():
        return
    settings = job.settings.slide
    with open_job_slide(job) as slide:
        annotations = read_regions(job.annotations, slide) if job.annotations else []
        overview, glass, squares = survey(slide, settings, job.threads)
        area = AnalysedArea(squares, slide.grid, annotations, settings)
        area.mark_excluded()
        samples = _sample(slide, area, job.threads)

    findings = Findings(
        grid=slide.grid,
        mpp_source=slide.mpp_source,
        origin_px=slide.origin_px,
        other_scenes=slide.source.other_scenes,
        glass=glass,
        staining=describe_staining(samples, glass),
        fitted=fit(samples, glass, slide.grid, job.settings),
        annotations=[(a.name, a.class_name, a.geometry.wkb_hex, a.negative) for a in annotations],
        overview_step=min(math.ceil(max(squares.shape) / OVERVIEW_PX), *squares.shape),
    )
    folder_of(job).mkdir(parents=True, exist_ok=True)
    picture = _reduced(overview, findings.overview_step)
    (folder_of(job) / "overview.png").write_bytes(imagecodecs.png_encode(picture, level=1))
    save(job, findings, squares)


def _sample(slide: Slide, area: AnalysedArea, threads: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Patches spread evenly over the analysed area, each with its mask."""
    patches = area.tiles(SAMPLE_PATCH_PX)
    if len(patches) > SAMPLE_PATCHES:
        ends = np.cumsum(
            [np.count_nonzero(is_analysed(area.squares[squares_under(p).slices])) for p in patches]
        )
        strata = np.arange(SAMPLE_PATCHES) + np.random.default_rng(SAMPLE_SEED).random(SAMPLE_PATCHES)
        patches = [patches[i] for i in np.unique(np.searchsorted(ends, strata * ends[-1] / SAMPLE_PATCHES))]
    with ThreadPoolExecutor(threads) as pool:
        pictures = list(pool.map(slide.read_analysis, patches))
    area.mark_damaged(slide.damaged)
    samples = zip(pictures, map(area.mask, patches), strict=True)
    return [(rgb, mask) for rgb, mask in samples if mask.any()]


def _reduced(overview: np.ndarray, step: int) -> np.ndarray:
    height, width = overview.shape[0] // step, overview.shape[1] // step
    return cv2.resize(
        overview[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA
    )
