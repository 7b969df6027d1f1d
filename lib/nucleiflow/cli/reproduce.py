"""`nucleiflow reproduce`."""

from pathlib import Path

import click

from nucleiflow.cli.options import PassingOn, cores_option, out_option, output_folder_argument, profile_option


@click.command(cls=PassingOn)
@output_folder_argument
@out_option
@click.option(
    "--slides",
    "moved_to",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that the slides have since been moved to.",
)
@cores_option
@profile_option
@click.pass_context
def command(
    ctx: click.Context, folder: Path, out: Path, moved_to: Path | None, cores: int | None, profile: str | None
) -> None:
    """Analyse DIR's slides again, as its provenance records, and compare. Exits with 1 if any differs."""
    from nucleiflow.cohort.records.folder import OutputFolder
    from nucleiflow.cohort.reproduction import differences, recorded, rerun

    old, new = OutputFolder.existing(folder), OutputFolder(out.absolute())
    originals = recorded(old)
    options = [f"--{name}={value}" for name, value in {"cores": cores, "profile": profile}.items() if value]
    rerun(originals, old, new, moved_to, [*options, "--", *ctx.meta["snakemake_args"]])
    found = {original.slide.name: differences(original, new) for original in originals}
    differing = {name: lines for name, lines in found.items() if lines}
    for name, lines in differing.items():
        click.echo("\n  ".join([f"Differs: {name}", *lines]))
    click.echo(f"Slides reproduced byte for byte: {len(found) - len(differing)} of {len(found)}.")
    ctx.exit(1 if differing else 0)
