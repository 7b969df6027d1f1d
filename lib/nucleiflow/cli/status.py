"""`nucleiflow status`."""

from collections import Counter
from pathlib import Path

import click

from nucleiflow.cli.options import output_folder_argument

STATUSES = ("done", "running", "waiting", "failed")
MAX_UNASKED = 50


@click.command()
@output_folder_argument
@click.option(
    "--all", "lists_all", is_flag=True, help=f"List done slides, though there are over {MAX_UNASKED}."
)
def command(folder: Path, lists_all: bool) -> None:
    """Show done, running, waiting and failed slides, with reasons and logs."""
    from nucleiflow.cohort.records.folder import OutputFolder
    from nucleiflow.workflow.status import current_rows

    rows = current_rows(OutputFolder.existing(folder))
    counts = Counter(row["status"] for row in rows)
    for row in sorted(rows, key=lambda row: (STATUSES.index(row["status"]), row["slide"])):
        if row["status"] != "done":
            log = f"\n{'':9}log: {folder / row['log']}" if row["log"] else ""
            click.echo(f"{row['status']:9}{row['slide']}: {row['reason']}{log}")
        elif lists_all or counts["done"] <= MAX_UNASKED:
            click.echo(", ".join([f"{'done':9}{row['slide']}: {int(row['nuclei']):,} nuclei", *row["flags"]]))
    click.echo(", ".join(f"{counts[status]} {status}" for status in STATUSES) + ".")
