"""`nucleiflow demo`."""

import shlex
from pathlib import Path

import click

from nucleiflow.cli.options import cores_option
from nucleiflow.errors import InputError

MARKER = ".nucleiflow-demo"


@click.command()
@click.option(
    "--out",
    "folder",
    default="demo",
    show_default=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the slides and their results go.",
)
@cores_option
@click.pass_context
def command(ctx: click.Context, folder: Path, cores: int | None) -> None:
    """Draw a small cohort of H&E-like slides, and run the workflow on it."""
    from nucleiflow.demo.cohort import write_cohort
    from nucleiflow.settings.loading import load_settings
    from nucleiflow.workflow.launch import launch

    if any(folder.glob("*")) and not (folder / MARKER).exists():
        raise InputError(f"{folder} holds other files. Name an empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    click.echo(f"Drawing slides in {folder}")
    sheet, config = write_cohort(folder)
    out = folder / "results"
    status = launch([sheet], out, load_settings(config), cores)
    if status == 0:
        click.echo(f"\nOpen {(out / 'report.html').absolute()} in a browser.")
        click.echo(f"To look anywhere on the slides: nucleiflow view {shlex.quote(str(out))}")
        click.echo(f"Each slide's nuclei are in {out / 'slides' / '<slide>' / 'nuclei.csv'}.")
    ctx.exit(status)
