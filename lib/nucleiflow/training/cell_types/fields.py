"""Examples of cell types from labelled folders with points."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nucleiflow.api.describe import describe_nuclei
from nucleiflow.core.masks import Masks
from nucleiflow.core.progress import with_progress
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import POINTS
from nucleiflow.evaluation.labelled_set import VALIDATION_SPLITS, read_set
from nucleiflow.features.outlines import trace_outlines
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings
from nucleiflow.slides.annotations.marks import marks_in_table
from nucleiflow.slides.annotations.point_table import PointTable
from nucleiflow.stain_types import HE, STAIN_TYPES
from nucleiflow.training.cell_types.examples import Examples, joined, one_stain, part_of, patient_in
from nucleiflow.training.cell_types.linking import Ledger, MarkedNuclei, polygons


def examples_in_folder(
    folder: Path,
    settings: Settings,
    mpp: float | None = None,
    where: Sequence[tuple[str, str]] = (),
    renames: Mapping[str, str] | None = None,
) -> Examples:
    """Finds and measures the nuclei under a folder's points. Rows kept for validation are left out.

    Args:
        folder: Holds the index and the points.
        settings: How to find nuclei.
        mpp: Serves the rows that give no pixel size.
        where: Chooses rows, as for `read_set`.
        renames: New names for types, by the old ones in `casefold`.
    """
    if not (folder / POINTS).exists():
        raise InputError(f"{folder} has no {POINTS}. If it holds results, name the files of marks after it.")
    labelled = read_set(folder, mpp or settings.mpp, where, renames, VALIDATION_SPLITS)
    ledger, parts, stains = Ledger(notes=list(labelled.notes)), [], {}
    for field in with_progress(labelled.fields, "Measuring"):
        points, rgb = labelled.points[field.image], field.read_image()
        points.places_px(rgb.shape)  # Refuses those outside the image.
        read = marks_in_table(PointTable(points.points, is_qupaths=False), points.path.name)
        ledger.left_out += read.left_out
        found = describe_nuclei(rgb, field.mpp, settings, with_columns=True)
        stains[found.stain_type] = field.columns["image"]
        _, masks = Masks.from_labels(found.labels)
        shapes = polygons(trace_outlines(masks, np.arange(len(masks)), rgb.shape[:2]))
        places_px = np.reshape([mark[:2] for mark in read.marks], (-1, 2))
        types = MarkedNuclei(shapes, read.marks, places_px, field.mpp).types(
            np.full(len(places_px), True), ledger
        )
        nuclei, patient = pd.DataFrame(found.columns), patient_in(field.columns, settings.study)
        parts.append(part_of(nuclei, found.appearance, types, field.columns["image"], patient))
    stain_type = one_stain(stains)
    head = type_head(STAIN_TYPES[stain_type].adapted(settings))
    builtin = head if stain_type == HE.name else None
    return Examples(*joined(parts), head.network if head else "", builtin, {}, ledger, "field", stain_type)
