"""Trains a tissue model on annotated slides, and saves it with its preview."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import shapely

from nucleiflow.core.files import write_text, written_whole
from nucleiflow.core.threads import limit_opencv
from nucleiflow.errors import InputError
from nucleiflow.report.preview import draw_preview
from nucleiflow.settings import Settings
from nucleiflow.slides.annotations import read_annotations
from nucleiflow.slides.slide import open_slide
from nucleiflow.slides.survey import survey
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.training import ClassExample, Trained, examples_of, train
from nucleiflow.tissue.classes.windows import Texture
from nucleiflow.tissue.regions import Annotation
from nucleiflow.tissue.squares import is_analysed

DEFAULT_WINDOW_SQUARES = 5


def preview_path(model_path: Path) -> Path:
    """Where the preview of the model at `model_path` goes."""
    return model_path.with_suffix(".preview.png")


def train_model(
    annotated: Sequence[tuple[Path, Path]],
    model_path: Path,
    texture: Texture = "fourier",
    window_squares: int = DEFAULT_WINDOW_SQUARES,
    mpp: float | None = None,
) -> Trained:
    """Trains a tissue model, and writes it and its preview.

    Args:
        annotated: Each slide, with its file of points or regions.
        model_path: The JSON file to write.
        texture: The kind of features.
        window_squares: The side of a window; odd.
        mpp: Micrometres per pixel, for slides that have no plausible value.
    """
    limit_opencv()
    examples: list[ClassExample] = []
    tissue = {}
    with ExitStack() as slides:
        for slide_path, annotations_path in annotated:
            slide = slides.enter_context(open_slide(slide_path, mpp))
            labelled = _labelled(read_annotations(annotations_path, slide), annotations_path)
            surveyed = survey(slide, Settings())
            picture = Picture(slide.read_analysis, slide.grid.shape, surveyed.glass)
            tissue[picture] = is_analysed(surveyed.squares)
            for annotation in labelled:
                examples += examples_of(picture, slide.grid, annotation, window_squares)
        trained = train(examples, texture, window_squares)
        preview = draw_preview(trained, tissue)
    write_text(model_path, trained.model.model_dump_json())
    with written_whole(preview_path(model_path)) as partial:
        preview.save(partial, compress_level=1)
    return trained


def _labelled(annotations: list[Annotation], path: Path) -> list[Annotation]:
    """Those with a class, less what is marked to be left out. Without classes, names stand in for them."""
    left_out = shapely.union_all([a.geometry for a in annotations if a.negative and a.geometry.area])
    positive = [a for a in annotations if not a.negative]
    labelled = [a for a in positive if a.class_name] or [a for a in positive if a.name]
    cut = [
        replace(a, geometry=a.geometry - left_out) if a.geometry.intersects(left_out) else a for a in labelled
    ]
    if not (kept := [a for a in cut if not a.geometry.is_empty]):
        outside = " outside those that it marks as negative or ignored" if positive != annotations else ""
        raise InputError(
            f"{path} has no classified point or region{outside}. Set their classes, and export them again."
        )
    return kept
