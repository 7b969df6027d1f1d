"""`nucleiflow train`: fit the network, the dictionary or the votes to labelled fields."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import yaml

from nucleiflow.cli import train_network, train_types
from nucleiflow.cli.options import Command, settings_options
from nucleiflow.core.files import write_text
from nucleiflow.core.progress import with_progress
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import LabelledField, read_fields
from nucleiflow.evaluation.scores import mean_scores
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings

FilePath = click.Path(dir_okay=False, path_type=Path)


@click.group()
def command() -> None:
    """Learn cell types, or fit the network, the dictionary or the votes to labelled fields.

    Each DIR has an index.csv, as for `nucleiflow evaluate`.
    """


command.add_command(train_network.command)
command.add_command(train_types.command)


def labelled_folders(function: Command) -> Command:
    """Gives the command `function` the arguments DIR..., --mpp and --out."""
    folders = click.Path(exists=True, file_okay=False, path_type=Path)
    decorators: list[Callable[[Command], Command]] = [
        click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=folders),
        click.option(
            "--mpp", type=float, help="Micrometres per pixel, for rows of index.csv that give none."
        ),
        click.option("--out", required=True, type=FilePath, help="The file to write."),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


def read_sets(folders: tuple[Path, ...], mpp: float | None) -> list[list[LabelledField]]:
    """The fields of each of `folders`. `mpp` serves the rows that give no pixel size."""
    return [read_fields(folder, mpp) for folder in folders]


@command.command()
@labelled_folders
@click.option("--side-px", default=3, show_default=True, type=click.IntRange(1, 9), help="Of a patch.")
@click.option("--similarity", default=0.6, show_default=True, type=click.FloatRange(0, 1), help="Theta.")
@click.option("--iterations", default=5, show_default=True, type=click.IntRange(min=0))
@click.option("--step", default=0.15, show_default=True, type=click.FloatRange(0, 1), help="Tau.")
def dictionary(
    folders: tuple[Path, ...], mpp: float | None, out: Path, side_px: int, **learning: Any
) -> None:
    """Learn the atoms of the patch dictionary."""
    from nucleiflow.training.dictionary import labelled_patches, learn, save

    fields = [field for fields in read_sets(folders, mpp) for field in fields]
    patches = labelled_patches(with_progress(fields, "Sampling"), side_px, Settings(method="classical"))
    atoms = learn(*patches, **learning)
    save(atoms, out)
    click.echo(f"Wrote {len(atoms.looks)} atoms. Use them with: --set segmentation.dictionary_atoms={out}")


@command.command()
@labelled_folders
@click.option(
    "--moves", default=80, show_default=True, type=click.IntRange(min=1), help="Each scores 24 fields."
)
@click.option("--share", "shares", multiple=True, type=click.FloatRange(min=0.01), help="One for each DIR.")
@click.option("--only", multiple=True, metavar="KEY", help="Fit only these keys of the recipe.")
@settings_options
def votes(
    folders: tuple[Path, ...],
    mpp: float | None,
    out: Path,
    moves: int,
    shares: tuple[float, ...],
    only: tuple[str, ...],
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Fit the members' weights and the thresholds of a method, and write them as a config."""
    from nucleiflow.training.votes import TUNABLE_KEYS, Trial, tune

    before = load_settings(config, overrides)
    if unknown := set(only) - set(TUNABLE_KEYS):
        raise InputError(f"{unknown.pop()} cannot be fitted. Choose from: {', '.join(TUNABLE_KEYS)}.")
    if shares and len(shares) != len(folders):
        raise InputError("Give one --share for each folder, or none.")
    sets = [[Trial(field, before) for field in fields] for fields in read_sets(folders, mpp)]
    *_, after = with_progress(
        tune(sets, shares or [1.0] * len(sets), before, only or TUNABLE_KEYS, moves), "Fitting", moves
    )
    write_text(
        out,
        yaml.safe_dump(after.model_dump(mode="json", include={"method", "segmentation"}), sort_keys=False),
    )
    for folder, trials in zip(folders, sets, strict=True):
        old, new = (mean_scores([trial.scores(settings) for trial in trials]) for settings in (before, after))
        click.echo(f"{folder}: AJI {old.aji:.3f} -> {new.aji:.3f}, PQ {old.pq:.3f} -> {new.pq:.3f}")
    click.echo(f"Wrote {out}. Use it with: --config {out}")
