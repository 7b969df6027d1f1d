"""`nucleiflow evaluate`."""

from pathlib import Path

import click
from rich.console import Console
from rich.progress import track

from nucleiflow.api.segment import segment
from nucleiflow.cli.options import settings_options
from nucleiflow.core.files import write_text
from nucleiflow.core.tables import csv_text
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.evaluation.scores import Scores, mean_scores, score
from nucleiflow.settings.loading import load_settings

TITLES = {
    "dice": "Dice",
    "aji": "AJI",
    "pq": "PQ",
    "f1": "F1",
    "count_error": "Count error",
    "area_bias": "Area bias",
    "accuracy": "Edulapuram accuracy",
}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--method", type=click.Choice(["hybrid", "classical"]), help="Short for --set method=...")
@click.option("--mpp", type=float, help="Micrometres per pixel, for rows of index.csv that give none.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A CSV for each field's scores.")
@settings_options
def command(
    folder: Path,
    method: str | None,
    mpp: float | None,
    out: Path | None,
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Score a method on the labelled fields of DIR.

    DIR/index.csv has the columns image, labels (an image of ids, 0 for background) and mpp.
    """
    settings = load_settings(config, [*overrides, *([f"method={method}"] if method else [])])
    fields, console = read_fields(folder, mpp or settings.mpp), Console(stderr=True)
    scores = []
    for field in track(fields, "Scoring", console=console, transient=True, disable=not console.is_terminal):
        rgb, truth = field.read()
        scores.append(score(truth, segment(rgb, field.mpp, settings=settings)))
    if out:
        rows = ([f.image.name, *(f"{x:.4f}" for x in s)] for f, s in zip(fields, scores, strict=True))
        write_text(out, csv_text([["image", *Scores._fields], *rows]))
    click.echo(f"method={settings.method}, means over {len(fields)} fields")
    for name, value in mean_scores(scores)._asdict().items():
        click.echo(f"{TITLES[name]:<20} {value:{'+.1%' if name in ('count_error', 'area_bias') else '.3f'}}")
