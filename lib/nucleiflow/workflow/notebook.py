"""`nucleiflow.analyse`: the stages of one slide in the caller's process, with no output folder."""

import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.records.work import FACTS, SUMMARY
from nucleiflow.core.arrays import checked_box
from nucleiflow.core.boxes import scaled
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.core.threads import limit_opencv, one_blas_thread
from nucleiflow.errors import InputError, cannot_read
from nucleiflow.export.selection import SavedNuclei, everywhere, in_box
from nucleiflow.features.catalogue import DENSITY_UM
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import flattened, settings_from
from nucleiflow.slides.content import Stamp, annotations_sha256
from nucleiflow.slides.formats import slide_stem, whole_slide
from nucleiflow.steps import stage_folders
from nucleiflow.steps.classify import classify
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.checkpoints import Checkpoints
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.tissue.flags import FLAGS

_NUCLEUS_UM = 64  # The tile that owns a nucleus need not hold its centroid, but is this near to it.
_WARNED_OF = ("not_he", "not_hdab", "doubtful_colours", "compressed", "no_tissue", "damaged", "untyped")
_ONLY_THE_TABLE = {"roi.keep": "none", "slide.keep_tiles": False}
_inspecting = Lock()


@one_blas_thread()
def analyse(
    slide: str | os.PathLike[str],
    box: Sequence[int] | None = None,
    *,
    mpp: float | None = None,
    annotations: str | os.PathLike[str] | None = None,
    method: str | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """The nuclei of a slide, as `nucleiflow run` writes them to nuclei.parquet.

    Args:
        slide: A file that the workflow reads.
        box: x, y, width and height, in pixels of level 0. It gives the rows of the whole slide whose
            centroids lie in it, but numbers them from 1.
        mpp: Micrometres per pixel, in place of the slide's own, as in a sample sheet.
        annotations: A file of regions, as in a sample sheet.
        method: `"hybrid"` or `"classical"`. By default that of `settings`.
        settings: As a config holds them, such as `{"types.model": "builtin"}`.
        threads: By default, one for each core. They change no result.

    Raises:
        InputError: An argument cannot be used, or the workflow would fail the slide.
    """
    if not isinstance(slide, str | os.PathLike):
        raise InputError("analyse takes the path of a slide. For an array, use segment and measure.")
    if mpp is not None and not (isinstance(mpp, Real) and mpp > 0):
        raise InputError(f"mpp is {mpp!r}. Pass the micrometres per pixel, such as 0.25.")
    given = settings.model_dump() if isinstance(settings, Settings) else settings or {}
    chosen = settings_from(dict(flattened(given)) | _ONLY_THE_TABLE | ({"method": method} if method else {}))
    limit_opencv()
    with TemporaryDirectory(prefix="nucleiflow-") as root:
        job = SlideJob(
            name=slide_stem(path := whole_slide(Path(slide).expanduser().absolute())),
            path=path,
            settings=chosen,
            folders=stage_folders(Path(root)),
            scratch=Path(root),
            sheet_mpp=mpp and float(mpp),
            annotations=Path(annotations).expanduser().absolute() if annotations else None,
            threads=threads or os.cpu_count() or 1,
        )
        inspected = _inspected(job)
        job = replace(job, folders={**job.folders, "inspect": Path(inspected.name)})
        grid = Inspection.load(job, after="inspect").grid
        table = _rows(job, everywhere()) if box is None else _rows_in(job, checked_box(box, grid), grid)
        summary = json.loads((job.folders["merge"] / SUMMARY).read_bytes())
    for flag in (flag for flag in summary["flags"] if flag in _WARNED_OF):
        warnings.warn(f"{path.name} is flagged {flag}. {FLAGS[flag].format(**summary)}", stacklevel=3)
    table.attrs = {name: summary[name] for name in ("mpp", "mpp_y", "stain_type")}
    return table


def _rows(job: SlideJob, where: ds.Expression) -> pd.DataFrame:
    for stage in (tile, *[classify] * bool(job.settings.tissue_classes.model), segment, merge):
        stage(job)
    saved = SavedNuclei(job.folders["merge"])
    return saved.table(saved.schema.names, where).to_pandas()


def _rows_in(job: SlideJob, box: Box, grid: Grid) -> pd.DataFrame:
    """Segments the level-0 `box` with a margin, which widens until every nearest neighbour is sure."""
    window, margin_um = scaled(box, 1 / grid.step_y, 1 / grid.step_x), DENSITY_UM
    while True:
        part = window.grown(math.ceil((margin_um + _NUCLEUS_UM) / ANALYSIS_MPP)).clipped(grid.shape)
        Checkpoints(job.folders["segment"]).clear()
        table = _rows(replace(job, part=part), in_box(box.left, box.top, *box.shape[::-1]))
        across = np.minimum(table["x_px"] - box.left, box.right - table["x_px"]) * grid.mpp_x
        down = np.minimum(table["y_px"] - box.top, box.bottom - table["y_px"]) * grid.mpp_y
        is_sure = table["nearest_neighbour_um"] <= np.minimum(across, down) + margin_um
        if is_sure.all() or part.shape == grid.shape:
            return table.assign(nucleus_id=np.arange(len(table)) + 1)
        margin_um *= 4


def _inspected(job: SlideJob) -> TemporaryDirectory:
    """The folder of the inspect stage. It lasts for as long as the caller holds it."""
    try:
        files = Stamp.of(job.path).signature, annotations_sha256(job.annotations)
    except OSError as error:
        raise InputError(cannot_read(error)) from error
    stage = Fingerprint.of(job.settings).hashes["inspect"]
    with _inspecting:
        folder = _folder_for(job.path, files, job.sheet_mpp, job.settings.mpp, stage)
        if not Path(folder.name, FACTS).exists():
            inspect(replace(job, folders={"inspect": Path(folder.name)}))
    return folder


@lru_cache(4)
def _folder_for(*_inputs: object) -> TemporaryDirectory:
    """A notebook often asks for several boxes of one slide."""
    return TemporaryDirectory(prefix="nucleiflow-")
