"""Examples of cell types from marks on slides that have been run."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import shapely
from scipy.spatial import KDTree

from nucleiflow.cohort.records.provenance import PROVENANCE
from nucleiflow.errors import InputError
from nucleiflow.export.appearance import read_appearance
from nucleiflow.export.selection import SavedNuclei, everywhere
from nucleiflow.segmentation import TypeHead, type_head
from nucleiflow.settings import Settings
from nucleiflow.slides.annotations.marks import Mark
from nucleiflow.training.cell_types.examples import COLUMNS, Examples, Part, joined, one_stain, part_of
from nucleiflow.training.cell_types.files import FinishedSlide, finished_slides, marks_by_slide
from nucleiflow.training.cell_types.linking import REACH_UM, Ledger, MarkedNuclei, probes_px

Unchanged = Literal["keep", "skip"] | None

# Whoever checks every nucleus corrects more than the rest of them.
_UNCHECKED_SHARE = 0.95


def examples_in_results(
    results: Path,
    given: Sequence[str],
    renames: Mapping[str, str],
    unchanged: Unchanged = None,
    with_appearance: bool = True,
) -> Examples:
    """Looks up the nuclei under marks. No slide is opened.

    Args:
        results: An output folder, or one slide's folder in it.
        given: Each a file of marks, a folder of them, or SLIDE=FILE.
        renames: New names for types, by the old ones in `casefold`.
        unchanged: Whether to learn from detections that still have the type that the run gave them.
        with_appearance: Whether to take the network's appearance, where the slides have one.
    """
    ledger, parts, networks = Ledger(), [], {}
    marks = marks_by_slide(given, finished_slides(results), renames, ledger)
    stain_type = one_stain({SavedNuclei(slide.folder).stain_type: slide.name for slide in marks})
    for slide, files in marks.items():
        network, appearance = read_appearance(slide.folder)
        networks[network] = slide.name
        parts.append(
            _part(slide, files, appearance if with_appearance else appearance[:, :0], ledger, unchanged)
        )
    if with_appearance and len(networks) > 1:
        raise InputError(
            f"{' and '.join(networks.values())} were not segmented with the same network, so their nuclei's "
            "appearances cannot be compared. Run them with the same settings, or pass --without-appearance."
        )
    everyone = [mark for files in marks.values() for own in files.values() for mark in own]
    colours = {mark.type_name: mark.colour for mark in reversed(everyone) if mark.colour}
    network = network if with_appearance else ""
    head = _head_behind(slide, network) if network else None
    return Examples(*joined(parts), network, head, colours, ledger, stain_type=stain_type)


def _head_behind(slide: FinishedSlide, network: str) -> TypeHead | None:
    """The type head of the `network` that segmented `slide`, if it is H&E's and can still be found."""
    with suppress(OSError, KeyError, ValueError):
        recorded = json.loads((slide.folder / PROVENANCE).read_bytes())["settings"]
        head = type_head(Settings.model_validate(recorded))
        return head if head and head.network == network else None
    return None


def _part(
    slide: FinishedSlide,
    files: Mapping[Path, Sequence[Mark]],
    appearance: np.ndarray,
    ledger: Ledger,
    unchanged: Unchanged,
) -> Part:
    saved = SavedNuclei(slide.folder)
    mpp, marks = max(saved.about.mpp_x, saved.about.mpp_y), [mark for own in files.values() for mark in own]

    def places_px(some: Sequence[Mark]) -> np.ndarray:
        return np.array([mark[:2] for mark in some]) + np.outer(
            [m.from_bounds for m in some], saved.about.origin_px
        )

    nuclei, shapes = _nuclei_near(saved, places_px(marks), mpp)
    for path, own in files.items():
        if (marked := MarkedNuclei(shapes, own, places_px(own), mpp)).are_astray():
            raise InputError(
                f"{path}: only {sum(marked.nuclei >= 0):,} of its {len(own):,} marks lie on a nucleus of "
                f"{slide.name}, which is little better than chance. Check that they were made on that slide, "
                "at full resolution, and within the regions that were analysed."
            )
    marked = MarkedNuclei(shapes, marks, places_px(marks), mpp)
    types = marked.types(_are_the_users(marked, nuclei, slide.name, ledger, unchanged), ledger)
    return part_of(
        nuclei, appearance[nuclei["nucleus_id"].to_numpy(int) - 1], types, slide.name, slide.patient
    )


def _nuclei_near(saved: SavedNuclei, places_px: np.ndarray, mpp: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Their rows and shapes. Memory grows with the marks, not with the slide."""
    tree, parts = KDTree(probes_px(places_px, mpp).reshape(-1, 2)), []
    measured = [name for name in saved.measurements(["all"]) if name in COLUMNS]
    columns = ["nucleus_id", "x_px", "y_px", *measured, *saved.held(["cell_type"]), "geometry"]
    for band in saved.read_columns(["nucleus_id", "x_px", "y_px", "feret_max_um"], everywhere()):
        reach_px = (band["feret_max_um"].to_numpy() + REACH_UM) / mpp
        gaps_px = tree.query(np.c_[band["x_px"], band["y_px"]], distance_upper_bound=reach_px.max() + 1)[0]
        if len(ids := band["nucleus_id"].to_numpy()[gaps_px <= reach_px]):
            span = (ds.field("nucleus_id") >= ids[0]) & (ds.field("nucleus_id") <= ids[-1])
            parts.append(saved.table(columns, span).take(ids - ids[0]))
    table = pa.concat_tables(parts) if parts else saved.schema.empty_table().select(columns)
    return table.drop_columns("geometry").to_pandas(), shapely.from_wkb(table["geometry"])


def _are_the_users(
    marked: MarkedNuclei, nuclei: pd.DataFrame, slide: str, ledger: Ledger, unchanged: Unchanged
) -> np.ndarray:
    """Which marks to learn from. A typed export that comes back unchecked would teach the run's errors."""
    returned = np.array([mark.returned_as for mark in marked.marks], object)
    was_typed = returned != ""
    given = np.array([*nuclei.get("cell_type", [""] * len(nuclei)), ""], object)[marked.nuclei]
    is_same = was_typed & (given == returned)
    if unchanged is None and is_same.sum() > _UNCHECKED_SHARE * was_typed.sum():
        raise InputError(
            f"{slide}: {is_same.sum():,} of {was_typed.sum():,} detections still have the type that the run "
            "gave them. If you checked them all, pass --unchanged keep. To learn from the other marks alone, "
            "pass --unchanged skip."
        )
    is_overruled = np.isin(marked.nuclei, marked.nuclei[~was_typed])
    is_skipped = is_same & (is_overruled | (unchanged == "skip"))
    ledger.left_out["detections that still have the run's type"] += int(is_skipped.sum())
    if kept := int((is_same & ~is_skipped).sum()):
        ledger.notes.append(
            f"{slide}: {kept:,} detections still have the run's type, and count as checked by you."
        )
    return ~is_skipped
