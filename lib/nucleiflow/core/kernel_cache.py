"""Where compiled kernels are kept, and how jobs that start together share the compiling."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core import config, event
from platformdirs import user_cache_path

import nucleiflow
from nucleiflow.core.checksums import digest
from nucleiflow.core.host import has_room

if TYPE_CHECKING:
    from filelock import BaseFileLock

_IMPORT = re.compile(r"^from (nucleiflow[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_TURN_WAIT_S = 120
_NOTICE_HOLDS_S = 120
_has_room = cache(has_room)


@cache
def cache_folder() -> Path:
    """One for each state of the kernels' source and kind of CPU, since unlike nodes may share a home."""
    kind = digest([_source_hash(), get_host_cpu_features().flatten()])
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("nucleiflow") / "kernels")
    return root / f"{nucleiflow.__version__}-{get_host_cpu_name()}-{kind}"


@cache
def _source_hash() -> str:
    """Of every module with kernels, and all that it imports. Numba looks only at a kernel's own file."""
    package = Path(nucleiflow.__file__).parent
    sources = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path.read_text("utf-8")
        for path in package.rglob("*.py")
    }
    reached = [
        name for name, source in sorted(sources.items()) if re.search(r"^@(sub)?kernel", source, re.MULTILINE)
    ]
    for name in reached:
        for module, names in _IMPORT.findall(sources[name]):
            imported = {module, *(f"{module}.{one}" for one in re.findall(r"\w+", names))}
            reached += sorted(imported & sources.keys() - set(reached))
    return digest([sources[name] for name in reached])


def use_cache_folder() -> None:
    """Holds for kernels that are defined afterwards."""
    config.CACHE_DIR = str(cache_folder())  # type: ignore[attr-defined]


@contextmanager
def compiling_once(fallback: Path, warms_cache: bool) -> Iterator[None]:
    """Says so when kernels compile. Until the cache is warm, one process compiles each and the rest load it.

    Args:
        fallback: Holds the cache for a user whose home is absent, read-only or full.
        warms_cache: Whether every kernel of a run has been compiled after this block.
    """
    from filelock import FileLock

    folder = cache_folder()
    if not _has_room(folder):
        os.environ["NUMBA_CACHE_DIR"] = f"{fallback}-{os.getuid()}"
        cache_folder.cache_clear()
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        config.reload_config()
    use_cache_folder()
    warm = folder / "warm"
    turns = _Turns(None if warm.exists() else FileLock(folder / "lock"))
    with (
        event.install_listener("numba:compiler_lock", turns),
        event.install_listener("numba:compile", _NOTICE),
    ):
        yield
    if warms_cache:
        warm.touch()


class _Turns(event.Listener):
    """Numba's own lock spans a kernel's look-up, compiling and saving. This extends it over processes."""

    def __init__(self, lock: "BaseFileLock | None") -> None:
        self._lock = lock

    def on_start(self, _: event.Event) -> None:
        try:
            if self._lock:
                self._lock.acquire(_TURN_WAIT_S)
        except OSError:  # Its holder is stuck, or the home has no locks. Compiling twice does no harm.
            self._lock = None

    def on_end(self, _: event.Event) -> None:
        if self._lock:
            self._lock.release()


class _Notice(event.Listener):
    is_given = False

    def on_start(self, _: event.Event) -> None:
        if self.is_given:
            return
        self.is_given, given = True, cache_folder() / "notice"  # Jobs that start together say it once.
        if not given.exists() or time.time() - given.stat().st_mtime > _NOTICE_HOLDS_S:
            with suppress(OSError):
                given.touch()
            print("Compiling kernels for this machine. It takes about a minute, and only once.", flush=True)

    def on_end(self, _: event.Event) -> None:
        """Nothing to add."""


_NOTICE = _Notice()
