"""`nucleiflow train types`."""

import shlex
from pathlib import Path
from typing import Literal

import click

from nucleiflow.cli.label_options import label_options
from nucleiflow.cli.options import output_folder_argument, settings_options
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import load_settings


@click.command("types")
@output_folder_argument
@click.argument("marks", nargs=-1)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The model, as .json."
)
@click.option(
    "--unchanged",
    type=click.Choice(["keep", "skip"]),
    help="Whether to learn from detections that still have the type that the run gave them.",
)
@click.option("--without-appearance", is_flag=True, help="Read only the table, so as to suit any network.")
@click.option("--mpp", type=float, help="Micrometres per pixel, for rows of index.csv that give none.")
@label_options
@settings_options
def command(
    folder: Path,
    marks: tuple[str, ...],
    out: Path,
    unchanged: Literal["keep", "skip"] | None,
    without_appearance: bool,
    mpp: float | None,
    where: list[tuple[str, str]],
    renames: dict[str, str],
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Learn 2 to 12 cell types from marked nuclei.

    DIR is the output folder of a run. Each of MARKS is a file of points or classified detections from QuPath,
    a table of x_px, y_px and type, or a folder of such files. A file is named after its slide, or has a slide
    column, or is given as SLIDE=FILE.

    Or DIR is a labelled folder with a points.csv, as for `nucleiflow evaluate`. Only that takes --mpp,
    --where, --config and --set.
    """
    from nucleiflow.cell_types.model_file import require_replaceable, write_model
    from nucleiflow.training.cell_types.fields import examples_in_folder
    from nucleiflow.training.cell_types.model import train
    from nucleiflow.training.cell_types.printout import lines
    from nucleiflow.training.cell_types.results import examples_in_results

    require_replaceable(out)
    if marks and (mpp or where or config or overrides):
        raise InputError(
            "--mpp, --where, --config and --set are for a labelled folder. Results have their own."
        )
    if marks:
        examples = examples_in_results(folder, marks, renames, unchanged, not without_appearance)
    else:
        examples = examples_in_folder(folder, load_settings(config, overrides), mpp, where, renames)
    examples = examples.without_appearance() if without_appearance else examples
    for sentence in examples.ledger.sentences():
        click.echo(sentence)
    trained = train(examples, renames)
    try:
        write_model(trained.model, out)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another place.") from error
    click.echo("\n".join(lines(trained, examples, renames)))
    click.echo(f"Wrote {out}. Use it with: --set {shlex.quote(f'types.model={out}')}")
