"""`nucleiflow verify`."""

import sys
from pathlib import Path

import click

from nucleiflow.cli.options import output_folder_argument


@click.command()
@output_folder_argument
@click.pass_context
def command(ctx: click.Context, folder: Path) -> None:
    """Check every output against its recorded checksum. Exits with 1 if any is altered or missing."""
    from nucleiflow.cohort.records.folder import OutputFolder
    from nucleiflow.cohort.records.verification import faults_in_cohort, faults_in_slide

    out = OutputFolder.existing(folder)
    faults = list(faults_in_cohort(out))
    names = out.published()
    with click.progressbar(names, hidden=len(names) < 2, file=sys.stderr) as slides:
        faults += [fault for name in slides for fault in faults_in_slide(out.slides / name)]
    faults = list(dict.fromkeys(faults))  # Slides share the copy of a model.
    for fault in faults:
        click.echo(fault)
    click.echo(f"Slides checked: {len(names)}. Altered or missing: {len(faults)}.")
    ctx.exit(1 if faults else 0)
