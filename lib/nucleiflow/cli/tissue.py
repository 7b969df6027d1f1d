"""`nucleiflow tissue`"""

import shlex
from collections import Counter
from pathlib import Path
from typing import Literal

import click

from nucleiflow.cli.annotated import annotation_files
from nucleiflow.errors import InputError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def command() -> None:
    """Tissue classes, such as epithelium, stroma and fat, from a few clicks."""


@command.command()
@click.argument("slides", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--annotations",
    multiple=True,
    type=_FILE,
    help="Classified points or regions; give one for each slide, in order.  [default: <slide>.geojson]",
)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The model, as .json."
)
@click.option(
    "--texture",
    type=click.Choice(["fourier", "glcm"]),
    default="fourier",
    show_default=True,
    help="Window features.",
)
@click.option(
    "--window-um",
    type=click.Choice([str(side) for side in range(24, 121, 16)]),
    default="40",
    show_default=True,
    help="Smaller follows thin layers; larger suits coarse textures.",
)
@click.option("--mpp", type=click.FloatRange(0, min_open=True), help="For images that record no pixel size.")
def train(
    slides: tuple[Path, ...],
    annotations: tuple[Path, ...],
    out: Path,
    texture: Literal["fourier", "glcm"],
    window_um: str,
    mpp: float | None,
) -> None:
    """Fit a model to classified points or regions on SLIDES, as QuPath exports them."""
    from nucleiflow.tissue.squares import SQUARE_UM
    from nucleiflow.training.tissue_model import preview_path, train_model

    files = annotation_files(slides, annotations)
    if out.suffix.lower() != ".json" or out.resolve() in map(Path.resolve, files):
        raise InputError(f"{out} cannot hold the model. Give --out a name of its own that ends in .json.")
    trained = train_model(
        list(zip(slides, files, strict=True)), out, texture, int(int(window_um) / SQUARE_UM), mpp
    )

    model = trained.model
    click.echo(
        f"Leave-one-out accuracy: {model.leave_one_out_accuracy:.0%} of {len(trained.examples)} points, "
        f"at a spread of {model.spread:.2g}."
    )
    for name in model.classes:
        verdicts = zip(trained.examples, trained.left_out_classes, strict=True)
        taken_for = Counter(verdict for example, verdict in verdicts if example.class_name == name)
        mistakes = "".join(
            f", {count} taken for {other}" for other, count in taken_for.items() if other != name
        )
        click.echo(f"  {name}: {taken_for[name]} of {taken_for.total()} right{mistakes}")
    click.echo(f"Preview: {preview_path(out)}")
    click.echo("Tissue unlike all of these is called unknown. Add points where that is wrong.")
    click.echo(f"To use it: nucleiflow run ... --set {shlex.quote(f'tissue_classes.model={out}')}")
