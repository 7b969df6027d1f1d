"""`nucleiflow evaluate`."""

from pathlib import Path

import click

from nucleiflow.cli.corrections import (
    annotations_option,
    corrected_fields,
    is_labelled_folder,
    mpp_option,
    sources_argument,
)
from nucleiflow.cli.label_options import label_options
from nucleiflow.cli.options import settings_options
from nucleiflow.core.files import write_text
from nucleiflow.core.progress import with_progress
from nucleiflow.core.tables import csv_text
from nucleiflow.errors import InputError
from nucleiflow.evaluation import printout
from nucleiflow.evaluation.centres import MATCHING_UM
from nucleiflow.evaluation.labelled_set import LabelledSet, read_set, values_of
from nucleiflow.evaluation.scorer import Scorer
from nucleiflow.settings.loading import load_settings


@click.command()
@sources_argument
@annotations_option
@click.option("--method", type=click.Choice(["hybrid", "classical"]), help="Short for --set method=...")
@mpp_option
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A CSV for each field's scores.")
@label_options
@click.option(
    "--by", metavar="COLUMN", help="Also score each value of this column.  [default: organ, with points]"
)
@click.option(
    "--radius-um",
    default=MATCHING_UM,
    show_default=True,
    type=click.FloatRange(0.1, 50),
    help="How far a nucleus's centre may be from its labelled point.",
)
@settings_options
def command(
    sources: tuple[Path, ...],
    annotations: tuple[Path, ...],
    method: str | None,
    mpp: float | None,
    out: Path | None,
    where: list[tuple[str, str]],
    renames: dict[str, str],
    by: str | None,
    radius_um: float,
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Score a method on the labelled fields of DIR, or on slides corrected in QuPath inside boxes.

    DIR/index.csv has the columns image, labels (an image of ids, 0 for background) and mpp. With or in place
    of labels, DIR/points.csv has the columns image, x_px, y_px and type. To score types, set types.model.
    """
    settings = load_settings(config, [*overrides, *([f"method={method}"] if method else [])])
    if len(sources) > 1 and any(map(is_labelled_folder, sources)):
        raise InputError("Name one labelled folder, or any number of corrected slides.")
    if not is_labelled_folder(sources[0]) and (where or (by or "slide").lower() != "slide"):
        raise InputError("Corrected slides have no index.csv, so drop --where, and use no --by but `slide`.")
    if by_slide := corrected_fields(sources, annotations, mpp, settings):
        boxes, scorer = [box for some in by_slide.values() for box in some], Scorer(LabelledSet([]), settings)
        names, groups = [box.name for box in boxes], [str(box.slide.path) for box in boxes]
        by = by or ("slide" if len(by_slide) > 1 else None)
        outcomes = [scorer.score_box(box) for box in with_progress(boxes, "Scoring")]
    else:
        labelled = read_set(sources[0], mpp or settings.mpp, where, renames)
        fields, scorer = labelled.fields, Scorer(labelled, settings, renames, radius_um)
        by = by or ("organ" if labelled.points and "organ" in fields[0].columns else None)
        names, groups = [field.image.name for field in fields], values_of(fields, by) if by else []
        outcomes = [scorer.score(field) for field in with_progress(fields, "Scoring")]
    types = scorer.agreement.scored
    if out:
        write_text(out, csv_text(printout.field_rows(names, outcomes, types)))
    lines = [*printout.lines(outcomes, scorer)]
    if by:
        lines += printout.group_lines(by, groups, outcomes, types)
    click.echo("\n".join([*lines, *[""] * bool(scorer.notes), *scorer.notes]))
