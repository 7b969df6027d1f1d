"""`nucleiflow view`."""

import asyncio
import socket
from pathlib import Path

import click

from nucleiflow.cli.options import output_folder_argument
from nucleiflow.core.allocator import return_freed_memory
from nucleiflow.errors import InputError


@click.command()
@output_folder_argument
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="[default: 8765, or the next free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--slide", metavar="NAME", help="The slide to start at.")
@click.option("--whole-scan", is_flag=True, help="Also show what lies far from tissue, which may be a label.")
def command(folder: Path, port: int | None, no_browser: bool, slide: str | None, whole_scan: bool) -> None:
    """Look anywhere on the slides of a run in a browser, and mark them.

    DIR is the output folder of a run, which may still be going. The address, with its token, is printed on
    standard output. Marks are saved in DIR/marks.
    """
    return_freed_memory()
    from nucleiflow.viewer.cohort import Cohort
    from nucleiflow.viewer.server import serve

    cohort = Cohort(folder, whole_scan)
    if slide and slide not in cohort.names():
        raise InputError(f"{folder} has no results for {slide!r}. `nucleiflow status` lists its slides.")

    def announce(address: str, port: int) -> None:
        click.echo(address)
        click.echo(
            f"Marks are saved in {cohort.marks}.\n"
            f"From another computer, first run: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}\n"
            "Ctrl-C stops the viewer.",
            err=True,
        )

    asyncio.run(serve(cohort, port, slide, not no_browser, announce))
