"""A slide's corrected boxes as labelled fields, seen with the slide's own glass, stain and context."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.core.masks import Masks
from nucleiflow.errors import InputError
from nucleiflow.evaluation.corrections_file import REACH_UM, Corrections, read_corrections
from nucleiflow.evaluation.corrections_shapes import cut_up
from nucleiflow.segmentation import Fitted
from nucleiflow.settings import Settings
from nucleiflow.slides.examination import examine
from nucleiflow.slides.slide import Slide, open_slide
from nucleiflow.slides.survey import survey
from nucleiflow.tissue.regions import paint

FIELD_UM = 512  # a larger box is cut into fields
DOUBTFUL_EDGE_UM = 2  # Nuclei from outside reach this far into a box, and may not have been corrected.
# Outlines that belong to a slide are darker than what surrounds them. Others are so half of the time.
CHECKED_NUCLEI, MIN_DARKER_SHARE, SURROUNDINGS_UM = (20, 300), 0.7, 3

_ONE_TO_ONE = Grid(0, 0, ANALYSIS_MPP, ANALYSIS_MPP)  # makes `paint` draw on level 0


class CorrectedSlide:
    """A slide and its corrections. It is inspected as the workflow would, and opened again for each field.

    Args:
        path: The slide.
        corrections: Its GeoJSON from QuPath.
        settings: What counts as tissue, and the pixel size if the slide states none.

    Raises:
        InputError: Either file cannot be used, or they do not belong together.
    """

    def __init__(self, path: Path, corrections: Path, settings: Settings) -> None:
        self.path, self.file, self._settings = path, corrections, settings
        with self._open() as slide:
            self.grid, self.origin_px = slide.grid, slide.origin_px
            self.corrections: Corrections = read_corrections(corrections, slide, settings.slide)
            self._require_fit(slide)
            self.examined = examine(slide, survey(slide, settings), settings)
        self.glass, self.area = self.examined.glass, self.examined.area
        self._centres = shapely.get_coordinates(shapely.centroid(self.corrections.outlines))
        self._tree = shapely.STRtree(self.corrections.outlines)
        self._fitted: dict[str, Fitted] = {}

    @property
    def fields(self) -> list["CorrectedField"]:
        """One for each box, or several for a large one."""
        fields = []
        for number, box in enumerate(self.corrections.boxes, 1):
            parts = cut_up(box, FIELD_UM, self.grid)
            for index, part in enumerate(parts, 1):
                name = f"{self.path.name} box {number}" + (f" part {index}" if len(parts) > 1 else "")
                fields.append(CorrectedField(name, self, part))
        return fields

    def count_in(self, shape: BaseGeometry) -> int:
        """How many of the outlines have their centres in `shape`."""
        return int(_holds(shape, self._centres).sum())

    def labels(self, window: Box, shape: BaseGeometry) -> tuple[np.ndarray, np.ndarray]:
        """The outlines as ids in the level-0 `window`, and for each id whether its centre is in `shape`."""
        near = np.sort(self._tree.query(shapely.box(window.left, window.top, window.right, window.bottom)))
        labels = np.zeros(window.shape, np.int32)
        for label, outline in enumerate(self.corrections.outlines[near], 1):
            around = Box(*np.clip(_bounds(outline), window[:2] * 2, window[2:] * 2).tolist())
            pixels = labels[within(around, window)]
            pixels[paint(outline, _ONE_TO_ONE, around) & (pixels == 0)] = label
        return labels, np.r_[False, _holds(shape, self._centres[near])]

    def read(self, window: Box) -> np.ndarray:
        """The uint8 RGB pixels of a level-0 `window`."""
        with self._open() as slide:
            slide.set_glass(self.glass)
            return slide.read(window)

    def fitted(self, settings: Settings) -> Fitted:
        """What a run with `settings` learns from the slide as a whole."""
        if (key := settings.model_dump_json()) not in self._fitted:
            self._fitted[key] = self.examined.fitted(settings)
        return self._fitted[key]

    def find(self, core: Box, settings: Settings) -> Masks:
        """The nuclei that a run with `settings` finds in `core`, which is in analysis pixels."""
        segmenter = self.examined.segmenter(self.fitted(settings), settings)
        window = segmenter.window_around(core)
        with self._open() as slide:
            slide.set_glass(self.glass)
            rgb = slide.read_analysis(window)
        self.area.mark_damaged(slide.damaged)
        found = segmenter.find(rgb, self.area.mask(window), window, core)
        return found.masks.take(found.owned)

    def _open(self) -> Slide:
        skip_damage = self._settings.slide.damaged_areas == "skip"
        return open_slide(self.path, self._settings.mpp, skip_damage=skip_damage)

    def _require_fit(self, slide: Slide) -> None:
        outlines, (fewest, most) = self.corrections.outlines, CHECKED_NUCLEI
        margin_px, are_darker = round(SURROUNDINGS_UM / self.grid.mpp_x), []
        for outline in sorted(outlines[:: len(outlines) // most + 1], key=_bounds):
            window = _bounds(outline).grown(margin_px)
            red, inside = slide.read(window)[..., 0], paint(outline, _ONE_TO_ONE, window)
            are_darker.append(inside.any() and red[inside].mean() < red[~inside].mean())
        if len(are_darker) >= fewest and (share := np.mean(are_darker)) < MIN_DARKER_SHARE:
            raise InputError(
                f"{self.file.name}: its outlines do not lie on the nuclei of {self.path.name} (only "
                f"{share:.0%} are darker than their surroundings). Check that the file belongs to this "
                "slide, and that QuPath showed the whole slide, not a crop."
            )


class TrainingPixels(NamedTuple):
    """A field and its context, in level-0 pixels."""

    rgb: np.ndarray
    labels: np.ndarray
    is_known: np.ndarray  # where the labels were checked


@dataclass(frozen=True)
class CorrectedField:
    """A box, or a part of one. A nucleus belongs to it, whole, if its centre does."""

    name: str
    slide: CorrectedSlide = field(repr=False)
    shape: BaseGeometry = field(repr=False)  # in level-0 pixels

    def compared(self, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        """Two label images to score: the corrected nuclei, and those that a run with `settings` finds.

        At the edge, a found nucleus follows the outline that covers most of it, in or out. Otherwise two
        good outlines of one nucleus could fall on either side, and count as an error.
        """
        core, window = self._windows(REACH_UM)
        outlines, is_own = self.slide.labels(window, self.shape)
        masks = self.slide.find(core, settings)
        whole = ((masks.boxes[:, :2] >= window[:2]) & (masks.boxes[:, 2:] <= window[2:])).all(1)
        found = np.zeros(window.shape, np.int32)
        for index in np.flatnonzero(whole).tolist():
            box, mask = Box(*masks.boxes[index]), masks[index] > 0
            under = outlines[within(box, window)][mask]
            if 2 * np.count_nonzero(under) > len(under):
                counts = 2 * is_own[under].sum() >= np.count_nonzero(under)
            else:
                counts = _holds(self.shape, (np.argwhere(mask).mean(0) + box[:2] + 0.5)[None, ::-1])[0]
            if counts:
                found[within(box, window)][mask] = index + 1
        return outlines * is_own[outlines], found

    def for_training(self, context_um: float) -> TrainingPixels:
        """The field's pixels and `context_um` round them, with all the outlines that the file has there."""
        _, window = self._windows(context_um)
        labels, is_own = self.slide.labels(window, self.shape)
        inner = self.shape.buffer(-DOUBTFUL_EDGE_UM / self.slide.grid.mpp_x)
        is_known = np.where(labels > 0, is_own[labels], paint(inner, _ONE_TO_ONE, window))
        return TrainingPixels(self.slide.read(window), labels, is_known)

    def _windows(self, margin_um: float) -> tuple[Box, Box]:
        """The field's bounds with a margin: on the analysis grid, and on level 0."""
        grid = self.slide.grid
        core = scaled(_bounds(self.shape), 1 / grid.step_y, 1 / grid.step_x)
        core = core.grown(round(margin_um / ANALYSIS_MPP)).clipped(grid.shape)
        return core, scaled(core, grid.step_y, grid.step_x).clipped((grid.height_px, grid.width_px))


def _bounds(shape: BaseGeometry) -> Box:
    left, top, right, bottom = shape.bounds
    return Box(int(np.floor(top)), int(np.floor(left)), int(np.ceil(bottom)), int(np.ceil(right)))


def _holds(shape: BaseGeometry, points: np.ndarray) -> np.ndarray:
    # Nudged, so that a point on the border of two fields lies in one.
    return np.asarray(shapely.contains_xy(shape, points + 1e-6))
