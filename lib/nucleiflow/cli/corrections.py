"""Slides that were corrected in QuPath, as arguments of a command."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from nucleiflow.cli.annotated import annotation_files
from nucleiflow.errors import InputError
from nucleiflow.evaluation.corrections import CorrectedField, CorrectedSlide
from nucleiflow.evaluation.corrections_shapes import size_um
from nucleiflow.evaluation.fields import INDEX
from nucleiflow.settings import Settings
from nucleiflow.slides.formats import is_slide

sources_argument = click.argument(
    "sources", metavar="DIR|SLIDE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
mpp_option = click.option(
    "--mpp", type=float, help="Micrometres per pixel, for slides and rows of index.csv that give none."
)
annotations_option = click.option(
    "--annotations",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Corrections from QuPath; give one for each SLIDE, in order.  [default: <slide>.geojson]",
)


def corrected_fields(
    sources: Sequence[Path], annotations: Sequence[Path], mpp: float | None, settings: Settings
) -> dict[Path, list[CorrectedField]]:
    """Reads the slides among `sources`, and prints what it takes from each.

    Args:
        sources: Slides, and labelled folders, which are passed over.
        annotations: A file of corrections for each slide, or none if they lie beside the slides.
        mpp: Micrometres per pixel for slides that state none, in place of the setting.
        settings: How the slides are read.
    """
    slides = [path for path in sources if not is_labelled_folder(path)]
    for path in slides:
        if path.name.lower().endswith((".geojson", ".json", ".gz", ".zip", ".csv")):
            raise InputError(
                f"{path} is not a slide. Name a labelled folder, or a slide and its --annotations."
            )
        if sum(map(path.samefile, slides)) > 1:
            raise InputError(f"{path} is given twice. Put all of a slide's boxes in one file.")
    if annotations and not slides:
        raise InputError("--annotations needs the slide that was corrected. Name it in place of the folder.")
    fields, settings = {}, settings.model_copy(update={"mpp": mpp or settings.mpp})
    for path, file in zip(slides, annotation_files(slides, annotations), strict=True):
        slide = CorrectedSlide(path, file, settings)
        click.echo("\n".join(_describe(slide)))
        fields[path] = slide.fields
    return fields


def is_labelled_folder(source: Path) -> bool:
    """Whether `source` is meant as one, and not as a slide. OME-Zarr and DICOM slides are folders too."""
    return source.is_dir() and ((source / INDEX).exists() or not is_slide(source))


def _describe(slide: CorrectedSlide) -> Iterator[str]:
    corrections = slide.corrections
    taken = "what is called Corrected" if corrections.are_marked else "the rectangles without a class"
    yield f"{slide.path.name}: the boxes in {slide.file.name} are {taken}"
    for number, box in enumerate(corrections.boxes, 1):
        x_px, y_px = (edge - start for edge, start in zip(box.bounds, slide.origin_px, strict=False))
        width_um, height_um = size_um(box, slide.grid)
        count = slide.count_in(box)
        held = {0: "empty, so whatever is found there is false", 1: "1 nucleus"}.get(
            count, f"{count:,} nuclei"
        )
        yield f"  box {number} at x={x_px:.0f}, y={y_px:.0f}, {width_um:.0f} x {height_um:.0f} um: {held}"
    if not corrections.has_detections:
        yield "  The file holds no detections. If the boxes have more nuclei than this, export all objects."
    if corrections.left_out:
        yield "  left out: " + ", ".join(
            f"{kind} ({count:,})" for kind, count in corrections.left_out.items()
        )
