"""`nucleiflow evaluate`."""

from pathlib import Path

import click

from nucleiflow.cli.label_options import label_options
from nucleiflow.cli.options import settings_options
from nucleiflow.core.files import write_text
from nucleiflow.core.tables import csv_text
from nucleiflow.evaluation import printout
from nucleiflow.evaluation.centres import MATCHING_UM
from nucleiflow.evaluation.labelled_set import read_set, values_of, with_progress
from nucleiflow.evaluation.scorer import Scorer
from nucleiflow.settings.loading import load_settings


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--method", type=click.Choice(["hybrid", "classical"]), help="Short for --set method=...")
@click.option("--mpp", type=float, help="Micrometres per pixel, for rows of index.csv that give none.")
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
    folder: Path,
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
    """Score a method on the labelled fields of DIR.

    DIR/index.csv has the columns image, labels (an image of ids, 0 for background) and mpp. With or in place
    of labels, DIR/points.csv has the columns image, x_px, y_px and type. To score types, set types.model.
    """
    settings = load_settings(config, [*overrides, *([f"method={method}"] if method else [])])
    labelled = read_set(folder, mpp or settings.mpp, where, renames)
    fields, scorer = labelled.fields, Scorer(labelled, settings, renames, radius_um)
    by = by or ("organ" if labelled.points and "organ" in fields[0].columns else None)
    groups, types = values_of(fields, by) if by else [], scorer.agreement.scored
    outcomes = [scorer.score(field) for field in with_progress(fields, "Scoring")]
    if out:
        write_text(out, csv_text(printout.field_rows([f.image.name for f in fields], outcomes, types)))
    lines = [*printout.lines(outcomes, scorer)]
    if by:
        lines += printout.group_lines(by, groups, outcomes, types)
    click.echo("\n".join([*lines, *[""] * bool(scorer.notes), *scorer.notes]))
