"""A progress bar for the commands that take minutes."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], doing: str, count: int | None = None) -> Iterator[Item]:
    """Each of `items`, while a terminal shows what one is `doing`. An iterator needs its `count`."""
    with click.progressbar(items, count, doing, hidden=not sys.stderr.isatty(), file=sys.stderr) as bar:
        yield from bar
