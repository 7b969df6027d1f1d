"""The high-power pictures of a slide's page: sample fields, and a gallery of nuclei."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow.parquet as pq

from nucleiflow import roi
from nucleiflow.core.grid import Box
from nucleiflow.report import pictures
from nucleiflow.report.scan import TableScan, outlines_near
from nucleiflow.slides.slide import Slide

FIELD_UM = 128
_FIELDS, _MIN_CANDIDATES_FOR_PERCENTILES = 6, 20
_MAX_FIELD_PX = 768
_OUTLINE_REACH_UM = 10
_GALLERY_UM_PER_PX, _MAX_GALLERY_PX = 0.22, 160
_GALLERY_SAMPLE, _GALLERY_OUTLIERS = 32, 3


class SampleField(NamedTuple):
    """A part of the slide at high power. `picture` is a data URI, and outlines are level-0 SVG paths."""

    title: str
    box: Box  # of level 0
    picture: str
    outlines: str
    flagged_outlines: str
    scale: pictures.ScaleBar


class Portrait(NamedTuple):
    """One nucleus in the gallery. `picture` is a data URI, and `outline` an SVG path within `shape`."""

    nucleus_id: int
    shape: tuple[int, int]  # in level-0 pixels
    width_px: int  # on the screen
    picture: str
    outline: str


def choose_fields(nuclei: np.ndarray, doubt: np.ndarray, coverage: np.ndarray) -> list[tuple[str, int]]:
    """Up to six different fields, from typical to most doubtful. Misses would show in the emptiest.

    Args:
        nuclei: The count in each candidate, on a grid of `FIELD_UM`.
        doubt: The sum of those nuclei's doubt.
        coverage: The share of each candidate that was analysed.

    Returns:
        The title of each, and its flat index in that grid.
    """
    candidates = np.flatnonzero(coverage >= max(0.6 * coverage.max(), 1e-6))
    if len(candidates) < 2:
        return [("Typical", int(candidate)) for candidate in candidates]
    counts = nuclei.ravel()[candidates]
    crowding = _ranks(counts / coverage.ravel()[candidates])
    # The mean of one or two nuclei is noisy, so each candidate also counts three of average doubt.
    doubtfulness = _ranks((doubt.ravel()[candidates] + 3 * doubt.sum() / max(nuclei.sum(), 1)) / (counts + 3))
    titles = defaultdict(list)
    titles[crowding.argmax()].append("most crowded")
    titles[crowding.argmin()].append("emptiest")
    if len(candidates) >= _MIN_CANDIDATES_FOR_PERCENTILES:
        titles[np.abs(doubtfulness - 0.9).argmin()].append("doubtful")
    titles[doubtfulness.argmax()] = [*titles.pop(doubtfulness.argmax(), []), "most doubtful"]
    typical = [i for i in np.hypot(crowding - 0.5, doubtfulness - 0.5).argsort()[:_FIELDS] if i not in titles]
    chosen = {i: ["typical"] for i in typical[: _FIELDS - len(titles)]} | titles
    return [(", ".join(words).capitalize(), int(candidates[i])) for i, words in chosen.items()]


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 for the least to 1 for the greatest."""
    return values.argsort(kind="stable").argsort() / (len(values) - 1)


def sample_fields(
    slide: Slide, table: pq.ParquetFile, found: TableScan, coverage: np.ndarray
) -> list[SampleField]:
    """The fields that `choose_fields` picks, with their pixels and outlines.

    Args:
        slide: Gives the pixels.
        table: Its nuclei.parquet, which gives the outlines.
        found: What `scan` gathered from that table.
        coverage: The share of each candidate field that was analysed.
    """
    grid, fields = slide.grid, []
    height, width = FIELD_UM / grid.mpp_y, FIELD_UM / grid.mpp_x
    for title, candidate in choose_fields(found.nuclei.sums, found.doubt.sums, coverage):
        row, column = divmod(candidate, coverage.shape[1])
        # A candidate cut by the slide's edge is moved inside it.
        top = int(max(min(row * height, grid.height_px - height), 0))
        left = int(max(min(column * width, grid.width_px - width), 0))
        box = Box(top, left, top + round(height), left + round(width)).clipped(
            (grid.height_px, grid.width_px)
        )
        outlines, flagged = outlines_near(table, box.grown(round(_OUTLINE_REACH_UM / grid.mpp_x)))
        plain, marked = (pictures.svg_path(outlines[which], 0.75) for which in (~flagged, flagged))
        picture = pictures.photograph(pictures.shrunk(slide.read(box), _MAX_FIELD_PX / max(box.shape)))
        scale = pictures.ScaleBar.across(box.shape[1] * grid.mpp_x)
        fields.append(SampleField(title, box, picture, plain, marked, scale))
    return fields


def gallery(archive_path: Path, mpp: float) -> dict[str, list[Portrait]]:
    """Nuclei from the archive at `archive_path`, by why they were kept. `mpp` brings them to one scale."""
    with roi.open(archive_path) as archive:
        ids = defaultdict(list)
        for nucleus_id, reason in archive.sampled().items():
            ids[reason].append(nucleus_id)
        portraits = {}
        for reason, kept in ids.items():
            limit = _GALLERY_SAMPLE if reason == "sample" else _GALLERY_OUTLIERS
            shown = kept[:: max(len(kept) // limit, 1)][:limit]
            portraits[reason] = [_portrait(i, archive.nucleus(i), mpp) for i in shown]
    return portraits


def _portrait(nucleus_id: int, nucleus: roi.Roi, mpp: float) -> Portrait:
    assert nucleus.pixels is not None
    rings, _ = cv2.findContours(nucleus.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    outline = "".join(f"M{' '.join(map(str, (ring.ravel() + 0.5).tolist()))}z" for ring in rings)
    return portrait(nucleus_id, nucleus.pixels, outline, mpp)


def portrait(nucleus_id: int, pixels: np.ndarray, outline: str, mpp: float) -> Portrait:
    """The level-0 `pixels` of size `mpp` round nucleus `nucleus_id`, with its `outline` as an SVG path."""
    shape = pixels.shape[0], pixels.shape[1]
    zoom = min(mpp / _GALLERY_UM_PER_PX, _MAX_GALLERY_PX / max(shape))
    picture = pictures.photograph(pictures.shrunk(pixels, zoom), 92)
    return Portrait(nucleus_id, shape, round(zoom * shape[1]), picture, outline)
