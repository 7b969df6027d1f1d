"""Options that choose among labelled fields, and rename their types."""

import click

from nucleiflow.cli.options import Command


def _pairs(_context: click.Context, option: click.Option, texts: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = []
    for text in texts:
        # Searching from the second letter lets a name begin with an equals sign.
        left, _, right = text[1:].partition("=")
        if not right.strip():
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        pairs.append(((text[0] + left).strip(), right.strip()))
    return pairs


def _renames(context: click.Context, option: click.Option, texts: tuple[str, ...]) -> dict[str, str]:
    return {old.casefold(): new for old, new in _pairs(context, option, texts)}


def label_options(command: Command) -> Command:
    """Gives `command` the arguments `where` and `renames`, as `read_set` takes them."""
    where = click.option(
        "--where",
        multiple=True,
        metavar="COLUMN=VALUE",
        callback=_pairs,
        help="Only these rows of index.csv, such as split=val. May be repeated.",
    )
    renames = click.option(
        "--rename",
        "renames",
        multiple=True,
        metavar="OLD=NEW",
        callback=_renames,
        help="Count the type OLD as NEW. May be repeated, also to merge types.",
    )
    return where(renames(command))
