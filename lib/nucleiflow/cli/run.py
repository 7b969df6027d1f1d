"""`nucleiflow run`."""

from pathlib import Path

import click

from nucleiflow.cli.options import PassingOn, cores_option, out_option, profile_option, settings_options


@click.command(cls=PassingOn)
@click.argument("slides", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@out_option
@settings_options
@cores_option
@click.option("--mpp", metavar="X", help="Micrometres per pixel, for slides that have no plausible value.")
@profile_option
@click.option("--dry-run", is_flag=True, help="Say what would run, and stop.")
@click.pass_context
def command(
    ctx: click.Context,
    slides: tuple[Path, ...],
    out: Path,
    config: Path | None,
    overrides: tuple[str, ...],
    cores: int | None,
    mpp: str | None,
    profile: str | None,
    dry_run: bool,
) -> None:
    """Find and measure the nuclei of SLIDES: files, folders or a sample sheet.

    Only new or changed slides run, and the same command resumes after any interruption. The exit status is
    0 when no slide failed, 1 when some did and the rest are complete, and 2 for a wrong call.
    """
    from nucleiflow.settings.loading import load_settings
    from nucleiflow.workflow.launch import launch

    settings = load_settings(config, [*overrides, *([f"mpp={mpp}"] if mpp else [])])
    snakemake_args = [*ctx.meta["snakemake_args"], *(["--dry-run"] if dry_run else [])]
    ctx.exit(launch(slides, out, settings, cores, profile, snakemake_args))
