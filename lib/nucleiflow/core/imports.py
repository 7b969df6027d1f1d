"""Keeps libraries from importing others that they only look for. Each would slow every job's start."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Within this block `module` seems not to be installed, unless it has been imported already."""

    class Refusal(MetaPathFinder):
        def find_spec(self, name: str, *_: object) -> None:  # type: ignore[override]
            if name == module:
                raise ModuleNotFoundError(f"{name} is hidden by {__name__}.", name=name)

    sys.meta_path.insert(0, refusal := Refusal())
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)
