"""The `nucleiflow` command. A subcommand's module is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from nucleiflow import __version__
from nucleiflow.core.threads import limit_libraries
from nucleiflow.errors import InputError

# Each is the `command` of the module of that name.
COMMANDS = {
    "demo": "Draw a small cohort and run the workflow on it.",
    "run": "Find and measure the nuclei of slides.",
    "status": "Show done, running, waiting and failed slides.",
    "view": "Look anywhere on the slides in a browser, and mark them.",
    "verify": "Find altered or missing outputs.",
    "reproduce": "Rerun from the recorded provenance, and compare.",
    "export": "Write nuclei for QuPath, ImageJ, Python or R, or as a picture.",
    "roi": "List, extract and check ROI archives; rank segmentations.",
    "tissue": "Train a tissue classifier from a few clicks.",
    "drift": "Find changes in a column of a table.",
    "evaluate": "Score a method on labelled fields.",
    "train": "Learn cell types, or fit the network, the dictionary or the votes.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"nucleiflow.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # On our small matrices, BLAS's threads only slow one another, and results vary with their number.
        if args[:2] != ["train", "network"]:
            limit_libraries()
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nucleiflow")
def main() -> None:
    """Turn H&E and H-DAB whole-slide images into a table of every nucleus."""
