"""Where compiled kernels are kept, and how jobs that start together share the compiling."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core import config, event
from platformdirs import user_cache_path

import nucleiflow

if TYPE_CHECKING:
    from filelock import BaseFileLock


@cache
def cache_folder() -> Path:
    """One for each install and kind of CPU: unlike nodes that shared one could swap each other's code."""
    installed_ns = Path(nucleiflow.__file__).stat().st_mtime_ns
    kind = hashlib.sha256(f"{installed_ns} {get_host_cpu_features().flatten()}".encode()).hexdigest()[:8]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("nucleiflow") / "kernels")
    return root / f"{nucleiflow.__version__}-{get_host_cpu_name()}-{kind}"


def use_cache_folder() -> None:
    """Holds for kernels that are defined afterwards."""
    config.CACHE_DIR = str(cache_folder())  # type: ignore[attr-defined]


@contextmanager
def compiling_once(fallback: Path, warms_cache: bool) -> Iterator[None]:
    """Says so when kernels compile. Until the cache is warm, one process compiles each and the rest load it.

    `fallback` holds the cache for a user with no home to write to.
    """
    from filelock import FileLock

    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.environ["NUMBA_CACHE_DIR"] = str(fallback)
        cache_folder.cache_clear()
        folder = cache_folder()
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
        if self._lock:
            self._lock.acquire()

    def on_end(self, _: event.Event) -> None:
        if self._lock:
            self._lock.release()


class _Notice(event.Listener):
    is_given = False

    def on_start(self, _: event.Event) -> None:
        if not self.is_given:
            self.is_given = True
            print("Compiling kernels for this machine. It takes about a minute, and only once.", flush=True)

    def on_end(self, _: event.Event) -> None:
        """Nothing to add."""


_NOTICE = _Notice()
