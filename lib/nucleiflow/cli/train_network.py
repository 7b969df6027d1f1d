"""`nucleiflow train network`."""

import shlex
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

import click

from nucleiflow.cli.corrections import annotations_option, corrected_fields, mpp_option, sources_argument
from nucleiflow.cli.options import settings_options
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.segmentation import check, type_head
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings
from nucleiflow.stain_types import HE, STAIN_TYPES
from nucleiflow.training.network import held_out


@click.command("network")
@sources_argument
@annotations_option
@mpp_option
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
@click.option(
    "--steps", default=1000, show_default=True, type=click.IntRange(min=1), help="Batches of crops."
)
@click.option(
    "--hold-out",
    default=0.25,
    show_default=True,
    type=click.FloatRange(0, 0.9),
    metavar="SHARE",
    help="Of the fields and boxes: these are scored before and after, and not trained on.",
)
@click.option(
    "--keep",
    default=1.0,
    show_default=True,
    type=click.FloatRange(0, 100),
    metavar="WEIGHT",
    help="How firmly to keep the old behaviour on other tissue; 0 is not at all.",
)
@click.option("--from-scratch", is_flag=True, help="Start from random weights.")
@settings_options
def command(
    sources: tuple[Path, ...],
    annotations: tuple[Path, ...],
    mpp: float | None,
    out: Path,
    steps: int,
    hold_out: float,
    keep: float,
    from_scratch: bool,
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Fine-tune the network on labelled folders, or on slides corrected in QuPath inside boxes.

    It starts from segmentation.network_weights, or else from the shipped weights. After an interruption, the
    same command resumes.
    """
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError('Training needs PyTorch and onnx. In a clone, run: pip install ".[train]"')
    settings = load_settings(config, overrides)
    if not settings.recipe.has_network:
        raise InputError(f"The members of method={settings.method} include no network. Set method=hybrid.")
    settings = STAIN_TYPES.get(settings.stain_type, HE).adapted(settings)
    check(settings)
    corrected = corrected_fields(sources, annotations, mpp, settings)
    files = [boxes[0].slide.file for boxes in corrected.values()]
    _require_writable(out, [*sources, *files, settings.segmentation.network_weights])
    sets = [corrected.get(source) or read_fields(source, mpp or settings.mpp) for source in sources]
    taught, held = held_out.split([field for fields in sets for field in fields], hold_out)
    names = ", ".join(map(held_out.name_of, held))
    click.echo(
        f"Fields to train on: {len(taught)}. Held out: {names or 'none, so the result is not scored'}."
    )
    before = held_out.try_on(held, settings) if held else None

    from nucleiflow.training.network.train import train

    train(taught, settings, out, steps, keep, from_scratch)
    weights = settings.segmentation.model_copy(update={"network_weights": out})
    tuned = settings.model_copy(update={"segmentation": weights})
    after = held_out.try_on(held, tuned) if held else None
    if before and after:
        click.echo("\n".join([*held_out.comparison(before, after), ""]))
    for_stain = f" --set stain_type={settings.stain_type}" if settings.stain_type != "auto" else ""
    chosen = shlex.quote(f"segmentation.network_weights={out}")
    click.echo(f"Wrote {out}. Use it with: --set {chosen}{for_stain}")
    _note_types(settings, tuned)
    if before and after and after.merit < before.merit:
        click.echo(
            f"Warning: on the held-out fields, PQ fell from {before.merit:.3f} to {after.merit:.3f}. "
            "Keep the network that you had, or check the labels and add more.",
            err=True,
        )


def _require_writable(out: Path, inputs: list[Path | None]) -> None:
    """Finds out before the training, not after it."""
    if out.exists() and any(out.samefile(path) for path in inputs if path):
        raise InputError(f"{out} is one of the inputs. Give --out another name.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another place.") from error


def _note_types(settings: Settings, tuned: Settings) -> None:
    if type_head(tuned) is None:
        click.echo("It has no head for types, so types.model=builtin cannot be used with it.")
    elif settings.types.model not in (None, "builtin"):
        click.echo(f"{settings.types.model} belongs to the old network. Run `nucleiflow train types` again.")
