"""Single nuclei on a slide's page, with their outlines and at one scale."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow import roi
from nucleiflow.report import pictures

_GALLERY_UM_PER_PX, _MAX_GALLERY_PX = 0.22, 160
_GALLERY_SAMPLE, _GALLERY_OUTLIERS = 32, 3


class Portrait(NamedTuple):
    """One nucleus in the gallery. `picture` is a data URI, and `outline` an SVG path within `shape`."""

    nucleus_id: int
    shape: tuple[int, int]  # in level-0 pixels
    width_px: int  # on the screen
    picture: str
    outline: str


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
