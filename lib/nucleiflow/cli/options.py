"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

output_folder_argument = click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
cores_option = click.option(
    "--cores", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"
)
out_option = click.option(
    "--out", required=True, metavar="DIR", type=click.Path(path_type=Path), help="The output folder."
)
profile_option = click.option("--profile", metavar="NAME", help="`slurm`, or any Snakemake profile.")


class PassingOn(click.Command):
    """Keeps what follows `--` apart from the slides."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["snakemake_args"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- SNAKEMAKE ARGS]"]


def settings_options(command: Command) -> Command:
    """Adds `config` and `overrides`, the arguments of `load_settings`."""
    config = click.option(
        "--config", type=click.Path(dir_okay=False, path_type=Path), help="A YAML file of settings."
    )
    overrides = click.option(
        "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="One setting, such as tile_px=1024."
    )
    return config(overrides(command))
